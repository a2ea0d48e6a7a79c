"""Whether there is a batch effect, and whether it can be told apart from the phenotype."""

from dataclasses import dataclass
from enum import Enum
from itertools import pairwise

import numpy as np
import pandas as pd

from ..numerics.linear import group_residuals
from ..study.checks import detections_by_batch, disjoint_batches, feature_overlap
from ..study.columns import is_labels, prune
from ..study.design import Design
from ..study.encoding import centred_basis, codes
from ..study.table import Table
from .variance import Effects

INSEPARABLE = 0.05  # A contrast with less than this share of its variance within batches is lost.
FEWEST_TO_RULE_OUT = 20  # Samples. With fewer, no sign of a batch effect means little.
UNBALANCED = 0.3  # Of Cramér's V, beyond chance.


class Advice(Enum):
    DISJOINT = "do not correct: the batches share almost no features"
    CONFOUNDED = "do not correct: batch and phenotype cannot be told apart"
    NO_EFFECT = "do not correct: there is no detectable batch effect"
    TOO_FEW = "put batch in the model: there are too few samples to test it"
    MODEL = "put batch in the model"
    CORRECT = "correct"


@dataclass(frozen=True, eq=False)
class Confounding:
    counts: pd.DataFrame  # Batches x phenotype; a number is cut at its quartiles.
    cramers_v: float  # For a number, the correlation ratio.
    unbalanced: bool
    informative_samples: int  # In batches within which the phenotype varies.
    effective_samples: float  # A balanced study of this size would be as precise.
    worst_share: float  # The least share of any contrast's variance that lies within batches.

    @classmethod
    def of(cls, batch: pd.Series, phenotype: pd.Series) -> "Confounding":
        known = phenotype.notna()
        batch, phenotype = prune(batch[known]), prune(phenotype[known])
        within = group_residuals(centred_basis(phenotype.to_frame()), codes(batch))
        shares = np.clip(np.linalg.eigvalsh(within.T @ within), 0, 1)
        degrees = batch.nunique() - 1, len(shares)
        squared = (1 - shares).sum() / max(min(degrees), 1)
        varies = phenotype.groupby(batch, observed=True).transform("nunique") > 1
        levels = phenotype if is_labels(phenotype) else _quarters(phenotype)
        return cls(
            pd.crosstab(batch, levels),
            float(np.sqrt(squared)),
            squared - max(degrees) / (len(batch) - 1) > UNBALANCED**2,
            int(varies.sum()),
            float(len(batch) * shares.mean()),
            float(shares.min()),
        )


def _quarters(numbers: pd.Series) -> pd.Series:
    edges = np.unique(numbers.quantile([0, 0.25, 0.5, 0.75, 1]))
    names = [f"{low:.6g} to {high:.6g}" for low, high in pairwise(edges)]
    return pd.cut(numbers, edges, labels=names, include_lowest=True, ordered=False)


@dataclass(frozen=True, eq=False)
class DesignCheck:
    batch: pd.Series
    phenotype: pd.Series | None
    effects: Effects
    confounding: Confounding | None
    per_sample: pd.DataFrame  # Richness and, where known, depth.
    per_batch: pd.DataFrame
    overlap: pd.DataFrame
    disjoint: str | None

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
    per_sample = pd.DataFrame({"richness": np.count_nonzero(table.values, axis=1)}, batch.index)
    if table.depths is not None:
        per_sample["depth"] = table.depths
    per_batch = pd.DataFrame({"samples": np.bincount(codes(batch))}, levels.rename("batch"))
    for name, column in per_sample.items():
        per_batch[f"median {name}"] = column.groupby(codes(batch)).median().to_numpy()
    seen = detections > 0
    per_batch["features"] = seen.sum(axis=1)
    per_batch["features in no other batch"] = (seen & (seen.sum(axis=0) == 1)).sum(axis=1)
    per_batch["features in every batch"] = seen.all(axis=0).sum()
    return DesignCheck(
        batch,
        phenotype,
        effects,
        None if phenotype is None else Confounding.of(batch, phenotype),
        per_sample,
        per_batch,
        pd.DataFrame(feature_overlap(detections), levels, levels),
        disjoint_batches(table, batch),
    )
