"""Evidence of bias from the average abundances of like samples in different batches.

What is averaged is a damped abundance: the log of a rare feature's proportion, and the proportion
itself for an abundant one, capped so that no bloom rules the mean.
"""

from dataclasses import dataclass

import numpy as np

from ...numerics.cells import Entries
from ...runtime.parallel import imap
from .factors import Evidence, Samples, Term, as_matrix, ratio

USUAL_SIZE = 0.7  # Keeps ratios to a sample's steadied size on the scale of proportions.
CAP_DEVIATIONS = 2.25  # A detection counts as at most this far above its feature's mean log.
LEAST_DEVIATION = 0.25
PRIOR_DEGREES = 0.5  # The weight of a coefficient of variation of 1 in each feature's.
LEAST_ELASTICITY = 0.25
LEAST_RATIO = 0.05  # Of a mean to the expected one, in one round.


def _steadied(samples: Samples, rows: np.ndarray) -> tuple[Entries, np.ndarray]:
    """The detections, and their ratios to a sample size that no single feature rules."""
    found = samples.found(rows)
    excess = found.values**2 / (found.values + samples.constants.dominant_from)
    return found, found.values * found.spread(USUAL_SIZE / (1 - found.reduce(np.add, excess)))


@dataclass(frozen=True, eq=False)
class Damping:
    start: float  # The log starts from this proportion, below which depth decides what is seen.
    caps: np.ndarray

    @classmethod
    def of(cls, samples: Samples, rows: np.ndarray, start: float) -> tuple["Damping", np.ndarray]:
        """Also gives the samples' mean proportions."""

        def moments(piece: np.ndarray) -> np.ndarray:
            found, steady = _steadied(samples, piece)
            powers = None, (logs := np.log(steady)), logs**2, found.values
            return np.array([np.bincount(found.features, w, samples.width) for w in powers])

        nothing = np.zeros((4, samples.width))
        counts, sums, squares, shares = sum(imap(moments, samples.pieces(rows)), nothing)
        means = ratio(sums, counts)
        variances = np.maximum(ratio(squares - sums * means, counts - 1), LEAST_DEVIATION**2)
        return cls(start, np.exp(means + CAP_DEVIATIONS * np.sqrt(variances))), shares / len(rows)


@dataclass(frozen=True, eq=False)
class Sums:
    """Of the damped abundances of like samples, for each level that has some."""

    levels: np.ndarray
    sizes: np.ndarray
    present: np.ndarray  # Levels x features.
    totals: np.ndarray
    scatter: np.ndarray  # Squares about each level's means.
    slopes: np.ndarray  # Features: the sum of the derivatives by the log proportion.
    products: np.ndarray  # Columns x features.

    @classmethod
    def of(
        cls,
        samples: Samples,
        rows: np.ndarray,
        term: Term,
        damping: Damping,
        weights: np.ndarray,
        columns: np.ndarray,
    ) -> "Sums":
        """`weights` and `columns` line up with `rows`."""
        codes = term.codes
        width, order = samples.width, np.argsort(codes[rows], kind="stable")
        levels, local = np.unique(codes[rows], return_inverse=True)
        position = np.empty(len(codes), np.intp)
        position[rows] = np.arange(len(rows))

        def of_piece(piece: np.ndarray) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
            (found, steady), at = _steadied(samples, piece), position[piece]
            shares = np.minimum(steady, damping.caps.take(found.features))
            linear = shares / samples.constants.linear_from
            values = np.log1p(shares / damping.start) + linear
            slopes = (shares / (shares + damping.start) + linear) * (shares == steady)
            # Products with the samples' weights, level by level, are much the fastest sums.
            first, own = local[at[0]], weights[at]
            by_level = own[:, None] * (local[at, None] == np.arange(first, local[at[-1]] + 1))
            matrix = as_matrix(found, values, width)
            totals, products = np.split(
                np.column_stack([by_level, own[:, None] * columns[at]]).T @ matrix,
                [by_level.shape[1]],
            )
            matrix.data **= 2
            squares = by_level.T @ matrix
            matrix.data = slopes
            return first, np.array([totals, squares]), own @ matrix, products

        sums, slopes = np.zeros((2, len(levels), width)), np.zeros(width)
        products = np.zeros((columns.shape[1], width))
        for first, own, slope, product in imap(of_piece, samples.pieces(rows[order], codes)):
            sums[:, first : first + own.shape[1]] += own
            slopes += slope
            products += product
        sizes = np.bincount(local, weights)
        sums[1] -= sums[0] ** 2 / sizes[:, None]
        sums[1] *= sums[1] > 1e-9 * sums[0] ** 2
        return cls(levels, sizes, term.present[levels], sums[0], sums[1], slopes, products)


