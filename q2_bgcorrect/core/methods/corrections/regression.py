"""Corrections by least squares: limma's, batch mean centring and direct covariate correction."""

from dataclasses import dataclass
from itertools import compress
from typing import ClassVar

import numpy as np
import pandas as pd

from ...numerics.cells import Cells, Rule
from ...numerics.linear import fit_batches
from ...runtime.errors import InputError
from ...study.columns import as_labels, is_labels
from ...study.design import Design
from ...study.design_checks import require_separable, require_variation
from ...study.encoding import codes, groups_and_terms, independent_columns, model_matrix
from ...study.overlap import require_shared_features
from ...study.size import Size
from ...study.table import Table
from ..step import LogScaleCorrection
from ..stored_form import BATCHES, Stored

ANY_TRANSFORM = ("proportions", "clr", "log", "log-cpm", "vst")
NUMERIC = ""  # In place of a level, for a numeric term.


@dataclass(eq=False)
class _Regression(LogScaleCorrection):
    """Fits batches, further unwanted terms and protected ones, and takes out the first two."""

    needs: ClassVar[frozenset[str]] = frozenset({"batch"})
    treats_new_samples = True
    treats_new_batches = True
    weighs_batches_equally: ClassVar[bool] = False  # In the mean that they all move to.
    stored_form: ClassVar = BATCHES | {
        "term_columns": Stored("term_columns_", str, "terms"),
        "term_levels": Stored("term_levels_", str, "terms"),
        "term_means": Stored("term_means_", float, "terms"),
        "slopes": Stored("slopes_", float, "terms", "features"),
        "centres": Stored("centres_", float, "features"),
        "shifts": Stored("shifts_", float, "batches", "features"),
    }

    def memory(self, size: Size) -> float:
        return size.per_feature(3 * size.batches + 20) + 24 * size.in_batches()

    def _unwanted(self, design: Design) -> tuple[pd.Series, pd.DataFrame]:
        batch = design.need("batch")
        return batch, pd.DataFrame(index=batch.index)

    def _terms(self, others: pd.DataFrame) -> np.ndarray:
        columns = [
            others[name] if level == NUMERIC else others[name] == level
            for name, level in zip(self.term_columns_, self.term_levels_, strict=True)
        ]
        return np.array(columns, float).reshape(-1, len(others)).T

    def _choose_terms(self, batch: pd.Series, others: pd.DataFrame) -> None:
        """Those that the batches and the terms before them do not already give."""
        terms = [
            (name, level)
            for name, column in others.items()
            for level in (column.cat.categories[1:] if is_labels(column) else [NUMERIC])
        ]
        self.term_columns_, self.term_levels_ = [t[0] for t in terms], [t[1] for t in terms]
        matrix = self._terms(others)
        kept = independent_columns(matrix, within=codes(batch))
        self.term_columns_ = list(compress(self.term_columns_, kept))
        self.term_levels_ = list(compress(self.term_levels_, kept))

    def _fit(self, table: Table, design: Design) -> None:
        batch, others = self._unwanted(design)
        self._choose_terms(batch, others)
        terms = self._terms(others)
        self.term_means_ = terms.mean(axis=0)
        protected = model_matrix(design.protect if self.protects else None, len(batch))
        covariates = np.hstack([terms - self.term_means_, protected - protected.mean(axis=0)])
        fit = fit_batches(table.values, codes(batch), covariates)
        weights = None if self.weighs_batches_equally else fit.sizes
        self.batches_ = list(batch.cat.categories)
        self.centres_ = np.average(fit.locations, axis=0, weights=weights)
        self.shifts_, self.slopes_ = fit.locations - self.centres_, fit.slopes[: terms.shape[1]]

    def _rule(self, table: Table, design: Design) -> Rule:
        batch, others = self._unwanted(design)
        terms = self._terms(others) - self.term_means_

        def estimate(rows: np.ndarray) -> np.ndarray:
            explained = terms[rows].mean(axis=0) @ self.slopes_
            return table.values.take(rows).means() - explained - self.centres_

        shifts = np.array(self.per_batch(batch, lambda b: self.shifts_[b], estimate))
        positions = codes(batch)

        def corrected(cells: Cells) -> np.ndarray:
            values = cells.values - cells.pick(shifts, positions)
            return values - cells.product(terms, self.slopes_) if terms.size else values

        return corrected


@dataclass(eq=False)
class Limma(_Regression):
    """As limma's removeBatchEffect, whose batch effects sum to zero."""

    name = "limma"
    citations = ("ritchie2015",)
    protects = True
    weighs_batches_equally = True


@dataclass(eq=False)
class Bmc(_Regression):
    """Moves each batch's mean to the mean of all samples."""

    name = "bmc"
    citations = ("sims2008", "briscoe2022")
    after = ANY_TRANSFORM


@dataclass(eq=False)
class Dcc(_Regression):
    """Regresses out the confounders and, in a recipe, the batch."""

    name = "dcc"
    citations = ("briscoe2022",)
    needs = frozenset()
    removes_confounders = True
    protects = True
    after = ANY_TRANSFORM

    def _unwanted(self, design: Design) -> tuple[pd.Series, pd.DataFrame]:
        if design.confounders is None:
            return super()._unwanted(design)
        columns, batch = design.confounders, design.batch
        if batch is None:
            labels = [column for _, column in columns.items() if is_labels(column)]
            everyone = as_labels(pd.Series("all", columns.index))
            batch = max(labels, key=pd.Series.nunique, default=everyone)
        return batch, columns.drop(columns=[batch.name], errors="ignore")

    def check_design(self, table: Table, design: Design) -> None:
        batch, others = self._unwanted(design)
        unwanted = others if batch.name is None else pd.concat([batch, others], axis=1)
        require_variation(unwanted, design.source, "merge small batches")
        require_separable(unwanted, design.protect)
        require_shared_features(table, batch)
        groups, terms = groups_and_terms([column for _, column in unwanted.items()], len(batch))
        if groups.max() + terms.shape[1] >= len(batch) - 1:
            raise InputError(
                "The confounders have as many terms as there are samples, so nothing would "
                "remain. Name fewer confounders, or merge their levels."
            )
