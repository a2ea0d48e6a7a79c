"""Percentile normalisation (Gibbons et al. 2018)."""

from dataclasses import dataclass

import numpy as np

from ...numerics.matrix import Dense, Matrix
from ...runtime.commands import remove_samples, rows_with
from ...runtime.errors import InputError, counted, name_some
from ...runtime.parallel import blocks, pmap
from ...runtime.seeds import feature_generator
from ...study.columns import control_mask
from ...study.design import Design
from ...study.encoding import members
from ...study.size import Size
from ...study.table import ABUNDANCES, Scale, Table
from ..step import Correction

FEWEST_CONTROLS = 2


@dataclass(eq=False)
class PercentileNormalize(Correction):
    """Each proportion becomes its percentile, 0 to 100, among its own batch's controls.

    Zeros take random places below every detection, or their ties would differ between batches.
    """

    name = "percentile-normalize"
    citations = ("gibbons2018",)
    takes = ABUNDANCES
    gives = Scale.PERCENTILES
    needs = frozenset({"batch", "phenotype"})

    control: str | None = None
    random_seed: int = 0

    def memory(self, size: Size) -> float:
        return size.sparse + size.dense

    def _fit(self, table: Table, design: Design) -> None:
        is_control = control_mask(design.need("phenotype"), self.control)
        batch = design.need("batch")
        short = [
            k for k, rows in members(batch).items() if is_control[rows].sum() < FEWEST_CONTROLS
        ]
        if short:
            raise InputError(
                f"Percentiles need at least {FEWEST_CONTROLS} controls in each batch, and "
                f"{counted(len(short), 'batch', 'batches')} of '{batch.name}' lack them: "
                f"{name_some(short)}. Merge them with others, or "
                f"{remove_samples(design.source, rows_with(batch.name, short))}."
            )

    def _transform(self, table: Table, design: Design) -> Matrix:
        is_control = control_mask(design.need("phenotype"), self.control)
        groups = list(members(design.need("batch")).values())
        totals, by_id = table.values.totals, table.sample_ids.argsort().argsort()
        percentiles = np.full(table.shape, 50.0)

        def normalise(part: slice) -> None:
            block = np.ascontiguousarray(table.values.feature_block(part).T) / totals
            seen = block.any(axis=1)
            for values, name in zip(block, table.feature_ids[part], strict=True):
                draws = feature_generator(self.random_seed, name).random(len(values))
                np.copyto(values, -draws[by_id], where=values == 0)
            for rows in groups:
                block[:, rows] = _percentiles(block[:, rows], is_control[rows])
            percentiles[:, part] = np.where(seen, block.T, 50.0)

        pmap(normalise, blocks(table.shape[1], table.shape[0]))
        return Dense(percentiles)


def _percentiles(values: np.ndarray, is_control: np.ndarray) -> np.ndarray:
    """Along each row: the share of the controls below a value, and half of those that equal it."""
    order = np.argsort(values, axis=1)
    ordered, controls = np.take_along_axis(values, order, 1), is_control[order]
    reached = controls.cumsum(axis=1)
    rises = np.ones((len(values), values.shape[1] + 1), bool)
    rises[:, 1:-1] = ordered[:, 1:] > ordered[:, :-1] * (1 + 1e-12 * np.sign(ordered[:, :-1]))
    below = np.maximum.accumulate((reached - controls) * rises[:, :-1], axis=1)
    at_most = np.minimum.accumulate(np.where(rises[:, 1:], reached, len(is_control))[:, ::-1], 1)
    result = np.empty(values.shape)
    np.put_along_axis(result, order, 50 * (below + at_most[:, ::-1]) / is_control.sum(), 1)
    return result
