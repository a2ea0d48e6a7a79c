"""One factor for each feature and batch, shrunk by its evidence: see docs/methods/calibrate.md."""

from dataclasses import dataclass, fields, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from ...numerics.matrix import Matrix
from ...runtime.findings import Finding
from ...study.columns import find_level, is_labels
from ...study.design import Design
from ...study.design_checks import require_separable, require_variation
from ...study.encoding import codes, members
from ...study.size import Size
from ...study.table import ABUNDANCES, Table
from ..abundances import rescale
from ..bias.constants import Constants
from ..bias.estimates import Estimates, account
from ..bias.factors import Samples, Term
from ..bias.fit import Fit
from ..bias.target import Target
from ..step import Correction, NewBatch
from ..stored_form import BATCHES, Stored


@dataclass(eq=False)
class Calibrate(Correction):
    """Divides each sample by its batch's and its confounders' factors, and keeps its total."""

    name = "calibrate"
    citations = ("mclaren2019",)
    takes = ABUNDANCES
    needs = frozenset({"batch"})
    protects = True
    protects_by_batch = True
    removes_confounders = True
    treats_new_samples = True
    treats_new_batches = True
    is_bounded = True
    heeds_phenotype: ClassVar[bool] = False
    cautious: ClassVar[bool] = False  # Corrects only a bias that is clearly there.
    constants = Constants()
    stored_form: ClassVar = BATCHES | {
        "modelled": Stored("modelled_", bool, "features"),
        "log_factors": Stored("logs_", float, "batches", "modelled"),
        "departing_kinds": Stored("departing_", int, "departing"),
        "departures": Stored("departures_", float, "departing", "batches", "modelled"),
        "log_start": Stored("start_", float),
        "abundances": Stored("abundances_", float, "modelled"),
        "deciding_features": Stored("deciding_", int, "deciding"),
        "kind_centres": Stored("centres_", float, "kinds", "deciding"),
        "set_kinds": Stored("kinds_", int, "sets"),
        "set_signatures": Stored("signatures_", float, "sets", "deciding"),
        "set_summaries": Stored("summaries_", float, "sets", "summaries", "modelled"),
    }

    reference_batch: str | None = None

    def memory(self, size: Size) -> float:
        factors = size.batches * np.count_nonzero(size.detected >= size.batches)
        return size.sparse + 8.0 * (20 * factors + 300 * size.samples)

    def check_design(self, table: Table, design: Design) -> None:
        batch, ordinary = design.need("batch"), design
        if design.expected is None or batch.nunique() > 1:
            super().check_design(table, replace(design, protect=None))
        if design.confounders is not None:
            others = design.confounders.drop(columns=batch.name, errors="ignore")
            require_variation(others, design.source, None)
        if design.expected is not None:
            ordinary = design.take(~table.sample_ids.isin(design.expected.sample_ids))
        if len(ordinary.need("batch")):
            require_separable(pd.concat(ordinary.technical, axis=1), ordinary.protect)

    def _fit(self, table: Table, design: Design) -> None:
        design = design if self.heeds_phenotype else design.without_phenotype()
        batch = design.need("batch")
        self.batches_, reference = list(batch.cat.categories), None
        if self.reference_batch is not None:
            reference = self.batches_.index(find_level(batch, self.reference_batch))
        fit = Fit(table, design, self.constants)
        fit.run(reference, self.cautious)
        self.modelled_, self.logs_ = fit.samples.modelled, fit.terms[0].logs
        self.confounders_ = list(zip(design.technical[1:], fit.terms[1:], strict=True))
        self.estimates_ = Estimates.of(fit, design, table.feature_ids)
        if fit.population:
            target = Target.of(fit.population, fit.samples, fit.abundances)
            for field, value in vars(target).items():
                setattr(self, f"{field}_", value)
        departures = fit.by_kind() if self.cautious else {}
        self.departing_ = np.array(list(departures), int)
        self.departures_ = np.reshape([*departures.values()], (len(departures), *self.logs_.shape))
        self.findings_ = account(fit, design, self.estimates_, len(departures))

    @property
    def _target(self) -> Target:
        return Target(*(getattr(self, f"{field.name}_") for field in fields(Target)))

    def _transform(self, table: Table, design: Design) -> Matrix:
        batch, values = design.need("batch"), table.detections
        term = Term.blank(codes(batch), self.logs_.shape[1])
        terms = [term, *self._confounder_terms(design)]
        samples = Samples(values, self.modelled_, terms, self.constants)
        known = self.per_batch(batch, lambda code: code, lambda rows: -1)
        for own, code, (level, rows) in zip(term.logs, known, members(batch).items(), strict=True):
            new = code < 0
            logs = self._target.estimate(samples, rows, self.cautious) if new else self.logs_[code]
            own[:] = 0 if logs is None else logs
            if new and not own.any():
                self.new_batches_[level] = NewBatch.UNLIKE if logs is None else NewBatch.UNBIASED
        everyone = np.arange(table.shape[0])
        weights = values.at_detections(lambda cells: samples.weights(cells, everyone[cells.rows]))
        if len(self.departing_):
            fitted = np.array(known)[term.codes]
            kinds = np.where(fitted >= 0, self._target.kinds_of(samples, everyone), -1)
            for kind, logs in zip(self.departing_, self.departures_, strict=True):
                under = samples.under(Term(fitted, logs))
                for rows in under.pieces(np.flatnonzero(kinds == kind)):
                    weights[values.places(rows)] = under.weights(values.take(rows).entries(), rows)
        return rescale(weights, table, bounded=True)

    def _confounder_terms(self, design: Design) -> list[Term]:
        """For any samples. A level that the fit did not see has factors of 1."""
        terms = []
        for fitted, term in vars(self).get("confounders_", ()):
            column = design.need("confounders")[fitted.name]
            if is_labels(fitted):
                levels = fitted.cat.categories.get_indexer(column)
                terms.append(Term(np.maximum(levels, 0), term.logs, 1.0 * (levels >= 0)))
            else:
                doses = (column.to_numpy(float) - fitted.mean()) / fitted.std()
                terms.append(Term(np.zeros(len(column), np.intp), term.logs, doses))
        return terms

    def findings(self) -> list[Finding]:
        return vars(self).get("findings_", [])


@dataclass(eq=False)
class Auto(Calibrate):
    """As `Calibrate`, but it heeds the phenotype, leaves alone what shows no clear bias, and lets
    each kind of sample depart from its batch's factors."""

    name = "auto"
    heeds_phenotype = True
    cautious = True
