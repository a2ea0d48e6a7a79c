"""Random forests and extra trees that are grown, asked and dropped one tree at a time.

scikit-learn's own ensembles spend as long setting a small tree up as growing it, while holding the
interpreter's lock, and cannot be asked as if they had been grown with other settings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from ..runtime.parallel import imap

TREES_PER_TASK = 10


def cut_back(tree: Any, leaves: np.ndarray, min_split: int) -> np.ndarray:
    """Where samples would end, had no node of fewer than `min_split` samples been split."""
    small = np.flatnonzero((tree.n_node_samples < min_split) & (tree.children_left >= 0))
    if len(small):
        above = np.arange(tree.node_count)
        above[tree.children_left[small]] = above[tree.children_right[small]] = small
        for _ in range(min_split - 2):
            leaves = above[leaves]
    return leaves


@dataclass(frozen=True)
class Forest:
    """Each split tries the root of the number of features. Classes are split by entropy."""

    min_leaf: int
    random_seed: int
    extra: bool = False  # Random cuts on all samples, in place of the best cuts on a bootstrap.

    def predictions(
        self,
        values: np.ndarray,
        targets: np.ndarray,
        others: np.ndarray,
        sizes: Sequence[int],
        min_splits: Sequence[int] = (2,),
    ) -> np.ndarray:
        """Sizes x minimum splits x others x targets. Sizes ascend, in multiples of ten trees.

        `targets` is one column of numbers, or a one-hot column for each class.
        """
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        numeric = targets.shape[1] == 1
        outcomes = targets[:, 0] if numeric else targets.argmax(axis=1)
        columns = np.zeros(1, int) if numeric else np.unique(outcomes)
        values = np.asfortranarray(values, np.float32)
        others = np.ascontiguousarray(others, np.float32)

        def votes(task: int) -> np.ndarray:
            rng = np.random.RandomState([self.random_seed, task])
            grower = (DecisionTreeRegressor if numeric else DecisionTreeClassifier)(
                criterion="squared_error" if numeric else "entropy",
                splitter="random" if self.extra else "best",
                max_features="sqrt",
                min_samples_leaf=self.min_leaf,
                random_state=rng,
            )
            total = np.zeros((len(min_splits), len(others), targets.shape[1]))
            for _ in range(TREES_PER_TASK):
                drawn = np.bincount(rng.randint(len(values), size=len(values)), None, len(values))
                weights = None if self.extra else drawn.astype(float)
                tree = grower.fit(values, outcomes, weights, check_input=False).tree_
                leaves, outputs = tree.apply(others), tree.value[:, 0]
                outputs = outputs if numeric else outputs / outputs.sum(axis=1, keepdims=True)
                for by_split, min_split in zip(total, min_splits, strict=True):
                    by_split[:, columns] += outputs[cut_back(tree, leaves, min_split)]
            return total

        running = accumulate(imap(votes, range(sizes[-1] // TREES_PER_TASK)))
        grown = zip(range(TREES_PER_TASK, sizes[-1] + 1, TREES_PER_TASK), running, strict=True)
        return np.array([total / size for size, total in grown if size in sizes])
