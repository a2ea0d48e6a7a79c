"""Models that predict a phenotype, and their tuning on a validation split."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..runtime.errors import InputError
from ..runtime.parallel import PRODUCT_CELLS, blocks, matmul
from .forest import Forest
from .linear import group_residuals
from .matrix import Dense, Matrix
from .ranks import centred_ranks

FOREST, EXTRA_TREES, RIDGE, LASSO = MODELS = "forest", "extra-trees", "ridge", "lasso"
# The search of Briscoe et al. 2022.
TREES, MIN_SPLITS, MIN_LEAVES = (100, 1000, 1500), (2, 5, 10), (1, 5, 10)
PENALTIES = {RIDGE: np.logspace(2, -2, 9), LASSO: np.logspace(-0.2, -1.6, 8)}


def skill(targets: np.ndarray, predicted: np.ndarray, batches: np.ndarray | None = None) -> float:
    """Pearson's r for a number; for classes, the mean AUC of each one present against the rest.

    Samples are compared only within their `batches`, so that naming the batch earns nothing.
    """
    groups = np.zeros(len(targets), np.intp) if batches is None else batches
    if targets.shape[1] == 1:
        truth, guess = group_residuals(np.hstack([targets, predicted]), groups).T
        flat = np.ptp(truth) == 0 or np.ptp(guess) <= 1e-12 * np.abs(predicted).max()
        return 0.0 if flat else float(np.corrcoef(truth, guess)[0, 1])
    excess, pairs = np.zeros((2, targets.shape[1]))
    for rows in (groups == code for code in np.unique(groups)):
        excess += (centred_ranks(predicted[rows].T.round(12)) * targets[rows].T).sum(axis=1)
        pairs += targets[rows].sum(axis=0) * (1 - targets[rows]).sum(axis=0)
    return float(0.5 + np.mean(excess[pairs > 0] / pairs[pairs > 0]) / 2) if pairs.any() else 0.5


@dataclass(frozen=True, eq=False)
class Task:
    """Positions of the samples to learn from, and a 70:30 split of them for tuning."""

    targets: np.ndarray  # A row for every sample; only those in `training` are read.
    training: np.ndarray
    is_validation: np.ndarray

    def split(self, values: Matrix) -> tuple[Matrix, np.ndarray, Matrix, np.ndarray]:
        """The features and targets to fit on, and then those to validate on."""
        fitted, checked = self.training[~self.is_validation], self.training[self.is_validation]
        if min(len(fitted), len(checked)) < 2:
            raise InputError("There are too few training samples or subjects to tune a model.")
        return (
            values.take(fitted),
            self.targets[fitted],
            values.take(checked),
            self.targets[checked],
        )


def _standardised(training: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Others stay within the training range, or one odd feature would decide their predictions."""
    means, deviations = training.mean(axis=0), training.std(axis=0)
    deviations[deviations <= 1e-12 * np.abs(means)] = np.inf
    others = np.clip(others, training.min(axis=0), training.max(axis=0))
    return (training - means) / deviations, (others - means) / deviations


def _sample_products(training: Matrix, others: Matrix) -> np.ndarray:
    """Of the standardised samples, the training ones first, with the training ones."""
    (size, width), n_others = training.shape, others.shape[0]
    products = np.zeros((size + n_others, size))
    for part in blocks(width, len(products), 2 * PRODUCT_CELLS):
        both = np.vstack(_standardised(training.feature_block(part), others.feature_block(part)))
        products += matmul(both, both[:size].T)
    return products


