"""What a job on a table will need, known before any of the table's values is read."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..numerics.pca import LARGEST_GRAM
from ..numerics.sparse import DENSE_FOR_PRODUCTS
from ..runtime import resources
from ..runtime.commands import keep_common_features
from ..runtime.errors import InputError
from ..runtime.parallel import current_threads
from ..runtime.resources import shortfall
from .design import Design
from .table import ABUNDANCES, Scale

BYTES_PER_DETECTION = 12
BYTES_PER_ID = 250  # With its copies in indexes, files and reports.
BYTES_PER_THREAD = 100e6  # Its blocks of work, its stack and its heap.
SPARE = 0.85  # Advice aims at this share of the free memory, which varies from run to run.
FEWEST_KEPT = 10


@dataclass(frozen=True, eq=False)
class Size:
    """A table's shape. Needs are in bytes."""

    samples: int
    detected: np.ndarray  # For each feature, how many samples have it; descending.
    scale: Scale
    batches: int = 1
    largest_batch: float = 1.0  # As a share of the samples.
    replicate_groups: int = 1

    def under(self, design: Design) -> "Size":
        size = self
        if design.batch is not None:
            shares = design.batch.value_counts(normalize=True)
            size = replace(size, batches=len(shares), largest_batch=shares.max())
        if design.replicates is not None:
            size = replace(size, replicate_groups=design.replicates.nunique())
        return size

    def subsample(self, most: int) -> "Size":
        share = min(most / max(self.samples, 1), 1)
        return replace(self, samples=min(self.samples, most), detected=self.detected * share)

    @property
    def features(self) -> int:
        return len(self.detected)

    @property
    def detections(self) -> float:
        return float(self.detected.sum())

    @property
    def dense(self) -> float:
        return 8.0 * self.samples * self.features

    @property
    def sparse(self) -> float:
        return BYTES_PER_DETECTION * self.detections

    @property
    def held(self) -> float:
        """The table itself, once it is read."""
        values = self.sparse if self.scale in ABUNDANCES else self.dense
        return values + BYTES_PER_ID * (self.samples + self.features)

    @property
    def batches_at_once(self) -> float:
        """The detections of the batches on which the threads may be working."""
        return self.detections * min(self.largest_batch * current_threads(), 1)

    def dense_common(self, prevalence: float) -> float:
        """The features that at least this share of the samples have, held densely."""
        return 8.0 * self.samples * np.count_nonzero(self.detected >= prevalence * self.samples)

    def per_feature(self, numbers: float) -> float:
        return 8.0 * numbers * self.features

    def in_batches(self, most: int = 1) -> float:
        """An upper bound on the detections, if each batch counts at most `most` of a feature's."""
        return float(np.minimum(self.detected, most * self.batches).sum())


Need = Callable[[Size], float]  # A job's peak, beyond the table itself.


def require_room(size: Size, need: Need, job: str) -> None:
    """Refuse a job that cannot fit as a whole, and say how much smaller a table would."""

    def whole(size: Size) -> float:
        return size.held + need(size) + BYTES_PER_THREAD * (1 + current_threads())

    if (needed := whole(size)) <= (available := resources.available_memory()):
        return

    def most(limit: int, shrunk: Callable[[int], Size]) -> int:
        return bisect_left(
            range(1, limit), True, key=lambda n: whole(shrunk(n)) > SPARE * available
        )

    fitting = most(size.features, lambda count: replace(size, detected=size.detected[:count]))
    least = int(size.detected[fitting]) + 1 if size.features else 1
    kept = np.count_nonzero(size.detected >= least) if size.scale in ABUNDANCES else fitting
    command = keep_common_features(least)
    if kept < FEWEST_KEPT:
        samples = most(size.samples, size.subsample)
        way_out = f"It would fit with about {samples:,} samples."
        if samples < FEWEST_KEPT:
            way_out = "Even a small table needs more, so close other programs, or raise the limit."
    elif size.scale is Scale.COUNTS:
        way_out = (
            f"It would fit with the {kept:,} features that {command} keeps. That also drops any "
            "sample that has none of them."
        )
    elif size.scale is Scale.PROPORTIONS:
        way_out = (
            f"It would fit with the {kept:,} features that {command} keeps. That command takes "
            "only counts, so run it on those that these proportions came from."
        )
    else:
        way_out = (
            f"It would fit with {kept:,} features. Filter the counts before you transform them, "
            "or give the counts to `correct`, which holds only their detections."
        )
    what = f"{job} on {size.samples:,} samples x {size.features:,} features"
    raise InputError(f"{shortfall(what, needed, available)} {way_out}")


def components_memory(size: Size) -> float:
    """What `principal_components` needs, on the log scale of a table of this size."""
    vectors = 800 * (size.samples + size.features)
    if size.scale not in ABUNDANCES or size.samples > LARGEST_GRAM:
        return vectors
    return vectors + size.sparse + size.dense_common(DENSE_FOR_PRODUCTS)