@dataclass(frozen=True, eq=False)
class Typical:
    """The damped abundances of one set of like samples."""

    sizes: np.ndarray  # For each feature, the samples in the levels that have it.
    means: np.ndarray
    spreads: np.ndarray  # Squared coefficients of variation within a level.
    elasticities: np.ndarray  # The change in the log of the mean, per unit of log factor.
    relevance: np.ndarray  # From 0 to 1: a factor is best judged where its feature is abundant.

    @classmethod
    def of(cls, sums: Sums, relevance: np.ndarray) -> "Typical":
        present, counts = sums.present, sums.sizes[:, None]
        sizes, totals = sums.sizes @ present, sums.totals.sum(axis=0)
        means = ratio(totals, sizes)
        # A level of few samples shows little scatter of its own, so its gap counts as scatter too.
        gaps = ratio(
            present * np.square(sums.totals / counts - means), 1 - 1e-9 - ratio(counts, sizes)
        )
        scatter = ratio((sums.scatter + gaps).sum(axis=0), means**2)
        degrees = (np.maximum(sums.sizes - 1, 0) + 1 / sums.sizes) @ present
        spreads = (scatter + PRIOR_DEGREES) / (degrees + PRIOR_DEGREES)
        elasticities = np.maximum(ratio(sums.slopes, totals), LEAST_ELASTICITY)
        return cls(sizes, means, spreads, elasticities, relevance * (means > 0))


class Comparison:
    """Adds up the evidence for one term, over the sets of like samples."""

    def __init__(self, samples: Samples, term: Term) -> None:
        self.constants, self.numeric = samples.constants, term.doses is not None
        self.parts = np.zeros((4, *term.logs.shape))

    def _information(self, typical: Typical, spreads: np.ndarray) -> np.ndarray:
        """That of one sample."""
        return typical.relevance * typical.elasticities**2 / (self.constants.caution * spreads)

    def add_levels(
        self, sums: Sums, typical: Typical, expected: np.ndarray, stored_as: int | None = None
    ) -> None:
        """If the typical samples are not those summed, they stand as the level `stored_as`."""
        sizes, levels = sums.sizes[:, None], sums.levels
        means = sums.totals / sizes
        own = ratio(sums.scatter, (sizes - 1) * means**2)
        spreads = typical.spreads + self.constants.own_spread * (own > 0) * (own - typical.spreads)
        weights = sizes * sums.present * self._information(typical, spreads)
        ratios = ratio(means, expected)
        if stored_as is not None:
            stored = typical.sizes * self._information(typical, typical.spreads)
            weights, ratios = np.vstack([weights, stored]), np.vstack([ratios, stored > 0])
            levels = np.append(levels, stored_as)
        others = 1 - ratio(weights, weights.sum(axis=0))
        for part, factor in zip(self.parts, (1, ratios, typical.elasticities, others), strict=True):
            part[levels] += weights * factor

    def add_slope(self, product: np.ndarray, squares: float, typical: Typical) -> None:
        """From doses that sum to 0: their product with the abundances, and with themselves."""
        information = self._information(typical, typical.spreads)
        self.parts[0] += information * squares
        self.parts[1] += information * ratio(product, typical.means * typical.elasticities)

    def evidence(self) -> Evidence:
        weight, observed, elasticities, contrast = self.parts
        if self.numeric:
            return Evidence(observed, weight, weight)
        ratios = np.maximum(ratio(observed, weight), LEAST_RATIO)
        gaps = np.log(ratios) * ratio(weight, elasticities)
        # Of a patchy feature, a level that falls short may simply have drawn none of its carriers.
        by_chance = 1 / (1 + np.square(weight / self.constants.few_carriers))
        trusted = 1 - by_chance * np.maximum(1 - ratios, 0)
        return Evidence(trusted * weight * gaps, trusted * weight, trusted * contrast)
