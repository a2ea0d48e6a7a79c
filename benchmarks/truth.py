"""Whether samples end closer to their truth. These figures lead docs/validation.md.

The twins and the harm checks are the scripts that come with the public data.
"""

import importlib
import sys
from collections.abc import Iterator
from itertools import product
from types import ModuleType

import numpy as np
import pandas as pd

from q2_bgcorrect.core.evaluate import folds, lodo
from q2_bgcorrect.core.evaluate.held_out_means import HeldOutFolds
from q2_bgcorrect.core.methods.recipe import Recipe
from q2_bgcorrect.core.runtime.parallel import using_threads
from q2_bgcorrect.core.study.design import Design
from q2_bgcorrect.core.study.table import Scale, Table

from .inputs import SHARED, design_from, public

Rows = Iterator[dict[str, object]]
RECIPES = ["auto", "quantile-match", "mmuphin", "combat-seq", "clr+combat"]
HARM_SEEDS = range(0, 30, 3)  # One check uses the two seeds after its own as well.
FOREST_SEEDS = range(5)


def _script(name: str) -> ModuleType:
    sys.path.append(str(SHARED / "checks"))
    sys.dont_write_bytecode = True
    return importlib.import_module(name)


def twins() -> Rows:
    script = _script("twins")
    cases = script.cases()
    for recipe, bridged in [("auto", True), *((name, False) for name in RECIPES)]:
        scores = np.array([script.score(case, recipe, bridged) for case in cases.values()])
        yield {
            "recipe": recipe + ", with bridges" * bridged,
            **dict(zip(cases, scores[:, 0].round(3), strict=True)),
            "geometric_mean": round(script.geometric_mean(scores[:, 0]), 3),
            "strangers_changed": round(np.abs(scores[:, 1] - 1).max(), 3),
        }


def harm() -> Rows:
    script = _script("harm")
    source = script.stools()
    runs = [script.run(source, seed) for seed in HARM_SEEDS]
    former = script.run(source, recipe="quantile-match")
    for name, (first, low, high) in (runs[0] | script.explosions(["default"])).items():
        figures = pd.Series([run[name][0] for run in runs if name in run] or [first])
        yield {
            "check": name,
            "wanted": f"{low} to {high}",
            "seed_0": round(first, 3),
            **figures.agg(["mean", "min", "max"]).round(3),
            "passed": figures.between(low, high).sum(),
            "quantile_match": round(former.get(name, [np.nan])[0], 3),
        }


def _aucs(
    recipe: str, table: Table, design: Design, scheme: str, seed: int, pooled: bool = False
) -> pd.Series:
    parts = folds.part_names(design, scheme, 1)
    protocol = lodo.Protocol(pooled=pooled, random_seed=seed)
    held_out = (fold for part in parts for fold in folds.folds_of(part, design, scheme, seed))
    frames = [lodo.predict_fold(recipe, [table], design, f, protocol).predictions for f in held_out]
    return HeldOutFolds.of(pd.concat(frames, ignore_index=True)).scores[recipe]


def _studies(name: str) -> tuple[Table, Design]:
    table, metadata = public(f"data/{name}", Scale.PROPORTIONS)
    return table, design_from(metadata, table.sample_ids, batch="study", phenotype="disease")


def seven_diseases() -> Rows:
    """The mean AUC over every held-out study."""
    folders = sorted(path.parent.name for path in SHARED.glob("data/li-diseases/*/metadata.tsv"))
    diseases = [_studies(f"li-diseases/{name}") for name in folders]
    for recipe, pooled in [("none", False), *product(RECIPES[:3], (False, True))]:
        with using_threads(1):
            means = [
                pd.concat(
                    [_aucs(recipe, *own, folds.LODO, seed, pooled) for own in diseases]
                ).mean()
                for seed in FOREST_SEEDS
            ]
        figures = pd.Series(means).agg(["mean", "min", "max"]).round(3)
        yield {"recipe": recipe, "pooled": pooled, **figures}


def shuffled_labels() -> Rows:
    """`auto` is given shuffled labels, and a forest then tries to learn them within batches."""
    table, design = _studies("crc-wgs")
    labels, aucs = design.need("phenotype"), []
    for seed in range(10):
        shuffled = labels.groupby(design.batch).sample(frac=1, random_state=seed)
        shuffled.index = labels.groupby(design.batch).sample(frac=1, random_state=99).index
        own = Design(design.batch, phenotype=shuffled[labels.index])
        with using_threads():
            corrected = Recipe.named("auto").fit_abundances(table, own)
            aucs.append(_aucs("none", corrected, own, folds.CROSS_VALIDATION, seed).mean())
    yield pd.Series(aucs).agg(["mean", "sem"]).round(3).to_dict()


JOBS = [twins, harm, seven_diseases, shuffled_labels] * SHARED.exists()
