"""How well each material that was sequenced in several batches agrees with itself."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from ..methods.recipe import Recipe
from ..numerics.distances import braycurtis
from ..runtime.errors import InputError
from ..study.columns import with_own_labels
from ..study.design import Design
from ..study.encoding import by_first_sample, codes
from ..study.split import Split
from ..study.study import BLANK, STANDARD
from ..study.table import Table

MOST_CONTROLS, MOST_SAMPLES_OF_ONE = 50, 60
FOLDS = 3
REPLICATES = "replicates"


def _disagreement(table: Table, batch: pd.Series) -> float:
    """The mean Bray-Curtis distance between samples of different batches."""
    distances = braycurtis(table.observed().detections.closed())
    return float(distances[np.not_equal.outer(codes(batch), codes(batch))].mean())


def _repeated(groups: pd.Series, batch: pd.Series) -> dict[str, pd.Index]:
    """Some samples of each group that spans batches, from as many of its batches as can be."""
    spans = batch.groupby(by_first_sample(groups), observed=True).nunique()
    chosen = {}
    for name in spans[spans > 1].sort_values(ascending=False, kind="stable").index[:MOST_CONTROLS]:
        own = batch[groups == name].sort_index()
        turns = own.groupby(own, observed=True).cumcount().sort_values(kind="stable")
        chosen[name] = turns.index[:MOST_SAMPLES_OF_ONE]
    return chosen


def _without_sight_of(recipe: Recipe, table: Table, design: Design, ids: pd.Index) -> Table:
    """These samples, corrected by a fit on the others. If the recipe cannot do that, they stay in
    the fit, which is not told that they are replicates."""
    hidden = table.sample_ids.isin(ids)
    seen = table.values.detected(np.flatnonzero(~hidden)) > 0
    if recipe.treats_later_samples(design) and table.values.times(1.0 * seen[:, None]).all():
        with suppress(InputError):
            fitted = recipe.fresh().fit(table.take(~hidden), design.take(~hidden))
            return fitted.abundances(table.take(hidden), design.blind().take(hidden))
    replicates = with_own_labels(design.need("replicates").mask(hidden))
    return recipe.fresh().fit_abundances(table, replace(design, replicates=replicates))


def left_out_disagreement(recipe: Recipe, table: Table, design: Design) -> dict[str, float]:
    """The mean disagreement of the replicates that span batches, each left out of the fit."""
    batch, found = design.need("batch"), []
    groups = list(_repeated(design.need("replicates"), batch).values())
    if design.need("replicates").nunique() < 2:  # Nothing would be left to fit.
        return {}
    try:
        for fold in filter(None, (groups[start::FOLDS] for start in range(FOLDS))):
            corrected = _without_sight_of(recipe, table, design, fold[0].append(fold[1:]))
            found += [_disagreement(corrected.select(ids, "it"), batch[ids]) for ids in fold]
    except InputError:
        return {"left_out_distance": np.nan}
    return {"left_out_distance": float(np.mean(found))} if found else {}


class RepeatedControls:
    """The declared standards and blanks, and the groups of replicates, that span batches."""

    def __init__(self, split: Split) -> None:
        self.split, study = split, split.study
        self.batch = study.everyone.labels(split.design.need("batch").name)
        self.controls: dict[tuple[str, str], pd.Index] = {}
        filled = split.others.sample_ids[split.others.detections.lengths > 0]
        for kind in (STANDARD, BLANK):
            ids = filled.intersection(study.aside.index[study.aside == kind])
            if len(ids := ids[self.batch[ids].notna()]):
                self._add(kind, study.materials(ids))
        if split.design.replicates is not None:
            self._add(REPLICATES, split.design.replicates)

    def _add(self, kind: str, groups: pd.Series) -> None:
        found = _repeated(groups, self.batch[groups.index])
        self.controls |= {(kind, name): ids for name, ids in found.items()}

    def _measured(self, tables: dict[str, Table]) -> dict[tuple[str, str], float]:
        return {
            (kind, name): _disagreement(tables[kind].select(ids, "the table"), self.batch[ids])
            for (kind, name), ids in self.controls.items()
            if kind in tables
        }

    def _disagreements(self, split: Split) -> pd.Series:
        """In this table, or in a correction of it."""
        tables = {STANDARD: split.others, BLANK: split.others, REPLICATES: split.table}
        return pd.Series(self._measured(tables), dtype=float)

    def if_corrected(self, recipe: Recipe) -> dict[str, float]:
        """Each standard's disagreement, had the fitted recipe treated it as it did its batches."""
        standards = [ids for (kind, _), ids in self.controls.items() if kind == STANDARD]
        if (
            not standards
            or not recipe.correction
            or not recipe.treats_later_samples(self.split.design)
        ):
            return {}
        ids = standards[0].append(standards[1:])
        table = self.split.others.select(ids, "the table")
        design = self.split.study.technical_design(ids)
        known = table.take_features(table.feature_ids.isin(recipe.feature_ids_))
        if design is None or not known.detections.lengths.all():
            return {}
        found = self._measured({STANDARD: recipe.abundances(table, design)})
        return {name: distance for (_, name), distance in found.items()}

    def scores(self, recipe: Recipe, corrected: Table) -> dict[str, float]:
        """The mean disagreement of the replicates, and of the standards had they been corrected."""
        uncorrected = {STANDARD: self.split.others}
        standards = self.if_corrected(recipe) if recipe.steps else self._measured(uncorrected)
        found = {
            "replicate_distance": self._measured({REPLICATES: corrected}).values(),
            "standard_distance": standards.values(),
        }
        return {key: float(np.mean(list(values))) for key, values in found.items() if values}

    def frame(self, corrected: Split | None = None) -> pd.DataFrame:
        """A row for each: its kind, name, samples and batches, and its disagreement."""
        rows = [(*key, len(ids), self.batch[ids].nunique()) for key, ids in self.controls.items()]
        frame = pd.DataFrame(rows, columns=["kind", "name", "samples", "batches"])
        frame["before"] = self._disagreements(self.split).to_numpy()
        if corrected is not None:
            frame["after"] = self._disagreements(corrected).to_numpy()
        return frame
