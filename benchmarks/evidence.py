"""How well the methods do on the public data. These are the figures in docs/validation.md."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from q2_bgcorrect.core.evaluate import folds, lodo, replicates, scorecard, titration, verdict
from q2_bgcorrect.core.evaluate.design_check import Standing
from q2_bgcorrect.core.evaluate.held_out_means import HeldOutFolds
from q2_bgcorrect.core.evaluate.variance import BRAY_CURTIS
from q2_bgcorrect.core.methods.controls import select_controls
from q2_bgcorrect.core.methods.differential import likelihood_ratio_tests
from q2_bgcorrect.core.methods.recipe import Recipe
from q2_bgcorrect.core.numerics.negative_binomial.library_sizes import library_sizes
from q2_bgcorrect.core.runtime.parallel import using_threads
from q2_bgcorrect.core.study.columns import control_mask
from q2_bgcorrect.core.study.matching import Samples
from q2_bgcorrect.core.study.roles import FOR_DIAGNOSTICS, Roles
from q2_bgcorrect.core.study.split import Split
from q2_bgcorrect.core.study.study import Study
from q2_bgcorrect.core.study.table import Scale

from .inputs import SHARED, design_from, public
from .null_studies import LAYOUTS, null_study

Rows = Iterator[dict[str, object]]
# Each table's type, batch and phenotype.
TABLES = {
    "crc-wgs": (Scale.PROPORTIONS, "study", "disease"),
    "crc-16s": (Scale.COUNTS, "study", "disease"),
    "metaml-large": (Scale.PROPORTIONS, "study", "bmi"),
    "preservation-16s": (Scale.COUNTS, "preservative", "subject"),
    "stool-storage": (Scale.COUNTS, "preservative", "donor"),
}
CANDIDATES = ["none", "auto", "quantile-match", "mmuphin", "clr+combat", "combat-seq", "conqur"]
SHOWN = [
    "batch_r2_braycurtis",
    "batch_r2_aitchison",
    "batch_accuracy",
    "phenotype_r2_braycurtis",
    "associations_kept",
    "detections_lost",
]


def default_recipe() -> Rows:
    for name, (scale, batch, phenotype) in TABLES.items():
        table, metadata = public(f"data/{name}", scale)
        roles = Roles(batch=batch, phenotype=phenotype)
        study = Study.read(metadata, Samples(table.sample_ids, scale), roles, FOR_DIAGNOSTICS)
        with using_threads():
            scorer = scorecard.Scorer(Split.of(table, study), 0)
            before = pd.Series(scorer.baseline())
            for recipe in map(Recipe.named, CANDIDATES):
                if scale is Scale.COUNTS or not any(step.models_counts for step in recipe.steps):
                    corrected = recipe.fit_abundances(table, study.design)
                    row = pd.Series(scorer.measure(scorer.yardstick.part(corrected)))
                    figures = {key: round(row[key], 4) for key in SHOWN}
                    flags = ", ".join(verdict.Verdict.of(before, row).flags)
                    yield {"data": name, "recipe": recipe.name, **figures, "flags": flags}


def colorectal_cancer() -> Rows:
    for name in ("crc-wgs", "crc-16s"):
        table, metadata = public(f"data/{name}", TABLES[name][0])
        design = design_from(metadata, table.sample_ids, batch="study", phenotype="disease")
        is_control = control_mask(design.phenotype, "control")
        draws, _ = titration.draw_samples(design, ~is_control, is_control, 5, 0)
        parts = folds.part_names(design, folds.LODO, 1)
        held_out = [fold for part in parts for fold in folds.folds_of(part, design, folds.LODO, 0)]
        for recipe in (
            "none",
            "auto",
            "quantile-match",
            "mmuphin",
            "clr+combat",
            "clr+pca-correct",
            "percentile-normalize",
        ):
            step = Recipe.named(recipe, control="control")
            with using_threads():
                means = titration.titrate(table, design, [step], draws).means.loc[recipe]
                row = {"data": name, "recipe": recipe, **means[["own", "new"]].round(1)}
                for model in ("forest", "extra-trees"):
                    row[model] = ""
                    if not step.uses_labels:
                        protocol = lodo.Protocol(model, restore=True)
                        frames = [
                            lodo.predict_fold(recipe, [table], design, f, protocol).predictions
                            for f in held_out
                        ]
                        found = HeldOutFolds.of(pd.concat(frames, ignore_index=True))
                        row[model] = round(
                            np.average(found.scores[recipe], weights=found.weights), 3
                        )
            yield row


def stool_storage() -> Rows:
    """The workflow of Fachrul et al. 2022, on genera with over 4 CPM in 15% of the samples."""
    table, metadata = public("data/stool-storage")
    table = table.take_features((table.proportions().values.dense() > 4e-6).mean(axis=0) >= 0.15)
    design = design_from(metadata, table.sample_ids, batch="preservative", replicates="donor")
    first = (design.replicates == design.replicates.cat.categories[0]).to_numpy()
    with using_threads():
        controls = list(select_controls(table, design.replicates).index)
        for name in ("clr", "clr+combat", "combat-seq", "clr+ruv-g", "clr+ruv-s", "ruv-iii-nb"):
            settings = {"controls": controls, "n_factors": 7} if "ruv" in name else {}
            recipe = Recipe.named(name, **settings, **({"pseudocount": 1} if "clr" in name else {}))
            logs = replicates.natural_logs(recipe.fit_values(table, design))
            boxes = replicates.relative_log_expression(logs, table.sample_ids)
            found = replicates.silhouettes(logs, design.replicates, design.batch)
            counts = recipe.abundances(table, design).take(first).observed().values
            tests = likelihood_ratio_tests(
                counts, library_sizes(counts), design.take(first).batch, []
            )
            figures = {
                "omega_rle": replicates.omega_rle(boxes, design.replicates),
                "ncc_rle": replicates.ncc_rle(boxes, design.batch.to_frame()),
                "silhouette_donor": found.by_group,
                "silhouette_preservative": found.by_batch,
                "pi0": replicates.pi0(tests.p_values),
            }
            yield {"recipe": name} | {key: np.round(value, 3) for key, value in figures.items()}


def null_levels() -> Rows:
    """How often each test finds what is not there."""
    for name in LAYOUTS:
        rows = []
        for seed in range(200):
            with using_threads(1):
                scorer = scorecard.Scorer(null_study(name, seed), seed)
                shuffled = scorer.false_signal(None, scorer.table)
            rows.append(
                {
                    "batch_p": scorer.before.batch.tests[BRAY_CURTIS].p_value <= 0.05,
                    "batch_verdict": scorer.check.standings["batch"]
                    in (Standing.WORTH_CORRECTING, Standing.NEGLIGIBLE),
                    "phenotype_p": scorer.before.phenotype[BRAY_CURTIS].p_value <= 0.05,
                    "any_association": scorer.baseline()["associations_within_batches"] > 0,
                    "false_positive_rate": shuffled["false_positive_rate"],
                }
            )
        yield {"design": name, **pd.DataFrame(rows).mean().round(3)}


JOBS = [null_levels, *[default_recipe, colorectal_cancer, stool_storage] * SHARED.exists()]
