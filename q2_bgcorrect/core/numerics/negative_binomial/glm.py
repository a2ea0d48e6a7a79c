"""Penalised log-linear models of many features at once, by Newton's method.

    log mu[j, g] = offsets[j] + effects[group of j, g] + covariates[j] @ slopes[:, g]

Coefficients are stacked, effects then slopes, with a column per feature. The groups' block of the
information matrix is diagonal, so a step costs no more with thousands of groups than with two.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from ...runtime.parallel import blocks
from ...runtime.resources import require_memory

BLOCK_CELLS = 1 << 16
LARGEST_DENSE_SUMS = 128
LARGEST_LOG_MEAN = 60.0


@dataclass(frozen=True)
class Solver:
    faint_ridge: float = 1e-6  # Keeps a coefficient finite where all its counts are zero.
    longest_step: float = 3.0
    most_steps: int = 60
    tolerance: float = 1e-5  # The gain in log-likelihood that a further step would bring.


@dataclass(frozen=True, eq=False)
class Prior:
    """A ridge on the group effects, and a normal prior on the slopes."""

    group_ridge: float = 0.0  # The solver's faint one, if this is less.
    centre: np.ndarray | float = 0.0  # Slopes x 1.
    precision: np.ndarray | None = None  # Features x slopes x slopes.


@dataclass(frozen=True, eq=False)
class Observations:
    """What is known of a block of features. Each array broadcasts to samples x features."""

    counts: np.ndarray
    dispersions: np.ndarray
    weights: np.ndarray | None = None
    prior: Prior = field(default_factory=Prior)

    def take(self, features: np.ndarray) -> "Observations":
        prior = self.prior
        if prior.precision is not None:
            prior = Prior(prior.group_ridge, prior.centre, prior.precision[features])
        weights = None if self.weights is None else self.weights[:, features]
        return Observations(
            self.counts[:, features], self.dispersions[..., features], weights, prior
        )

    def of_samples(self, rows: np.ndarray) -> "Observations":
        weights = None if self.weights is None else self.weights[rows]
        dispersions = np.broadcast_to(self.dispersions, self.counts.shape)[rows]
        return Observations(self.counts[rows], dispersions, weights, self.prior)

    def weigh(self, values: np.ndarray) -> np.ndarray:
        """In place."""
        return values if self.weights is None else np.multiply(values, self.weights, out=values)


@dataclass(frozen=True, eq=False)
class Model:
    groups: np.ndarray  # Codes from 0, none unused.
    covariates: np.ndarray  # Samples x slopes, on a scale of about 1.
    offsets: np.ndarray
    solver: Solver = field(default_factory=Solver)

    @classmethod
    def of(
        cls, sizes: np.ndarray, groups: np.ndarray | None, covariates: np.ndarray | None = None
    ) -> "Model":
        """For libraries of these sizes. Covariates are centred and scaled."""
        matrix = np.empty((len(sizes), 0)) if covariates is None else covariates
        logs = np.log(sizes)
        return cls(
            np.zeros(len(sizes), np.intp) if groups is None else groups,
            (matrix - matrix.mean(axis=0)) / np.ptp(matrix, axis=0),
            logs - logs.mean(),
        )

    @cached_property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def n_slopes(self) -> int:
        return self.covariates.shape[1]

    @property
    def residual_degrees(self) -> int:
        return len(self.groups) - self.n_groups - self.n_slopes

    def feature_blocks(self, n_features: int) -> list[slice]:
        width = max(len(self.groups), self.n_slopes * (self.n_groups + self.n_slopes))
        return blocks(n_features, width, max(BLOCK_CELLS, 16 * width))

    def _by_group(self, columns: np.ndarray) -> Any:
        """The matrix that sums each of these columns, times a weight, within each group."""
        size, width = columns.shape
        rows = (self.groups[:, None] * width + np.arange(width)).ravel()
        entries = columns.ravel(), (rows, np.repeat(np.arange(size), width))
        matrix = scipy.sparse.csr_matrix(entries, (self.n_groups * width, size))
        return matrix.toarray() if matrix.shape[0] <= LARGEST_DENSE_SUMS else matrix

    @cached_property
    def _membership(self) -> Any:
        return self._by_group(np.ones((len(self.groups), 1)))

    @cached_property
    def _covariate_sums(self) -> Any:
        return self._by_group(self.covariates)

    @cached_property
    def _products(self) -> tuple[np.ndarray, np.ndarray]:
        """Each distinct product of two covariates, and where it goes in a symmetric matrix."""
        first, second = np.triu_indices(self.n_slopes)
        require_memory(
            24 * len(first) * len(self.groups),
            f"A count model with {self.n_slopes:,} terms",
            "Name columns with fewer levels.",
        )
        places = np.empty((self.n_slopes, self.n_slopes), np.intp)
        places[first, second] = places[second, first] = np.arange(len(first))
        return self.covariates[:, first] * self.covariates[:, second], places

    def log_means(self, coefficients: np.ndarray) -> np.ndarray:
        logs = coefficients[self.groups]
        logs += self.offsets[:, None]
        if self.n_slopes:
            logs += self.covariates @ coefficients[self.n_groups :]
        return np.clip(logs, -LARGEST_LOG_MEAN, LARGEST_LOG_MEAN, out=logs)

    def means(self, coefficients: np.ndarray) -> np.ndarray:
        return np.exp(self.log_means(coefficients))

    def start(self, counts: np.ndarray) -> np.ndarray:
        """The Poisson fit of the groups alone."""
        exposure = self._membership @ np.exp(self.offsets)[:, None]
        effects = np.log(
            np.maximum(self._membership @ counts, 10 * self.solver.faint_ridge) / exposure
        )
        return np.vstack([effects, np.zeros((self.n_slopes, counts.shape[1]))])

    def _ridge(self, prior: Prior) -> float:
        return max(prior.group_ridge, self.solver.faint_ridge)

    def _precision(self, prior: Prior) -> np.ndarray:
        faint = 100 * self.solver.faint_ridge * np.eye(self.n_slopes)
        return faint if prior.precision is None else prior.precision + faint

    def _information(
        self, weights: np.ndarray, prior: Prior
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The groups' diagonal D, D⁻¹ times their block with the slopes, and D's complement."""
        diagonal = self._membership @ weights + self._ridge(prior)
        if not self.n_slopes:
            return diagonal, np.empty(0), np.empty(0)
        cross = (self._covariate_sums @ weights).T.reshape(-1, self.n_groups, self.n_slopes)
        cross = np.ascontiguousarray(cross)
        scaled = cross / diagonal.T[:, :, None]
        products, places = self._products
        schur = (weights.T @ products)[:, places] - cross.transpose(0, 2, 1) @ scaled
        return diagonal, scaled, schur + self._precision(prior)

    def log_determinant(self, weights: np.ndarray, prior: Prior) -> np.ndarray:
        """Of each feature's information matrix, for the Cox-Reid adjustment."""
        diagonal, _, schur = self._information(weights, prior)
        return np.log(diagonal).sum(axis=0) + (np.linalg.slogdet(schur)[1] if self.n_slopes else 0)

    def _pull(self, coefficients: np.ndarray, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
        """The penalty's gradient, and its value."""
        effects, gaps = coefficients[: self.n_groups], coefficients[self.n_groups :] - prior.centre
        on_slopes = (self._precision(prior) @ gaps.T[:, :, None])[:, :, 0].T
        gradient = np.vstack([self._ridge(prior) * effects, on_slopes])
        return gradient, (gradient * np.vstack([effects, gaps])).sum(axis=0) / 2

    def evaluate(
        self, cells: Observations, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The means, and the part of the penalised log-likelihood that depends on them."""
        terms = self.log_means(coefficients)
        means = np.exp(terms)
        terms *= cells.counts
        spread = means * cells.dispersions
        spread += 1
        np.log(spread, out=spread)
        spread *= cells.counts + 1 / cells.dispersions
        terms -= spread
        return means, cells.weigh(terms).sum(axis=0) - self._pull(coefficients, cells.prior)[1]

    def _newton_step(
        self, cells: Observations, coefficients: np.ndarray, means: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The step, and the gain that it promises."""
        damping = means * cells.dispersions
        damping += 1
        np.reciprocal(damping, out=damping)
        scores = cells.counts - means
        scores *= damping
        curvature = cells.counts * cells.dispersions
        curvature += 1
        for factor in (means, damping, damping):
            curvature *= factor
        scores = cells.weigh(scores)
        gradient = np.vstack([self._membership @ scores, self.covariates.T @ scores])
        gradient -= self._pull(coefficients, cells.prior)[0]

        diagonal, scaled, schur = self._information(cells.weigh(curvature), cells.prior)
        on_groups = gradient[: self.n_groups]
        step = on_groups / diagonal
        if self.n_slopes:
            reduced = gradient[self.n_groups :].T - (on_groups.T[:, None] @ scaled)[:, 0]
            slopes = np.linalg.solve(schur, reduced[:, :, None])
            step = np.vstack([step - (scaled @ slopes)[:, :, 0].T, slopes[:, :, 0].T])
        return step, (step * gradient).sum(axis=0) / 2

    def _shortened(self, step: np.ndarray) -> np.ndarray:
        if not self.n_slopes:  # The groups are then independent.
            return np.clip(step, -self.solver.longest_step, self.solver.longest_step)
        return step / np.maximum(np.abs(step).max(axis=0) / self.solver.longest_step, 1)

    def fit(
        self, cells: Observations, start: np.ndarray | None = None, most_steps: int | None = None
    ) -> "Fit":
        """The objective is concave, and a step that lowers it is halved and tried again."""
        coefficients = self.start(cells.counts) if start is None else start.copy()
        means, objective = self.evaluate(cells, coefficients)
        active, lengths = np.arange(len(objective)), np.ones(len(objective))
        converged = np.zeros(len(objective), bool)
        for _ in range(most_steps or self.solver.most_steps):
            step, gain = self._newton_step(cells, coefficients[:, active], means)
            # Rounding in sums of large counts hides smaller gains than this.
            done = gain < self.solver.tolerance + 1e-13 * np.abs(objective[active])
            converged[active[done]] = True
            if done.all():
                break
            if done.mean() > 0.3:
                active, step, means = active[~done], step[:, ~done], means[:, ~done]
                cells = cells.take(~done)
            trial = coefficients[:, active] + self._shortened(step) * lengths[active]
            trial_means, value = self.evaluate(cells, trial)
            better = value >= objective[active]
            coefficients[:, active[better]] = trial[:, better]
            objective[active[better]] = value[better]
            lengths[active] = np.where(
                better, np.minimum(2 * lengths[active], 1), lengths[active] / 2
            )
            trial_means[:, ~better] = means[:, ~better]
            means = trial_means
        return Fit(coefficients, objective, converged)


@dataclass(frozen=True, eq=False)
class Fit:
    coefficients: np.ndarray
    objective: np.ndarray
    converged: np.ndarray

    @classmethod
    def join(cls, parts: list["Fit"]) -> "Fit":
        return cls(*(np.hstack([vars(part)[key] for part in parts]) for key in vars(parts[0])))
