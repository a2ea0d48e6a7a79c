"""One row of measures for each recipe, the uncorrected table first."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..methods.controls import LEAST_PREVALENCE
from ..methods.differential import likelihood_ratio_tests
from ..methods.recipe import UNCORRECTED, Recipe
from ..methods.transforms.log_ratio import Clr
from ..numerics.negative_binomial.library_sizes import library_sizes
from ..runtime.errors import InputError
from ..runtime.parallel import current_threads, pmap
from ..runtime.progress import Progress
from ..study.checks import fractional_samples
from ..study.design import Design
from ..study.size import Size
from ..study.subsample import MOST_SAMPLES
from ..study.table import Scale, Table
from . import replicates as fachrul
from .design_check import check_design
from .false_signal import AssociationTests, Protection, check_protection
from .folds import LODO, Fold, folds_of
from .lodo import Protocol, predict_fold, prediction_memory
from .prediction_scores import score_predictions
from .variance import AITCHISON, BRAY_CURTIS, Effects, Yardstick, measuring_memory

Row = dict[str, Any]

DISTANCE_KEYS = {BRAY_CURTIS: "braycurtis", AITCHISON: "aitchison"}
MOST_LODO_FOLDS, FEWEST_LODO_FOLDS = 10, 3
MOST_PI0_FEATURES = 1000


def default_recipes(scale: Scale, design: Design) -> list[str]:
    names = ["quantile-match", "mmuphin", "clr+combat", "clr+limma", "clr+pca-correct"]
    if scale is Scale.COUNTS:
        names += ["combat-seq", "conqur"] + ["ruv-iii-nb"] * (design.replicates is not None)
    return names


def effect_scores(effects: Effects) -> Row:
    row: Row = {"samples_measured": effects.accuracy.n_samples}
    for term, tests in (("batch", effects.batch), ("phenotype", effects.phenotype)):
        for distance, test in tests.items():
            row |= {
                f"{term}_r2_{DISTANCE_KEYS[distance]}": test.value,
                f"{term}_r2_chance": test.chance,
            }
    accuracy = effects.accuracy
    return row | {"batch_accuracy": accuracy.value, "batch_accuracy_chance": accuracy.chance}


class Scorer:
    """Holds what the measures of every correction of one table share."""

    def __init__(self, table: Table, design: Design, random_seed: int) -> None:
        self.yardstick = Yardstick(table, design, random_seed)
        self.table, self.design = self.yardstick.table, self.yardstick.design
        self.random_seed = random_seed
        self.before = self.yardstick.effects(self.table, tested=True)
        self.check = check_design(table, design, self.before)
        self.associations = None
        if self.before.phenotype:
            self.associations = AssociationTests(self.table, self.design, random_seed)

    def baseline(self) -> Row:
        p_values = [test.p_value for test in self.before.phenotype.values()]
        return self.measure(self.table, self.before) | {
            "phenotype_p": min(p_values, default=np.nan)
        }

    def measure(self, part: Table, effects: Effects | None = None) -> Row:
        """Of a corrected table's `Yardstick.part`."""
        row = effect_scores(effects or self.yardstick.effects(part))
        before, after = self.table.detections.stored, part.detections.stored
        kept, zeros = before.astype(bool).multiply(after).nnz, math.prod(part.shape) - before.nnz
        row["detections_lost"] = (before.nnz - kept) / before.nnz
        row["zeros_filled"] = (after.nnz - kept) / max(zeros, 1)
        if self.associations:
            row["associations_within_batches"] = self.associations.trusted.sum()
            row["associations_kept"] = self.associations.kept(part)
        return row | (self._replicate_scores(part) if self.design.replicates is not None else {})

    def _replicate_scores(self, part: Table) -> Row:
        groups, batch = self.design.need("replicates"), self.design.need("batch")
        common = np.flatnonzero(self.table.prevalences >= LEAST_PREVALENCE)
        if len(common) < 4 or not part.detections.take_features(common).lengths.all():
            common = np.arange(part.shape[1])
        closed = part.take_features(common).proportions()
        logs = Clr(self.yardstick.clr.pseudocount_).fit_transform(closed).values
        found = fachrul.silhouettes(logs, groups, batch)
        row = {
            "silhouette_replicates": found.by_group,
            "silhouette_batch": found.by_batch,
            "omega_rle": fachrul.omega_rle(
                fachrul.relative_log_expression(logs, batch.index), groups
            ),
        }
        spans = batch.groupby(groups, observed=True).nunique().max() > 1
        spare = len(batch) - groups.nunique() - batch.nunique()
        if part.scale is Scale.COUNTS and spans and spare > 0 and not len(fractional_samples(part)):
            counts = part.values.take_features(common[:: -(-len(common) // MOST_PI0_FEATURES)])
            tests = likelihood_ratio_tests(counts, library_sizes(counts), batch, [groups])
            row["pi0"] = fachrul.pi0(tests.p_values)
        return row

    def false_signal(self, recipe: Recipe | None, part: Table) -> Row:
        checks = (
            check_protection(recipe, self.table, self.design, self.random_seed) if recipe else []
        )
        row = protection_scores(checks)
        if self.associations:
            name = self.associations.phenotype.name
            found = next((c.protected for c in checks if c.column == name), None)
            found = found or self.associations.false_signal(part)
            row |= {"false_associations": found.associations, "false_positive_rate": found.rate}
        return row

    def lodo(self, recipe: Recipe) -> Row:
        """Always with nothing protected, since held-out samples have no labels."""
        if self.design.phenotype is None or not recipe.treats_new_batches:
            return {}
        known = np.flatnonzero(self.design.phenotype.notna())
        table, design = self.table.take(known), replace(self.design, protect=None).take(known)
        largest = (
            design.need("batch")
            .value_counts(sort=False)
            .sort_values(ascending=False, kind="stable")
        )
        folds: list[Fold] = [f for name in largest.index for f in folds_of(name, design, LODO, 0)]
        folds = [fold for fold in folds if not fold.left_out][:MOST_LODO_FOLDS]
        if len(folds) < FEWEST_LODO_FOLDS:
            return {}
        protocol = Protocol(restore=True, random_seed=self.random_seed)
        parts = pmap(
            lambda fold: predict_fold(recipe.name, [table], design, fold, protocol).predictions,
            folds,
        )
        if any(part.empty for part in parts):
            return {}
        scores = score_predictions(pd.concat(parts))
        return {f"lodo_{scores['metric'][0]}": scores["value"].mean()}


def protection_scores(checks: Sequence[Protection]) -> Row:
    """Of the protected column that fares worst."""
    if not checks:
        return {}
    worst = max(checks, key=lambda check: check.excess)
    return {
        "shuffled_column": worst.column,
        "false_positive_rate_protected": worst.protected.rate,
        "false_positive_rate_unprotected": worst.unprotected.rate if worst.unprotected else np.nan,
    }


def scoring_memory(size: Size, recipes: Sequence[Recipe]) -> float:
    """The peak bytes of `score_recipes`."""
    part, protocol = size.subsample(MOST_SAMPLES), Protocol(restore=True)
    needs = [
        max(recipe.memory(size), current_threads() * prediction_memory(part, recipe, protocol))
        for recipe in recipes
    ]
    return measuring_memory(size) + max(needs)


def score_recipes(
    table: Table, design: Design, recipes: Sequence[Recipe], random_seed: int
) -> pd.DataFrame:
    """Each recipe is fitted on the whole table, and measured as `correct` would give it."""
    scorer, progress = Scorer(table, design, random_seed), Progress("Comparing")
    rows = []
    for recipe in recipes:
        progress.update(recipe.name)
        row: Row = {"recipe": recipe.name, "not_run": "", "protected": ""}
        if design.protect is not None and recipe.protects:
            row["protected"] = ", ".join(design.protect.columns)
        try:
            if recipe.name == UNCORRECTED:
                part = scorer.table
                row |= scorer.baseline()
            else:
                part = scorer.yardstick.part(recipe.fresh().fit_abundances(table, design))
                row |= scorer.measure(part)
            row |= scorer.false_signal(recipe, part) | scorer.lodo(recipe)
        except InputError as error:
            row["not_run"] = " ".join(str(error).split("\n\n")[0].split())
        rows.append(row)
    scores = pd.DataFrame(rows).fillna({"shuffled_column": ""})
    return scores.assign(samples=table.shape[0], advice_kind=scorer.check.advice.value)
