"""scikit-learn's forests, and a search of their settings that grows each tree only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import scipy.sparse

from ..runtime.parallel import current_threads, imap
from .matrix import Matrix

TREES_PER_TASK = 10
# Samples x features tried at a split. A smaller tree takes longer to set up than to grow, and
# scikit-learn sets it up under the interpreter's lock, so more threads only get in the way.
LEAST_WORK_FOR_THREADS = 4000


def worth_threads(values: Matrix) -> bool:
    return values.shape[0] * values.shape[1] ** 0.5 >= LEAST_WORK_FOR_THREADS


@dataclass(frozen=True)
class Forest:
    """Each split tries the root of the number of features. Classes are split by entropy.

    Targets are one column of numbers, or a one-hot column for each class.
    """

    min_leaf: int
    random_seed: int
    extra: bool = False  # Random cuts on all samples, in place of the best cuts on a bootstrap.

    def _settings(self, targets: np.ndarray) -> dict[str, Any]:
        criterion = "squared_error" if targets.shape[1] == 1 else "entropy"
        return {"criterion": criterion, "max_features": "sqrt", "min_samples_leaf": self.min_leaf}

    def predict(
        self, values: Matrix, targets: np.ndarray, others: Matrix, trees: int, min_split: int = 2
    ) -> np.ndarray:
        """Others x targets."""
        from sklearn import ensemble

        numeric = targets.shape[1] == 1
        kinds = {
            (False, False): ensemble.RandomForestClassifier,
            (False, True): ensemble.RandomForestRegressor,
            (True, False): ensemble.ExtraTreesClassifier,
            (True, True): ensemble.ExtraTreesRegressor,
        }
        model = kinds[self.extra, numeric](
            trees,
            min_samples_split=min_split,
            random_state=self.random_seed,
            n_jobs=current_threads() if worth_threads(values) else 1,
            **self._settings(targets),
        )
        outcomes, columns = _outcomes(targets)
        model.fit(values.for_trees(), outcomes)
        model.set_params(n_jobs=1)  # Several threads would add the votes in any order.
        predict = model.predict if numeric else model.predict_proba
        predicted = np.zeros((others.shape[0], targets.shape[1]))
        predicted[:, columns] = predict(others.for_trees()).reshape(len(predicted), -1)
        return predicted

    def predict_for_settings(
        self,
        values: Matrix,
        targets: np.ndarray,
        others: Matrix,
        sizes: Sequence[int],
        min_splits: Sequence[int],
    ) -> np.ndarray:
        """Sizes x minimum splits x others x targets. Sizes ascend, in multiples of ten trees.

        A smaller forest is the first trees of a larger, and a larger minimum split is the same
        trees cut back. scikit-learn's ensembles would grow every one of them again.
        """
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        numeric, size = targets.shape[1] == 1, len(targets)
        outcomes, columns = _outcomes(targets)
        fitted, asked = values.for_trees(), others.for_trees()
        asked = asked.tocsr() if scipy.sparse.issparse(asked) else np.ascontiguousarray(asked)

        def votes(task: int) -> np.ndarray:
            rng = np.random.RandomState([self.random_seed, task])
            grower = (DecisionTreeRegressor if numeric else DecisionTreeClassifier)(
                splitter="random" if self.extra else "best",
                random_state=rng,
                **self._settings(targets),
            )
            total = np.zeros((len(min_splits), others.shape[0], targets.shape[1]))
            for _ in range(TREES_PER_TASK):
                drawn = np.bincount(rng.randint(size, size=size), None, size)
                weights = None if self.extra else drawn.astype(float)
                tree = grower.fit(fitted, outcomes, weights, check_input=False).tree_
                leaves, outputs = grower.apply(asked, check_input=False), tree.value[:, 0]
                outputs = outputs if numeric else outputs / outputs.sum(axis=1, keepdims=True)
                for by_split, min_split in zip(total, min_splits, strict=True):
                    by_split[:, columns] += outputs[cut_back(tree, leaves, min_split)]
            return total

        running = accumulate(imap(votes, range(sizes[-1] // TREES_PER_TASK)))
        grown = zip(range(TREES_PER_TASK, sizes[-1] + 1, TREES_PER_TASK), running, strict=True)
        return np.array([total / trees for trees, total in grown if trees in sizes])


def _outcomes(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What scikit-learn learns, and the columns of the targets that it then predicts."""
    if targets.shape[1] == 1:
        return targets[:, 0], np.zeros(1, int)
    classes = targets.argmax(axis=1)
    return classes, np.unique(classes)


def cut_back(tree: Any, leaves: np.ndarray, min_split: int) -> np.ndarray:
    """Where samples would end, had no node of fewer than `min_split` samples been split."""
    small = np.flatnonzero((tree.n_node_samples < min_split) & (tree.children_left >= 0))
    if len(small):
        above = np.arange(tree.node_count)
        above[tree.children_left[small]] = above[tree.children_right[small]] = small
        for _ in range(min_split - 2):
            leaves = above[leaves]
    return leaves
