"""The RUV-III-NB model (Salim et al. 2022), and its fit.

    log mu[j, g] = zeta[g] + beta[group of j, g] + W[j] @ alpha[:, g]

Loadings alpha are learnt from variation inside replicate groups, and factors W from the controls.
So W settles on the controls alone, and the other features are fitted once it has.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import xlogy

from ...runtime.parallel import imap, pmap
from ...runtime.progress import Progress
from ..centred import Centred, group_basis
from ..matrix import Dense, Matrix
from ..pca import principal_components
from .dispersion import GRID, profile, shrink_to_trend
from .glm import Fit, Model, Observations, Prior
from .quantiles import zero_probability

MOST_SWEEPS = 500
TOLERANCE = 1e-3  # Of the change in log fitted means in one sweep, as a weighted root mean square.
DISPERSION_SWEEPS = (0, 2, 5, 10, 20)
FEATURE_ROUNDS = 2
HUBER = 1.345 / 0.6745
PRIOR_WIDTH = 2.0  # A feature's loadings may spread this many times as far as the controls' do.
LEAST_PRIOR_SD = 0.1


@dataclass(frozen=True, eq=False)
class Options:
    groups: np.ndarray
    batches: np.ndarray  # Codes of the samples that share a dispersion.
    lambda_a: float
    lambda_b: float
    robust: bool
    zero_inflation: bool


@dataclass(frozen=True, eq=False)
class Features:
    """Parameters with a column per feature."""

    coefficients: np.ndarray  # beta, then zeta, then alpha.
    dispersions: np.ndarray  # Batches x features.
    extra_zeros: np.ndarray  # pi.
    converged: np.ndarray


def _deviance_residuals(counts: np.ndarray, means: np.ndarray, phi: np.ndarray) -> np.ndarray:
    half = xlogy(counts, counts / means) - (counts + 1 / phi) * (
        np.log1p(phi * counts) - np.log1p(phi * means)
    )
    return np.sign(counts - means) * np.sqrt(2 * np.maximum(half, 0))


@dataclass(frozen=True, eq=False)
class Problem:
    """Some features' counts, given the factors. These are centred, with unit variance."""

    counts: Matrix
    options: Options
    model: Model
    centre: np.ndarray  # Of the loadings' prior.
    precision: np.ndarray

    @classmethod
    def of(
        cls, counts: Matrix, options: Options, factors: np.ndarray, loadings: np.ndarray
    ) -> "Problem":
        """The controls' loadings give a normal prior, without which a rare feature's run away."""
        covariates = np.column_stack([np.ones(len(factors)), factors])
        model = Model(options.groups, covariates, np.zeros(len(factors)))
        spread = np.atleast_2d(np.cov(loadings)) + LEAST_PRIOR_SD**2 * np.eye(len(loadings))
        precision = np.pad(np.linalg.inv(PRIOR_WIDTH**2 * spread), (1, 0))
        return cls(counts, options, model, np.append(0, loadings.mean(axis=1))[:, None], precision)

    def start(self) -> Features:
        shared = self.model.covariates @ self.centre[:, 0]
        n_groups, n_features = self.model.n_groups, self.counts.shape[1]
        coefficients = np.vstack([np.zeros((n_groups, 1)), self.centre]).repeat(n_features, axis=1)
        coefficients[n_groups] = np.log(self.counts.feature_sums() / np.exp(shared).sum())
        dispersions = np.full((self.options.batches.max() + 1, n_features), GRID.first_guess)
        extra_zeros = np.full(n_features, 0.1 * self.options.zero_inflation)
        return Features(coefficients, dispersions, extra_zeros, np.zeros(n_features, bool))

    def cells(self, features: Features, part: slice) -> tuple[Observations, np.ndarray, np.ndarray]:
        """A block's data, weights and prior; its means; and its next share of extra zeros."""
        options, counts = self.options, self.counts.feature_block(part)
        phi, extra = features.dispersions[:, part], features.extra_zeros[part]
        phi = phi[options.batches] if len(phi) > 1 else phi[0]
        means, weights = self.model.means(features.coefficients[:, part]), None
        if options.zero_inflation:
            chance = (1 - extra) * zero_probability(means, phi)
            weights = np.where(counts > 0, 1.0, chance / (extra + chance + 1e-300))
            extra = 1 - weights.mean(axis=0)
        if options.robust:
            residuals = _deviance_residuals(counts, means, phi)
            spread = 1.4826 * np.median(np.abs(residuals - np.median(residuals, axis=0)), axis=0)
            # Mostly zeros leave a feature no spread, and that must not discount its detections.
            limit = HUBER * np.maximum(spread, 1)
            huber = limit / np.maximum(np.abs(residuals), limit)
            weights = huber if weights is None else weights * huber
        # lambda_a is relative to a feature's total weight, as in the R package.
        ridge = options.lambda_a * (means / (1 + phi * means)).sum(axis=0)
        on_loadings = np.diag(np.arange(len(self.centre)) > 0)
        precision = self.precision + ridge[:, None, None] * on_loadings
        prior = Prior(options.lambda_b, self.centre, precision)
        return Observations(counts, phi, weights, prior), means, extra

    def refit(self, features: Features, most_steps: int | None = None) -> Features:
        def fit(part: slice) -> tuple[Fit, np.ndarray]:
            cells, _, extra = self.cells(features, part)
            return self.model.fit(cells, features.coefficients[:, part], most_steps), extra

        fits, extra = zip(*pmap(fit, self._parts()), strict=True)
        joined = Fit.join(list(fits))
        return Features(
            joined.coefficients, features.dispersions, np.hstack(extra), joined.converged
        )

    def with_dispersions(self, features: Features) -> Features:
        batches = self.options.batches
        sizes = np.bincount(batches)

        def profiles(part: slice) -> list[np.ndarray]:
            cells, means, _ = self.cells(features, part)
            if len(sizes) == 1:
                return [profile(cells, means, self.model)]
            # Each batch takes its share of the adjustment for the fitted means.
            adjustment = profile(cells, means, self.model) - profile(cells, means, None)
            return [
                profile(cells.of_samples(batches == code), means[batches == code], None)
                + size / len(batches) * adjustment
                for code, size in enumerate(sizes)
            ]

        degrees = max(self.model.residual_degrees, 1) * sizes / len(batches)
        by_batch = zip(zip(*pmap(profiles, self._parts()), strict=True), degrees, strict=True)
        totals = self.counts.feature_sums()
        dispersions = [shrink_to_trend(np.vstack(parts), totals, df) for parts, df in by_batch]
        return replace(features, dispersions=np.array(dispersions))

    def factor_step(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's scoring step towards the W that explains these features without beta."""
        n_groups, factors = self.model.n_groups, self.model.covariates[:, 1:]
        size = factors.shape[1]

        def sums(part: slice) -> np.ndarray:
            cells, means, _ = self.cells(features, part)
            loadings = features.coefficients[n_groups + 1 :, part].T
            damping = cells.weigh(1 / (1 + cells.dispersions * means))
            weights = means * damping
            scores = (cells.counts - means) * damping
            scores += weights * features.coefficients[self.options.groups, part]
            # An outlier's curvature exceeds its expectation, and would make the step overshoot.
            weights *= np.maximum(
                (1 + cells.dispersions * cells.counts) / (1 + cells.dispersions * means), 1
            )
            products = (loadings[:, :, None] * loadings[:, None]).reshape(len(loadings), -1)
            return np.column_stack([scores @ loadings, weights @ products, weights.sum(axis=1)])

        total: Any = sum(imap(sums, self._parts()))
        information = total[:, size:-1].reshape(-1, size, size)
        step = np.linalg.solve(information + np.eye(size), (total[:, :size] - factors)[:, :, None])
        return step[:, :, 0] / np.maximum(np.linalg.norm(step, axis=1), 1), information / total[
            :, -1
        ].sum()

    def _parts(self) -> list[slice]:
        return self.model.feature_blocks(self.counts.shape[1])


def _standardise(factors: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centred, uncorrelated factors of unit variance, and coefficients that give the same means."""
    size, centre = factors.shape[1], factors.mean(axis=0)
    left, strengths, right = np.linalg.svd(factors - centre, full_matrices=False)
    root = np.sqrt(len(factors))
    result = coefficients.copy()
    result[-size - 1] += centre @ coefficients[-size:]
    result[-size:] = right.T * (strengths / root) @ right @ coefficients[-size:]
    return root * left @ right, result


def _first_factors(
    counts: np.ndarray, groups: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Linear RUV-III on log counts: W is their projection on directions from within groups."""
    logs = np.log1p(counts)
    loadings = principal_components(
        Centred.of(Dense(logs), group_basis(groups)), count, 1e-6
    ).loadings
    padded = np.vstack([np.zeros(len(loadings)), loadings.T])
    if not loadings.size:
        return logs[:, :0], padded[1:]
    factors, padded = _standardise(logs @ loadings, padded)
    return factors, padded[1:]


@dataclass(frozen=True, eq=False)
class Factors:
    values: np.ndarray  # Samples x factors.
    loadings: np.ndarray  # Factors x controls.
    sweeps: int
    change: float

    @property
    def converged(self) -> bool:
        return self.change < TOLERANCE


def fit_factors(controls: np.ndarray, options: Options, count: int) -> Factors:
    """Alternate between the controls' coefficients and W. Low-rank data give fewer factors."""
    factors, loadings = _first_factors(controls, options.groups, count)
    if factors.shape[1] < count:
        return Factors(factors, loadings, 0, np.inf)
    problem = Problem.of(Dense(controls), options, factors, loadings)
    features, progress = problem.refit(problem.start()), Progress("RUV-III-NB factors")
    for sweep in range(MOST_SWEEPS):
        if sweep in DISPERSION_SWEEPS:
            features = problem.with_dispersions(features)
        features = problem.refit(features, 2)
        step, information = problem.factor_step(features)
        moved, coefficients = _standardise(factors + step, features.coefficients)
        # What counts is the part of the move that leaves the space of the old factors.
        away = moved - factors @ (factors.T @ moved) / len(factors)
        change = float(np.sqrt(np.einsum("ji,jik,jk->", away, information, away)))
        factors, features = moved, replace(features, coefficients=coefficients)
        problem = Problem.of(Dense(controls), options, factors, coefficients[-count:])
        progress.update(f"sweep {sweep + 1}, change {change:.1e}")
        if change < TOLERANCE and sweep > DISPERSION_SWEEPS[-1]:
            break
    return Factors(factors, coefficients[-count:], sweep + 1, change)


def fit_given_factors(problem: Problem) -> Features:
    options, progress = problem.options, Progress("RUV-III-NB features")
    reweighted = options.robust or options.zero_inflation
    features = problem.refit(problem.start(), 4)
    for done in range(FEATURE_ROUNDS + 2 * reweighted):
        features = problem.refit(problem.with_dispersions(features))
        progress.update(f"round {done + 1}")
    return features
