"""A table, divided into the samples that take part and those that pass through."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from ..numerics.matrix import Dense, Matrix
from ..numerics.sparse import Sparse
from .checks import require_no_empty_samples
from .design import Design
from .study import Study
from .table import ABUNDANCES, Table


@dataclass(frozen=True, eq=False)
class Split:
    study: Study
    table: Table  # The samples that take part.
    others: Table

    @classmethod
    def of(cls, whole: Table, study: Study) -> "Split":
        rest = np.setdiff1d(np.arange(whole.shape[0]), study.rows)
        table = whole.take(study.rows) if len(rest) else whole
        return cls(study, require_no_empty_samples(table), whole.take(rest))

    @property
    def design(self) -> Design:
        return self.study.design

    def rejoined(self, corrected: Table) -> Table:
        """The corrected samples and the others as they were, in the input's order."""
        others, ids = self.others, self.study.samples.ids
        if not others.shape[0] or corrected.scale is not others.scale:
            return corrected
        order = corrected.sample_ids.append(others.sample_ids).get_indexer(ids)
        if corrected.scale in ABUNDANCES:
            parts = [corrected.detections.stored, others.detections.stored]
            values: Matrix = Sparse(scipy.sparse.vstack(parts, "csr")[order])
        else:
            values = Dense(np.vstack([corrected.values.dense(), others.values.dense()])[order])
        depths = corrected.source_depths
        if depths is not None and others.source_depths is not None:
            depths = np.append(depths, others.source_depths)[order]
        return replace(corrected, values=values, sample_ids=ids, source_depths=depths)
