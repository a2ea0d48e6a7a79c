"""Evidence of bias from single specimens: bridges between batches, and known standards."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from ...numerics.linear import membership
from ...runtime.parallel import CACHE_CELLS, imap
from .factors import Evidence, Samples, Term, as_matrix, ratio

FIRST_NOISE = 0.2  # The standard deviation of a repeated measurement's log, until it is estimated.
LEAST_NOISE = 0.01
FAINT = 0.01  # The noise's variance is doubled at this proportion, and grows further below it.
PRIOR_DEGREES = 5.0  # The weight of all specimens' noise in each one's.
TAIL_DEGREES = 4.0  # Errors follow a t distribution, so that one wild count carries little weight.
# Specimens that disagree among themselves foretell other specimens' bias worse still: their noise
# counts this many times over. The noise of counting reads counts once.
DISTRUST = 5.0
REWEIGHINGS = 2
ALONE = 0.9  # A sample with this share of the weight on a factor is its only witness.
ADDED_READS = 0.25  # Keeps the log of a zero finite.


@dataclass(frozen=True, eq=False)
class Gaps:
    """Log ratios of what was read to what the specimen holds, at each feature that it has."""

    rows: np.ndarray
    places: np.ndarray
    pairs: np.ndarray  # Codes of the cell's specimen and feature together.
    values: np.ndarray
    faintness: np.ndarray  # Multiplies the specimen's noise.
    counting: np.ndarray  # The variance that comes from counting reads.


class Specimens:
    """Samples in groups that share one true composition, which may be known."""

    def __init__(
        self, groups: np.ndarray, depths: np.ndarray, known: csr_matrix | None = None
    ) -> None:
        """`groups` is -1 for other samples. `known` is groups x modelled features."""
        self.groups, self.depths, self.known = groups, depths, known
        self.noise = np.full(groups.max() + 1, FIRST_NOISE**2)

    def evidence(self, samples: Samples, term: Term, among: np.ndarray | None = None) -> Evidence:
        """From all specimens, or those `among` some samples. It also refines each one's noise."""
        rows = np.arange(len(self.groups)) if among is None else among
        rows = rows[self.groups[rows] >= 0]
        rows = rows[np.argsort(self.groups[rows], kind="stable")]
        costs = np.bincount(self.groups[rows], samples.detections.lengths[rows])
        piece = (costs.cumsum() // CACHE_CELLS)[self.groups[rows]]
        pieces = filter(len, np.split(rows, np.flatnonzero(np.diff(piece)) + 1))
        totals, noise = np.zeros((3, term.logs.size)), np.zeros((2, len(self.noise)))
        for cells, parts, own in imap(lambda part: self._weigh(samples, part, term), pieces):
            totals[:, cells] += parts
            noise += own
        usual = ratio(*noise.sum(axis=1))
        estimates = (noise[0] + PRIOR_DEGREES * usual) / (noise[1] + PRIOR_DEGREES)
        self.noise = np.where(noise[1] > 0, np.maximum(estimates, LEAST_NOISE**2), self.noise)
        score, weight, contrast = totals.reshape(3, *term.logs.shape)
        if self.known is None or len(weight) == 1:
            return Evidence(score, weight, contrast)
        # What the standards of all levels share belongs to a term of its own.
        shares = ratio(weight, weight.sum(axis=0))
        return Evidence(score - shares * score.sum(axis=0), weight, weight * (1 - shares))

    def _gaps(self, samples: Samples, rows: np.ndarray) -> Gaps:
        found = samples.found(rows)
        groups, local = np.unique(self.groups[rows], return_inverse=True)
        read = as_matrix(found, found.values, samples.width)
        held = membership(local, len(groups)) @ read if self.known is None else self.known[groups]
        held.sort_indices()
        lengths = np.diff(held.indptr)[local]
        owners = np.repeat(np.arange(len(rows)), lengths)
        pairs = np.arange(len(owners)) + (held.indptr[local] - lengths.cumsum() + lengths)[owners]
        places, own = held.indices[pairs], rows[owners]
        shares = np.asarray(read[owners, places]).ravel() if len(pairs) else np.empty(0)
        due = held.data[pairs]
        due = due * ratio(np.bincount(owners, shares), np.bincount(owners, due))[owners]
        # A feature that was favoured had more reads than its corrected share suggests.
        depths = self.depths[own] * np.exp(samples.logs(rows, lengths, places))
        seen, expected = shares * depths + ADDED_READS, due * depths + ADDED_READS
        faintness = 1 + FAINT / np.maximum(due, 1e-12)
        return Gaps(own, places, pairs, np.log(seen / expected), faintness, 1 / expected)

    def _weigh(self, samples: Samples, rows: np.ndarray, term: Term) -> tuple[np.ndarray, ...]:
        """The term's cells that these samples bear on, the evidence, and sums for the noise."""
        gaps, bridged = self._gaps(samples, rows), self.known is None
        groups, owners = self.groups[gaps.rows], pd.factorize(gaps.rows)[0]
        noise = self.noise[groups] * gaps.faintness
        variances = noise + gaps.counting
        # What is not yet known of the factors is part of every gap.
        doubt = sum(
            t.variances[t.codes[gaps.rows], gaps.places]
            for t in samples.terms
            if t.variances is not None
        )
        cell_of, cells = pd.factorize(term.codes[gaps.rows] * samples.width + gaps.places)
        values, weights, fitted = (
            gaps.values,
            1 / variances,
            any(t.logs.any() for t in samples.terms),
        )
        alone = weights > ALONE * np.bincount(cell_of, weights)[cell_of]
        for _ in range(REWEIGHINGS):
            free = np.ones(len(values))
            for sets in (owners, gaps.pairs) if bridged else (owners,):
                values, kept = _centred(values, weights, sets)
                free *= kept
            # Noise is how samples disagree with each other or, if one is alone, with the estimate.
            left, kept = _centred(values, weights, cell_of)
            left, kept = np.where(alone, values, left), np.where(alone, 1, kept)
            # A wild count is one far from the estimate or, before there is any, from the others.
            squares = ratio(values**2, free) + doubt if fitted else ratio(left**2, free * kept)
            weights = (TAIL_DEGREES + 1) / (TAIL_DEGREES * variances + squares)
        tamed = weights * variances
        weights = tamed / (DISTRUST * noise + gaps.counting)
        degrees = np.maximum(free * kept - alone * weights * doubt, 0)
        excess = (tamed * left**2 - degrees * gaps.counting) / gaps.faintness
        say = np.square(noise / variances)
        of_noise = [np.bincount(groups, say * part, len(self.noise)) for part in (excess, degrees)]

        doses = 1.0 if term.doses is None else term.doses[gaps.rows]
        dosed = weights * doses * (free > 1e-9)
        contrast = weight = np.bincount(cell_of, dosed * doses)
        if bridged and len(cells):
            shared, keys = pd.factorize(gaps.pairs.astype(np.int64) * len(cells) + cell_of)
            totals = np.bincount(gaps.pairs, weights)[keys // len(cells)]
            explained = np.bincount(shared, dosed) ** 2 / totals
            contrast = np.maximum(weight - np.bincount(keys % len(cells), explained), 0)
        score = np.bincount(cell_of, dosed * values)
        return cells, np.array([score, weight, contrast]), np.array(of_noise)


def _centred(values: np.ndarray, weights: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Less each set's weighted mean, and the share of each value's variance that this leaves."""
    sums = np.bincount(sets, weights)[sets]
    return values - np.bincount(sets, weights * values)[sets] / sums, 1 - weights / sums
