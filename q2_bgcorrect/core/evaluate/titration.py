"""False associations as controls are swapped for another study's (Briscoe et al. 2022, Fig 3)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd

from ..methods.controls import common_features
from ..methods.recipe import Recipe
from ..runtime.errors import InputError
from ..runtime.findings import Finding, note
from ..runtime.parallel import pmap
from ..runtime.progress import Progress
from ..study.design import Design
from ..study.encoding import by_first_sample, codes, members
from ..study.size import Size
from ..study.table import Scale, Table
from .rank_sums import SortedCells
from .rank_tests import TESTED_PREVALENCE, discoveries

FRACTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
FEWEST_PER_GROUP, MOST_PER_GROUP = 3, 200
MOST_PAIRS = 60


@dataclass(frozen=True, eq=False)
class Draw:
    """Positions of as many cases, own controls and foreign controls."""

    study: str
    other_study: str
    repeat: int
    cases: np.ndarray
    controls: np.ndarray
    foreign: np.ndarray


def draw_samples(
    design: Design, is_case: np.ndarray, is_control: np.ndarray, repeats: int, random_seed: int
) -> tuple[list[Draw], list[Finding]]:
    """The draws that every recipe shares, and notes on what they leave out.

    A group has at most one sample of each subject, however its controls are mixed.
    """
    batch, rng = by_first_sample(design.need("batch")), np.random.default_rng(random_seed)
    subjects = np.arange(len(batch)) if design.subjects is None else codes(design.subjects)

    def one_each(rows: np.ndarray) -> np.ndarray:
        return rows[~pd.Index(subjects[rows]).duplicated()]

    groups = {k: rows[batch.index[rows].argsort()] for k, rows in members(batch).items()}
    cases = {study: rows[is_case[rows]] for study, rows in groups.items()}
    controls = {study: rows[is_control[rows]] for study, rows in groups.items()}
    n_cases, n_controls = (
        {study: len(one_each(rows)) for study, rows in kind.items()} for kind in (cases, controls)
    )
    notes = [
        note("too-few-controls", batch=study, controls=n_controls[study])
        if n_controls[study] < FEWEST_PER_GROUP
        else note("too-few-cases", batch=study, cases=n_cases[study])
        for study in groups
        if min(n_cases[study], n_controls[study]) < FEWEST_PER_GROUP
    ]
    sizes = {
        (study, other): min(n_cases[study], n_controls[study], n_controls[other])
        for study, other in permutations(groups, 2)
    }
    pairs = [pair for pair, size in sizes.items() if size >= FEWEST_PER_GROUP]
    if not pairs:
        raise InputError(
            f"Titration needs a batch of '{batch.name}' with at least {FEWEST_PER_GROUP} cases "
            "and as many controls, and another with as many controls. `check-design` shows them."
        )
    if len(pairs) > MOST_PAIRS:
        notes.append(note("pairs-subsampled", used=MOST_PAIRS, pairs=len(pairs)))
        pairs = [pairs[i] for i in np.sort(rng.choice(len(pairs), MOST_PAIRS, replace=False))]
    if max(sizes[pair] for pair in pairs) > MOST_PER_GROUP:
        notes.append(note("groups-subsampled", most=MOST_PER_GROUP))

    def draw(study: str, other: str, repeat: int) -> Draw:
        size = min(sizes[study, other], MOST_PER_GROUP)
        pools = cases[study], controls[study], controls[other]
        ill, own, foreign = (one_each(rng.permutation(pool)) for pool in pools)
        # A control that both studies have is replaced by itself, so it is never in a test twice.
        twin = pd.Index(subjects[foreign]).get_indexer(subjects[own[:size]])
        twin[twin < 0] = np.setdiff1d(np.arange(len(foreign)), twin)[: (twin < 0).sum()]
        return Draw(study, other, repeat, ill[:size], own[:size], foreign[twin])

    return [draw(*pair, repeat + 1) for pair in pairs for repeat in range(repeats)], notes


def _associations(cells: SortedCells, draw: Draw) -> np.ndarray:
    """Fractions x features."""
    cells, found = cells.among(np.concatenate([draw.cases, draw.controls, draw.foreign])), []
    for fraction in FRACTIONS:
        swapped = round(fraction * len(draw.controls))
        mixed = np.concatenate([draw.foreign[:swapped], draw.controls[swapped:]])
        found.append(discoveries(cells.rank_sum_p(draw.cases, mixed)))
    return np.array(found)


def _corrected_cells(
    recipe: Recipe, table: Table, design: Design, drawn: np.ndarray, common: pd.Index, restore: bool
) -> SortedCells:
    """Correct the pooled table once, and rank its common features."""
    rows = np.arange(table.shape[0])
    if recipe.uses_labels:  # It could not treat a study with no controls, which is in no pair.
        batch = design.need("batch")
        rows = np.flatnonzero(batch.isin(batch.iloc[drawn]))
        table, design = table.take(rows), design.take(rows)
    restored = restore and recipe.gives_abundances
    result = (recipe.fit_abundances if restored else recipe.fit_values)(table, design)
    result = result.take(np.searchsorted(rows, drawn))
    result = result.proportions() if result.scale is Scale.COUNTS else result
    tested = result.take_features(result.feature_ids.isin(common)).to_frame()
    values = tested.reindex(columns=common, fill_value=0.0).to_numpy(np.float32)
    cells = SortedCells.of(values)  # In single precision, which keeps ties through rounding.
    samples = drawn.astype(np.int32)[cells.samples]
    return replace(cells, shape=(drawn.max() + 1, len(common)), samples=samples)


def titration_memory(size: Size, recipes: Sequence[Recipe], restore: bool) -> float:
    """The peak bytes of `titrate`."""
    needs = [recipe.memory(size, restore and recipe.gives_abundances) for recipe in recipes]
    result = 2 * size.sparse if restore else size.dense
    return max(needs) + result + 5 * size.dense_common(TESTED_PREVALENCE)


@dataclass(frozen=True, eq=False)
class Titration:
    counts: pd.DataFrame  # Associations per recipe, draw and fraction.
    kept: pd.DataFrame  # Per recipe and draw: those at 0%, and how many the first recipe has too.

    @property
    def means(self) -> pd.DataFrame:
        """For each recipe: the `new` associations at 100%, a study's `own`, and those `kept`."""
        swapped, kept = self.counts[self.counts["fraction"] == 1], self.kept.groupby("recipe")
        columns = {
            "new": swapped.groupby("recipe")["new_associations"].mean(),
            "own": kept["associations"].mean(),
            "kept": kept["kept"].mean(),
        }
        return pd.DataFrame(columns).loc[self.counts["recipe"].unique()]

    @property
    def curves(self) -> pd.DataFrame:
        """(Study, other study, fraction) x recipes: the mean of the new associations."""
        pairs = ["study", "other_study", "fraction"]
        means = self.counts.pivot_table("new_associations", pairs, "recipe")
        return means[self.counts["recipe"].unique()]

    @property
    def mean_curves(self) -> pd.DataFrame:
        return self.curves.groupby("fraction").mean()


