"""Some cells of a table, so that one rule serves whole rows and detections alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


class Cells(ABC):
    """Some cells of a matrix. Each method gives an array that lines up with `values`."""

    rows: slice
    values: np.ndarray

    @abstractmethod
    def pick(self, by_group: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each cell's entry in groups x features, given every sample's group."""

    @abstractmethod
    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """These cells of `left @ right`, which is samples x features."""


Rule = Callable[[Cells], np.ndarray]  # Gives each cell its new value.


@dataclass(frozen=True, eq=False)
class WholeRows(Cells):
    rows: slice
    values: np.ndarray

    def pick(self, by_group: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return by_group[groups[self.rows]]

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left[self.rows] @ right


@dataclass(frozen=True, eq=False)
class Entries(Cells):
    """The stored cells of some consecutive samples, in order."""

    rows: slice
    span: slice  # Their place among all of the stored cells.
    lengths: np.ndarray  # How many each sample has.
    features: np.ndarray
    values: np.ndarray

    def spread(self, by_sample: np.ndarray) -> np.ndarray:
        """Each cell's entry, from an array with one for each sample of the whole matrix."""
        return np.repeat(by_sample[self.rows], self.lengths, axis=0)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Combine each sample's values. A sample with no cell gets 0."""
        filled, result = self.lengths > 0, np.zeros(len(self.lengths))
        result[filled] = operation.reduceat(values, (self.lengths.cumsum() - self.lengths)[filled])
        return result

    def pick(self, by_group: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return by_group[self.spread(groups), self.features]

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        total = np.zeros(len(self.features))
        for by_sample, by_feature in zip(left.T, right, strict=True):
            total += self.spread(by_sample) * by_feature[self.features]
        return total