def _linear_path(
    model: str, penalties: np.ndarray, training: Matrix, targets: np.ndarray, asked: Matrix
) -> list[np.ndarray]:
    """Penalised least squares of the number, or of each class's indicator, at each penalty."""
    means = targets.mean(axis=0)
    centred = targets - means
    if model == RIDGE:  # Penalties are relative to the mean eigenvalue of the samples' Gram matrix.
        gram, products = np.split(_sample_products(training, asked), [len(targets)])
        strengths, basis = np.linalg.eigh(gram)
        kernel, rotated = products @ basis, basis.T @ centred
        ridges = penalties * (strengths.mean() or 1.0)
        return [means + kernel @ (rotated / (strengths + ridge)[:, None]) for ridge in ridges]

    from sklearn.linear_model import lasso_path

    values, others = _standardised(training.dense(), asked.dense())

    def path(column: np.ndarray) -> np.ndarray:
        """Penalties are relative to the smallest that leaves no feature."""
        largest = np.abs(column @ values).max() / len(values) or 1.0
        return lasso_path(values, column, alphas=largest * penalties, tol=1e-3, max_iter=5000)[1]

    slopes = np.stack([path(np.ascontiguousarray(column)) for column in centred.T], axis=2)
    return [means + others @ slopes[:, step] for step in range(len(penalties))]


@dataclass(frozen=True)
class Learner:
    model: str = FOREST
    random_seed: int = 0
    trees: int = 200
    min_split: int = 2
    min_leaf: int = 5
    penalty: float = 1.0

    @property
    def is_linear(self) -> bool:
        return self.model in PENALTIES

    def describe(self) -> str:
        if self.is_linear:
            return f"{self.model}, relative penalty {self.penalty:.3g}"
        return f"{self.model}, {self.trees} trees, split {self.min_split}, leaf {self.min_leaf}"

    def _as_seen(self, values: Matrix, others: Matrix) -> tuple[Matrix, Matrix]:
        """Extra trees cut at random within a range, so they get ranks among the training values."""
        if self.model != EXTRA_TREES:
            return values, others
        training = values.dense()
        pairs = zip(np.sort(training.T), np.vstack([training, others.dense()]).T, strict=True)
        ranks = np.array([np.searchsorted(known, column) for known, column in pairs], np.float32).T
        return Dense(ranks[: len(training)]), Dense(ranks[len(training) :])

    def _forest(self, min_leaf: int) -> Forest:
        return Forest(min_leaf, self.random_seed, self.model == EXTRA_TREES)

    def predict(self, values: Matrix, targets: np.ndarray, others: Matrix) -> np.ndarray:
        """Fit on `values`, and score `others`."""
        if self.is_linear:
            return _linear_path(self.model, np.array([self.penalty]), values, targets, others)[0]
        values, others = self._as_seen(values, others)
        forest = self._forest(self.min_leaf)
        return forest.predict(values, targets, others, self.trees, self.min_split)

    def validate(self, task: Task, values: Matrix) -> float:
        fitted, targets, checked, truth = task.split(values)
        return skill(truth, self.predict(fitted, targets, checked))

    def tuned(self, task: Task, values: Matrix, search: bool) -> "Learner":
        """A linear model's penalty is always tuned; trees only if `search` asks for it."""
        if not (self.is_linear or search):
            return self
        fitted, targets, checked, truth = task.split(values)
        if self.is_linear:
            path = _linear_path(self.model, PENALTIES[self.model], fitted, targets, checked)
            best = np.argmax([skill(truth, predicted) for predicted in path])
            return replace(self, penalty=float(PENALTIES[self.model][best]))

        # One forest per leaf size serves all 27 settings. A smaller forest is its first trees, and
        # a larger minimum split is its trees cut back, which changes nothing up to twice the leaf.
        scores, (fitted, checked) = {}, self._as_seen(fitted, checked)
        for leaf in MIN_LEAVES:
            splits = [split for split in MIN_SPLITS if split == 2 or split > 2 * leaf]
            grid = self._forest(leaf).predict_for_settings(fitted, targets, checked, TREES, splits)
            for (row, trees), (column, split) in product(enumerate(TREES), enumerate(splits)):
                candidate = replace(self, trees=trees, min_split=split, min_leaf=leaf)
                scores[candidate] = skill(truth, grid[row, column])
        return max(scores, key=scores.__getitem__)
