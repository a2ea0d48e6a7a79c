"""Whether there is a batch effect, and whether it can be told apart from the phenotype."""

from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd

from ..runtime.findings import Finding, note, warning
from ..study.checks import detections_by_batch, disjoint_batches, feature_overlap
from ..study.confounding import Confounding
from ..study.design import Design
from ..study.encoding import codes
from ..study.table import Table
from .variance import Effects

INSEPARABLE = 0.05  # A contrast with less than this share of its variance within batches is lost.
UNEVEN_DEPTH = 3
FEWEST_TO_RULE_OUT = 20  # Samples. With fewer, no sign of a batch effect means little.


class Advice(Enum):
    """Each value is the kind of a finding."""

    DISJOINT = "advice-disjoint"
    CONFOUNDED = "advice-confounded"
    NO_EFFECT = "advice-no-effect"
    TOO_FEW = "advice-too-few"
    MODEL = "advice-model"
    CORRECT = "advice-correct"

    @property
    def finding(self) -> Finding:
        return (note if self in (Advice.CORRECT, Advice.NO_EFFECT) else warning)(self.value)


@dataclass(frozen=True, eq=False)
class DesignCheck:
    batch: pd.Series
    phenotype: pd.Series | None
    effects: Effects
    confounding: Confounding | None
    per_sample: pd.DataFrame  # Richness and, where known, depth.
    per_batch: pd.DataFrame
    overlap: pd.DataFrame
    disjoint: Finding | None

    @property
    def uneven_depth(self) -> Finding | None:
        depths = self.per_batch.get("median depth")
        if depths is None or depths.max() <= UNEVEN_DEPTH * depths.min():
            return None
        ends = {"deepest": depths.idxmax(), "shallowest": depths.idxmin()}
        return note("uneven-depth", ratio=depths.max() / depths.min(), **ends)

    @property
    def advice(self) -> Advice:
        if self.disjoint:
            return Advice.DISJOINT
        if self.confounding and self.confounding.worst_share < INSEPARABLE:
            return Advice.CONFOUNDED
        if not self.effects.batch_is_detectable:
            enough = self.effects.accuracy.n_samples >= FEWEST_TO_RULE_OUT
            return Advice.NO_EFFECT if enough else Advice.TOO_FEW
        return Advice.MODEL if self.confounding and self.confounding.unbalanced else Advice.CORRECT


def check_design(table: Table, design: Design, effects: Effects) -> DesignCheck:
    batch, phenotype = design.need("batch"), design.phenotype
    levels, detections = batch.cat.categories, detections_by_batch(table, batch)
    per_sample = pd.DataFrame({"richness": table.detections.lengths}, batch.index)
    if table.depths is not None:
        per_sample["depth"] = table.depths
    per_batch = pd.DataFrame({"samples": np.bincount(codes(batch))}, levels.rename("batch"))
    for name, column in per_sample.items():
        per_batch[f"median {name}"] = column.groupby(codes(batch)).median().to_numpy()
    spread, overlap = detections.detected(), feature_overlap(detections)
    per_batch["features"] = detections.lengths
    per_batch["features in no other batch"] = detections.take_features(
        np.flatnonzero(spread == 1)
    ).lengths
    per_batch["features in every batch"] = (spread == len(levels)).sum()
    return DesignCheck(
        batch,
        phenotype,
        effects,
        None if phenotype is None else Confounding.of(batch, phenotype),
        per_sample,
        per_batch,
        pd.DataFrame(overlap, levels, levels),
        disjoint_batches(overlap, batch),
    )
