"""Whether a recipe does harm on this design, tried on a copy of the study whose truth is known.

The study's own samples, with their bias taken out, are dealt afresh among the places of like
samples. So each batch keeps its size and its make-up, and differs in nothing else. A bloom is put
into a few samples, and each batch gets its estimated bias back.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse

from ..methods.abundances import shared_out
from ..methods.bias.constants import Constants
from ..methods.bias.fit import Fit, bridge_codes, materials
from ..methods.bias.population import groups_of
from ..methods.recipe import Recipe
from ..numerics.sparse import Sparse
from ..runtime.errors import InputError
from ..study.columns import is_labels
from ..study.design import Design
from ..study.encoding import codes, joint_codes, largest_first
from ..study.subsample import MOST_SAMPLES, seeded_rows
from ..study.table import Table
from .agreement import left_out_disagreement
from .moves import sample_moves

MOST_FEATURES = 2000
LEAST_PER_BATCH = 60  # Beyond this, whole batches are left out, so that none is made small.
REPEAT_NOISE = 0.2  # Between the logs of two samples of one material.
BLOOM, BACKGROUND = "\tbloom", 2e-4  # No real feature's ID starts with a tab.
MOST_BLOOMS, SAMPLES_PER_BLOOM = 5, 16


def _part(table: Table, design: Design, random_seed: int) -> tuple[Table, Design]:
    """Some whole batches, in an order that depends only on the IDs. Bridges are taken first."""
    order = seeded_rows(table.sample_ids, table.shape[0], random_seed)
    batches, bridges = pd.factorize(codes(design.need("batch"))[order])[0], bridge_codes(design)
    ranks = np.where(bridges[order] < 0, len(order), pd.factorize(bridges[order])[0])
    first = np.argsort(ranks, kind="stable")
    order, batches = order[first], batches[first]
    turns = pd.Series(batches).groupby(batches).cumcount().to_numpy()
    kept = turns < max(MOST_SAMPLES // (batches.max() + 1), LEAST_PER_BATCH)
    reached = np.bincount(batches[kept]).cumsum()
    rows = order[kept & (reached[batches] <= MOST_SAMPLES)]
    part = table.take(rows)
    detected = part.values.detected()
    common = np.lexsort([part.feature_ids, -detected])[: min(MOST_FEATURES, (detected > 0).sum())]
    part = part.take_features(common)
    filled = part.detections.lengths > 0
    return part.take(filled), design.take(rows[filled])


class HarmTrial:
    def __init__(self, table: Table, design: Design, random_seed: int) -> None:
        self.table, self.design = table, design = _part(table, design, random_seed)
        rng, everyone = np.random.default_rng(random_seed), np.arange(table.shape[0])
        fit = Fit(table, design, Constants())
        fit.run(None, cautious=False)
        values = table.detections
        values = values.with_stored(fit.samples.weights(values.entries(), everyone))
        values = values.take(self._sources(fit, rng))
        if design.replicates is not None:
            noise = rng.lognormal(0, REPEAT_NOISE, values.stored.nnz)
            values = values.with_stored(values.stored.data * noise)

        batch = design.need("batch")
        hosts = np.flatnonzero(batch == largest_first(batch)[0])
        self.blooms = hosts[-np.clip(len(hosts) // SAMPLES_PER_BLOOM, 1, MOST_BLOOMS) :]
        bloom = rng.lognormal(np.log(BACKGROUND), 0.5, len(everyone))
        bloom[self.blooms] = 1
        values = Sparse(scipy.sparse.hstack([values.closed().stored, bloom[:, None]], "csr"))
        self.truth = replace(
            table, values=values, feature_ids=table.feature_ids.insert(table.shape[1], BLOOM)
        )

        biased = replace(
            fit.samples,
            modelled=np.append(fit.samples.modelled, False),
            terms=[replace(term, logs=-term.logs) for term in fit.terms],
        )
        whole, weights = table.has_whole_counts, biased.weights(values.entries(), everyone)
        totals = np.maximum(table.values.totals, whole * values.lengths)
        self.observed = self.truth.with_values(shared_out(weights, values, totals, whole))

    def _sources(self, fit: Fit, rng: np.random.Generator) -> np.ndarray:
        """The sample that takes each place. Samples of one material get the same one."""
        assert fit.population is not None
        sources = np.arange(self.table.shape[0])
        like = np.empty(len(sources), int)
        for number, own in enumerate(fit.population.sets):
            like[own.rows] = number
        labels = map(codes, filter(is_labels, self.design.biological))
        for rows in groups_of(pd.factorize(joint_codes(like, *labels))[0]):
            sources[rows] = rng.permutation(rows)
        if self.design.replicates is None:
            return sources
        _, first, group = np.unique(materials(self.design), return_index=True, return_inverse=True)
        return sources[first][group]

    def _distance(self, table: Table) -> float:
        moved = sample_moves(self.truth, table, self.design.need("batch"))["moved"]
        return moved.drop(table.sample_ids[self.blooms]).mean()

    def _bloom(self, table: Table) -> np.ndarray:
        return table.detections.take(self.blooms).closed().dense()[:, -1]

    def scores(self, recipe: Recipe) -> dict[str, float]:
        """NaN where the recipe cannot take so small a part of the study."""
        row = {"truth_distance": np.nan, "bloom_kept": np.nan}
        try:
            corrected = recipe.fresh().fit_abundances(self.observed, self.design)
        except InputError:
            pass
        else:
            whole = np.minimum(self._bloom(self.truth), self._bloom(self.observed))
            row["truth_distance"] = self._distance(corrected)
            row["bloom_kept"] = min(np.median(self._bloom(corrected) / whole), 1.0)
        if self.design.replicates is not None:
            row |= left_out_disagreement(recipe, self.table, self.design)
        return row