def titrate(
    table: Table,
    design: Design,
    recipes: Sequence[Recipe],
    draws: Sequence[Draw],
    restore: bool = True,
) -> Titration:
    for recipe in recipes:
        recipe.check(table, design)
    common = table.feature_ids[common_features(table, TESTED_PREVALENCE)]
    drawn = np.unique(np.concatenate([[*d.cases, *d.controls, *d.foreign] for d in draws]))
    counts, kept, baseline, progress = [], [], None, Progress("Titration")
    for recipe in recipes:
        progress.update(recipe.name)
        cells = _corrected_cells(recipe.fresh(), table, design, drawn, common, restore)
        found = pmap(partial(_associations, cells), draws)
        baseline = baseline or [by_fraction[0] for by_fraction in found]
        for draw, by_fraction, before in zip(draws, found, baseline, strict=True):
            pair, own = (recipe.name, draw.study, draw.other_study), by_fraction[0]
            kept.append((*pair, draw.repeat, own.sum(), before.sum(), (own & before).sum()))
            counts += [
                (*pair, fraction, draw.repeat, now.sum(), (now & ~own).sum())
                for fraction, now in zip(FRACTIONS, by_fraction, strict=True)
            ]
    names = ["recipe", "study", "other_study"]
    return Titration(
        pd.DataFrame(
            counts, columns=[*names, "fraction", "repeat", "associations", "new_associations"]
        ),
        pd.DataFrame(kept, columns=[*names, "repeat", "associations", "uncorrected", "kept"]),
    )
