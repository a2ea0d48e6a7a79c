"""One row of measures for each recipe, the uncorrected table first."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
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
from ..study.design import Design
from ..study.encoding import largest_first
from ..study.size import Size
from ..study.split import Split
from ..study.subsample import MOST_SAMPLES
from ..study.table import Scale, Table
from . import replicates as fachrul
from .agreement import RepeatedControls
from .design_check import DesignCheck, check_design
from .false_signal import AssociationTests, Protection, check_protection
from .folds import LODO, folds_of
from .harm import HarmTrial
from .held_out_means import HeldOutFolds, against_baseline
from .lodo import Protocol, predict_fold, prediction_memory
from .measures import Share
from .moves import move_scores, sample_moves
from .prediction_scores import metric_of
from .variance import Effects, Yardstick, measuring_memory

Row = dict[str, Any]

MOST_LODO_FOLDS, FEWEST_LODO_FOLDS = 10, 3
MOST_PI0_FEATURES = 1000
FEWEST_REPEATED = 3  # Samples.


def default_recipes(scale: Scale, design: Design) -> list[str]:
    names = ["auto", "quantile-match", "mmuphin", "clr+combat", "clr+limma", "clr+pca-correct"]
    names += ["clr+dcc"] * (design.confounders is not None)
    if scale is Scale.COUNTS:
        names += ["combat-seq", "conqur"] + ["ruv-iii-nb"] * (design.replicates is not None)
    return names


def effect_scores(effects: Effects, uncorrected: Effects) -> Row:
    """The technical measures are all held against the uncorrected table's chance."""
    row: Row = {"samples_measured": effects.accuracy.n_samples}
    for factor, first in zip(effects.factors, uncorrected.factors, strict=True):
        for distance, test in factor.tests.items():
            share = Share("confounder", distance, factor.name)
            share = Share("batch", distance) if factor is effects.batch else share
            row |= {share.key: test.value, share.chance: first.tests[distance].chance}
    for distance, test in effects.phenotype.items():
        share = Share("phenotype", distance)
        row |= {share.key: test.value, share.chance: test.chance}
    return row | {
        "batch_accuracy": effects.accuracy.value,
        "batch_accuracy_chance": uncorrected.accuracy.chance,
        "batch_accuracy_margin": uncorrected.accuracy.margin,
    }


class Scorer:
    """Holds what the measures of every correction of one table share."""

    def __init__(self, split: Split, random_seed: int) -> None:
        self.yardstick = Yardstick(split.table, split.design, random_seed)
        self.table, self.design = self.yardstick.table, self.yardstick.design
        self.random_seed = random_seed
        self.before = self.yardstick.effects(self.table, tested=True)
        self.check = check_design(split.table, split.study, self.before)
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
        row = effect_scores(effects or self.yardstick.effects(part), self.before)
        before, after = self.table.detections.stored, part.detections.stored
        kept, zeros = before.astype(bool).multiply(after).nnz, math.prod(part.shape) - before.nnz
        row["detections_lost"] = (before.nnz - kept) / before.nnz
        row["zeros_filled"] = (after.nnz - kept) / max(zeros, 1)
        if self.associations:
            row["associations_within_batches"] = self.associations.trusted.sum()
            row["associations_kept"] = self.associations.kept(part)
        return row | (self._replicate_scores(part) if self.design.replicates is not None else {})

    def _replicate_scores(self, part: Table) -> Row:
        repeated = self.design.need("replicates").duplicated(keep=False).to_numpy()
        if repeated.sum() < FEWEST_REPEATED:
            return {}
        part, design = part.take(repeated), self.design.take(repeated)
        groups, batch = design.need("replicates"), design.need("batch")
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
        if part.has_whole_counts and spans and spare > 0:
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
            row["false_positive_rate_error"] = found.error
        return row

    def held_out(self, recipe: Recipe) -> pd.DataFrame | None:
        """Predictions for each batch in turn. Nothing is protected, since they have no labels."""
        if self.design.phenotype is None or not recipe.treats_new_batches:
            return None
        known = np.flatnonzero(self.design.phenotype.notna())
        table, design = self.table.take(known), replace(self.design, protect=None).take(known)
        batches = largest_first(design.need("batch"))
        folds = (fold for name in batches for fold in folds_of(name, design, LODO, 0))
        scored = list(islice((fold for fold in folds if not fold.left_out), MOST_LODO_FOLDS))
        if len(scored) < FEWEST_LODO_FOLDS:
            return None
        protocol = Protocol(restore=True, random_seed=self.random_seed)
        parts = pmap(
            lambda fold: predict_fold(recipe.name, [table], design, fold, protocol).predictions,
            scored,
        )
        return None if any(part.empty for part in parts) else pd.concat(parts, ignore_index=True)


def protection_scores(checks: Sequence[Protection]) -> Row:
    """Of the protected column that fares worst."""
    if not checks:
        return {}
    worst = max(checks, key=lambda check: check.excess)
    return {
        "shuffled_column": worst.column,
        "false_positive_rate_protected": worst.protected.rate,
        "false_positive_rate_protected_error": worst.protected.error,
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


def _lodo_scores(predictions: list[pd.DataFrame]) -> pd.DataFrame:
    """By recipe: the weighted mean over the held-out batches, and the interval of its change."""
    if not predictions or predictions[0]["recipe"][0] != UNCORRECTED:
        return pd.DataFrame()
    together = pd.concat(predictions, ignore_index=True)
    means = against_baseline(HeldOutFolds.of(together), overlapping=False)
    names = {key: f"lodo_{key}" for key in ("change_low", "change_high")}
    names = {"mean": f"lodo_{metric_of(together)}", **names}
    return means[list(names)].rename(columns=names)


def score_recipes(
    split: Split, recipes: Sequence[Recipe], random_seed: int
) -> tuple[pd.DataFrame, DesignCheck]:
    """Each recipe is fitted on the whole table, and measured as `correct` would give it."""
    scorer, controls = Scorer(split, random_seed), RepeatedControls(split)
    rows, predictions, design, progress = [], [], split.design, Progress("Comparing")
    trial, batch = HarmTrial(split.table, design, random_seed), design.need("batch")
    for recipe in recipes:
        progress.update(recipe.name)
        row: Row = {"recipe": recipe.name, "not_run": "", "protected": ""}
        if design.protect is not None and recipe.protects:
            row["protected"] = ", ".join(design.protect.columns)
        try:
            if recipe.name == UNCORRECTED:
                part = scorer.table
                row |= controls.scores(recipe, split.table) | scorer.baseline()
            else:
                corrected = (fitted := recipe.fresh()).fit_abundances(split.table, design)
                row |= controls.scores(fitted, corrected)
                row |= move_scores(sample_moves(split.table, corrected, batch))
                part = scorer.yardstick.part(corrected)
                del fitted, corrected
                row |= scorer.measure(part)
            row |= scorer.false_signal(recipe, part) | trial.scores(recipe)
            if (predicted := scorer.held_out(recipe)) is not None:
                predictions.append(predicted)
        except InputError as error:
            row["not_run"] = " ".join(str(error).split("\n\n")[0].split())
        rows.append(row)
    scores = pd.DataFrame(rows).fillna({"shuffled_column": "", "most_moved": ""})
    scores = scores.join(_lodo_scores(predictions), on="recipe")
    check = scorer.check
    return scores.assign(samples=split.table.shape[0], advice_kind=check.advice.value), check
