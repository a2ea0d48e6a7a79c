"""Weigh all the evidence of bias into one estimate."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from ...numerics.sparse import Sparse
from ...runtime.progress import Progress
from ...study.columns import is_labels
from ...study.design import Design
from ...study.encoding import codes, joint_codes, varies_within
from ...study.overlap import detections_by_batch
from ...study.table import Table
from .constants import Constants
from .factors import Evidence, Samples, Term, ratio
from .make_up import standardised
from .population import Population
from .shrinkage import Shrinkage, bounded
from .specimens import Specimens

COMMON_DEVIATION = 2.0  # Of the prior for the bias that all samples share.
LEAST_ASSUMED_DEPTH = 1e4  # Of proportions, which do not say how many reads they came from.
SAMPLES_PER_BATCH = 4  # A kind needs this many, on average, to get factors of its own.

Update = Callable[[], float]  # Updates one term, and gives the size of the change.


def updater(prior: Shrinkage, evidence: Callable[[], Evidence], cautious: bool) -> Update:
    """If `cautious`, a term whose bias is not clearly there has none."""

    def update() -> float:
        before, change = prior.term.logs, prior.update(evidence())
        if cautious and not prior.is_clear:
            prior.term.logs = np.zeros(before.shape)
            return float(before.any())
        return change

    return update


def settle(
    steps: list[Update], constants: Constants, sort: Callable[[], None] | None = None
) -> None:
    """Take the steps in turn until they change little, and the samples have been sorted again."""
    progress = Progress("Estimating the bias")
    for done in range(constants.most_rounds):
        if sort and done == constants.sorting_round:
            sort()
        change = sum(step() for step in steps)
        progress.update(f"round {done + 1}")
        to_be_sorted = sort and done < constants.sorting_round
        if not change or (change < constants.settled and not to_be_sorted):
            break


class Fit:
    """The terms are the batch, the confounders and, given standards, what all samples share."""

    def __init__(self, table: Table, design: Design, constants: Constants) -> None:
        size, columns = table.shape[0], design.technical
        known = _known_compositions(table, design)
        detected = table.values.detected()
        modelled = detected >= min(max(columns[0].nunique(), 2), detected.max())
        modelled |= known.detected() > 0
        self.abundances = table.values.weighted_sums(1 / size / table.values.totals[None])[0]
        self.abundances, width = self.abundances[modelled], int(modelled.sum())
        self.terms = [_blank_term(column, table, modelled) for column in columns]

        is_standard, depths = known.lengths > 0, _depths(table)
        ordinary = np.flatnonzero(~is_standard)
        self.population = self.bridges = self.standards = None
        if len(ordinary):
            self.population = Population(table, design, ordinary, self.abundances)
        if (bridges := bridge_codes(design, ~is_standard)).max() >= 0:
            self.bridges = Specimens(bridges, depths)
        shared = []
        if is_standard.any():
            held = known.take(is_standard).take_features(np.flatnonzero(modelled)).stored
            groups = np.where(is_standard, is_standard.cumsum() - 1, -1)
            self.standards = Specimens(groups, depths, held)
            shared = [Term.blank(np.zeros(size, np.intp), width)]
        self.samples = Samples(table.detections, modelled, self.terms + shared, constants)

    def run(self, reference: int | None, cautious: bool) -> None:
        """`reference` is the code of a batch whose samples are to stay as they are."""
        samples, batch = self.samples, self.terms[0]
        if self.population:
            self.population.sort(samples)
        steps: list[Update] = [self._update_shared] if self.standards else []
        for term in sorted(self.terms, key=lambda term: len(term.logs)):  # Outer levels first.
            if cautious and self._explained_by_make_up(term):
                term.variances = np.zeros(term.logs.shape)
                continue
            own = reference if term is batch else None
            prior = Shrinkage(
                term, self.abundances, np.bincount(term.codes), samples.constants, own
            )
            steps.append(updater(prior, partial(self._evidence, samples, term), cautious))
        sort = partial(self.population.sort, samples) if self.population else None
        if self.population and (bridges := self.bridges):
            # Averages first: beside bridges, they hardly move the batches that no bridge links.
            self.bridges = None
            settle(steps, samples.constants)
            self.bridges = bridges
        settle(steps, samples.constants, sort)

        if reference is not None:
            rows = np.flatnonzero(batch.codes == reference)
            batch.logs = batch.logs - sum(term.mean_over(rows) for term in samples.terms)
        if self.standards:
            shared = samples.terms[-1]
            batch.logs, shared.logs = batch.logs + shared.logs, np.zeros(shared.logs.shape)
            if reference is None and batch.variances is not None:
                batch.variances = batch.variances + shared.variances

    def _explained_by_make_up(self, term: Term) -> bool:
        """Whether no clear bias is left once even doubtful effects of the phenotype are allowed."""
        if self.population is None or not (strict := self.population.biology).is_strict:
            return False
        self.population.biology, trial = strict.lenient(), replace(term)
        prior = Shrinkage(trial, self.abundances, np.bincount(term.codes), self.samples.constants)
        prior.update(self._evidence(self.samples, term))
        self.population.biology = strict
        return not prior.is_clear

    def by_kind(self) -> dict[int, np.ndarray]:
        """Each kind's departures from the batches' log factors, where it clearly has some."""
        population, batch = self.population, self.terms[0]
        if population is None or len(population.centres) < 2 or not batch.logs.any():
            return {}
        population.sort(self.samples, anew=False)
        departures = {}
        for kind in range(len(population.centres)):
            sets = [own for own in population.sets if own.kind == kind]
            if sum(len(own.rows) for own in sets) < SAMPLES_PER_BATCH * len(batch.logs):
                continue
            rows = np.concatenate([own.rows for own in sets])
            shares = np.average([own.shares for own in sets], 0, [len(own.rows) for own in sets])
            term = Term(batch.codes, np.zeros(batch.logs.shape), present=batch.present)
            sizes = np.bincount(batch.codes[rows], None, len(batch.logs))
            prior = Shrinkage(term, shares, sizes, self.samples.constants)
            evidence = partial(self._evidence, self.samples.under(term), term, kind, rows)
            settle([updater(prior, evidence, cautious=True)], self.samples.constants)
            if term.logs.any():
                departures[kind] = term.logs
        return departures

    def _evidence(
        self, samples: Samples, term: Term, kind: int | None = None, rows: np.ndarray | None = None
    ) -> Evidence:
        parts = [own.evidence(samples, term, rows) for own in (self.bridges, self.standards) if own]
        if self.population:
            parts.append(self.population.evidence(samples, term, kind))
        return reduce(Evidence.__add__, parts)

    def _update_shared(self) -> float:
        assert self.standards is not None
        term = self.samples.terms[-1]
        evidence = self.standards.evidence(self.samples, term)
        informed = evidence.weight > 0
        term.variances = informed / (evidence.weight + COMMON_DEVIATION**-2)
        logs = (term.logs * evidence.weight + evidence.score) * term.variances
        logs -= ratio((logs * evidence.weight).sum(), evidence.weight.sum())
        logs = bounded(logs, evidence.weight, self.samples.constants)
        change, term.logs = np.abs(logs - term.logs).max(), logs
        return float(change)


def _blank_term(column: pd.Series, table: Table, modelled: np.ndarray) -> Term:
    if not is_labels(column):
        return Term.blank(np.zeros(len(column), np.intp), modelled.sum(), standardised(column))
    present = detections_by_batch(table, column).take_features(np.flatnonzero(modelled)).dense()
    return Term(codes(column), np.zeros(present.shape), present=present > 0)


def materials(design: Design) -> np.ndarray:
    """Samples that differ in a biological label are two materials, whatever `replicates` says."""
    labels = [design.need("replicates"), *filter(is_labels, design.biological)]
    return joint_codes(*map(codes, labels))


def bridge_codes(design: Design, among: np.ndarray | bool = True) -> np.ndarray:
    """A code for each material that was measured under several technical conditions, or -1."""
    if design.replicates is None:
        return np.full(len(design.need("batch")), -1)
    groups = np.where(among, materials(design), -1)
    conditions = joint_codes(*(pd.factorize(column)[0] for column in design.technical))
    spanning = varies_within(conditions, groups) & (groups >= 0)
    groups[spanning] = np.unique(groups[spanning], return_inverse=True)[1]
    return np.where(spanning, groups, -1)


def _depths(table: Table) -> np.ndarray:
    if (depths := table.depths) is not None:
        return depths
    smallest = table.detections.by_sample(np.minimum) / table.values.totals
    return np.maximum(1 / smallest, LEAST_ASSUMED_DEPTH)


def _known_compositions(table: Table, design: Design) -> Sparse:
    """As the table is laid out. Samples that are not standards are empty.

    A member with no read is left out: its reads more likely went under another name.
    """
    if (expected := design.expected) is None:
        return Sparse(csr_matrix(table.shape))
    cells = expected.detections.stored.tocoo()
    rows = table.sample_ids.get_indexer(expected.sample_ids)[cells.row]
    columns = table.feature_ids.get_indexer(expected.feature_ids)[cells.col]
    kept = (rows >= 0) & (columns >= 0)
    known = csr_matrix((cells.data[kept], (rows[kept], columns[kept])), table.shape)
    return Sparse(known.multiply(table.detections.stored.astype(bool)).tocsr())
