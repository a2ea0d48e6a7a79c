"""The ordinary samples, sorted into sets in which batches can be compared."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...study.columns import is_labels
from ...study.design import Design
from ...study.encoding import codes, islands, joint_codes
from ...study.table import Table
from . import kinds
from .averages import Comparison, Damping, Sums, Typical
from .factors import Evidence, Samples, Term, ratio
from .make_up import Biology, beyond, inside_levels

STARTS = 5e-5, 3e-3  # The least and the most proportion from which logs are started.
SHALLOW = 0.9  # Between those, this share of the samples can detect it.


@dataclass(frozen=True, eq=False)
class LikeSet:
    """Samples of one kind, from batches that neither the data nor the labels set apart."""

    kind: int
    rows: np.ndarray
    signature: np.ndarray
    damping: Damping
    shares: np.ndarray  # Mean proportions.


class Population:
    def __init__(
        self, table: Table, design: Design, rows: np.ndarray, abundances: np.ndarray
    ) -> None:
        batch = design.need("batch")
        self.rows, self.sample_ids, self.batches = rows, table.sample_ids[rows], codes(batch)
        self.biology, self.weights = Biology.of(design), subject_weights(design)
        labels = filter(is_labels, design.biological)
        self.islands = [islands(batch, column)[rows] for column in labels]
        smallest = (table.detections.by_sample(np.minimum) / table.values.totals)[rows]
        self.start = float(np.clip(np.quantile(smallest, SHALLOW), *STARTS))
        self.deciding = kinds.deciding_features(abundances)
        self.centres = np.empty((0, len(self.deciding)))
        self.sets: list[LikeSet] = []

    def sort(self, samples: Samples, anew: bool = True) -> None:
        """By the samples as now corrected. Unless `anew`, the kinds' centres stay."""
        profiles = kinds.profiles_of(samples, self.rows, self.deciding)
        batches = self.batches[self.rows]
        if anew:
            self.centres = kinds.kind_centres(profiles, self.sample_ids, batches)
        kind, alike = kinds.nearest(profiles, self.centres), np.zeros(len(batches), np.intp)
        for own in groups_of(kind):
            least = samples.constants.least_likeness
            alike[own] = kinds.comparable(profiles[own], batches[own], least)
        self.sets = [
            LikeSet(
                int(kind[own[0]]),
                self.rows[own],
                kinds.signatures(profiles[own], np.zeros(len(own), np.intp))[0],
                *Damping.of(samples, self.rows[own], self.start),
            )
            for own in groups_of(joint_codes(kind, alike, *self.islands))
        ]

    def summed(
        self, samples: Samples, sets: list[LikeSet], term: Term, columns: np.ndarray
    ) -> Iterable[tuple[LikeSet, Sums, Typical, np.ndarray, np.ndarray]]:
        """With each level's means of the columns, and the columns less those."""
        most = np.max([own.shares for own in sets], axis=0)
        for own in sets:
            weights = self.weights[own.rows]
            make_up, within = inside_levels(columns[own.rows], term.codes[own.rows], weights)
            sums = Sums.of(samples, own.rows, term, own.damping, weights, within)
            yield own, sums, Typical.of(sums, np.sqrt(ratio(own.shares, most))), make_up, within

    def evidence(self, samples: Samples, term: Term, kind: int | None = None) -> Evidence:
        """From all the samples, or from those of one kind."""
        sets = [own for own in self.sets if kind in (None, own.kind)]
        comparison, columns = Comparison(samples, term), self.biology.columns
        levels = term
        if term.doses is not None:  # A slope is judged inside batches, apart from the biology.
            levels, columns = samples.terms[0], np.column_stack([term.doses, columns])
        for own, sums, typical, make_up, within in self.summed(samples, sets, levels, columns):
            gram = within.T * self.weights[own.rows] @ within
            if term.doses is None:
                expected = self.biology.expected(sums, typical, own.shares, gram, make_up)
                comparison.add_levels(sums, typical, expected)
            else:
                rest = beyond(gram)
                comparison.add_slope(rest @ sums.products, rest @ gram @ rest, typical)
        return comparison.evidence()

    def compared(self) -> np.ndarray:
        """The batches in which a fair share of the samples are like another batch's."""
        shared = np.zeros(len(self.batches), bool)
        for own in self.sets:
            shared[own.rows] = np.ptp(self.batches[own.rows]) > 0
        batches = self.batches[self.rows]
        shares = ratio(np.bincount(batches, shared[self.rows]), np.bincount(batches))
        return np.flatnonzero(shares >= kinds.LEAST_MIXED)


def subject_weights(design: Design) -> np.ndarray:
    """A subject counts once in each batch, however many samples it has there."""
    batches = codes(design.need("batch"))
    if design.subjects is None:
        return np.ones(len(batches))
    visits = joint_codes(batches, codes(design.subjects))
    return 1 / np.bincount(visits)[visits]


def groups_of(values: np.ndarray) -> list[np.ndarray]:
    """The positions of each value that occurs."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)
