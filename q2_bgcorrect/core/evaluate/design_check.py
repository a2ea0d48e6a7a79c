"""Whether there is a batch effect, and whether it can be told apart from the biology."""

from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd

from ..runtime.findings import Finding, Severity, note, warning
from ..study.columns import is_labels
from ..study.confounding import Confounding, inseparable
from ..study.design import Design
from ..study.encoding import codes
from ..study.overlap import (
    detections_by_batch,
    disjoint_batches,
    feature_overlap,
    unshared_features,
)
from ..study.scan import determined_columns
from ..study.study import Study
from ..study.table import Table
from .factors import FactorEffect
from .permutation import SIGNIFICANT
from .variance import Effects

UNEVEN_DEPTH = 3
FEWEST_TO_RULE_OUT = 20  # Independent samples. With fewer, no sign of an effect means little.
# An effect is worth correcting from this R-squared beyond chance, or from half the phenotype's.
WORTH_CORRECTING = 0.01
EASILY_NAMED = 0.5  # The share of the way from chance to certainty, of a forest's accuracy.


class Advice(Enum):
    """Each value is the kind of a finding."""

    DISJOINT = "advice-disjoint"
    CONFOUNDED = "advice-confounded"
    PROTECTED = "advice-protected"
    UNSHARED = "advice-unshared"
    NO_EFFECT = "advice-no-effect"
    NEGLIGIBLE = "advice-negligible"
    TOO_FEW = "advice-too-few"
    MODEL = "advice-model"
    CORRECT = "advice-correct"

    @property
    def finding(self) -> Finding:
        calm = self in (Advice.CORRECT, Advice.NO_EFFECT, Advice.NEGLIGIBLE)
        return (note if calm else warning)(self.value)


class Standing(Enum):
    """Of one technical factor."""

    WORTH_CORRECTING = "worth correcting"
    NEGLIGIBLE = "detectable, but negligible"
    AS_ITS_PARTS = "within the variation of a factor nested in it"
    UNDETECTED = "not detectable"
    UNTESTED = "too few independent samples to test"


@dataclass(frozen=True, eq=False)
class DesignCheck:
    batch: pd.Series
    phenotype: pd.Series | None
    effects: Effects
    standings: dict[str, Standing]  # By factor.
    confounding: Confounding | None  # Of the phenotype with the batch.
    unbalanced: list[str]  # The factors whose levels differ much in their phenotypes.
    per_sample: pd.DataFrame  # Richness and, where known, depth.
    per_batch: pd.DataFrame
    overlap: pd.DataFrame
    disjoint: Finding | None
    inseparable: Finding | None
    unshared: Finding | None
    determined: list[Finding]
    reading: list[Finding]  # How the metadata was read, and which samples were set aside.

    @property
    def uneven_depth(self) -> Finding | None:
        depths = self.per_batch.get("median depth")
        if depths is None or depths.max() <= UNEVEN_DEPTH * depths.min():
            return None
        ends = {"deepest": depths.idxmax(), "shallowest": depths.idxmin()}
        return note("uneven-depth", ratio=depths.max() / depths.min(), **ends)

    @property
    def findings(self) -> list[Finding]:
        """Everything that any report on this study must say."""
        found = [self.disjoint, self.inseparable, self.unshared, *self.determined, *self.reading]
        return [finding for finding in found if finding]

    @property
    def advice(self) -> Advice:
        standings = set(self.standings.values())
        if self.disjoint:
            return Advice.DISJOINT
        if self.inseparable:
            own = (
                self.phenotype is not None
                and self.inseparable.figures["column"] == self.phenotype.name
            )
            return Advice.CONFOUNDED if own else Advice.PROTECTED
        if self.unshared and self.unshared.severity is Severity.WARNING:
            return Advice.UNSHARED
        if standings & {Standing.WORTH_CORRECTING, Standing.NEGLIGIBLE} and self.unbalanced:
            return Advice.MODEL
        if Standing.WORTH_CORRECTING in standings:
            return Advice.CORRECT
        if Standing.UNTESTED in standings:
            return Advice.TOO_FEW
        return Advice.NEGLIGIBLE if Standing.NEGLIGIBLE in standings else Advice.NO_EFFECT


def _standings(effects: Effects) -> dict[str, Standing]:
    biology = [t.excess for t in effects.phenotype.values() if t.p_value < SIGNIFICANT]
    least = min(WORTH_CORRECTING, max(biology, default=1) / 2)

    def standing(factor: FactorEffect) -> Standing:
        if factor.detected or factor.outgrows_its_parts:
            return Standing.WORTH_CORRECTING if factor.excess >= least else Standing.NEGLIGIBLE
        if any(other.detected for other in effects.factors if other.name in factor.holds):
            return Standing.AS_ITS_PARTS
        enough = factor.tested and factor.n_units >= FEWEST_TO_RULE_OUT
        return Standing.UNDETECTED if enough else Standing.UNTESTED

    standings, forest = {f.name: standing(f) for f in effects.factors}, effects.accuracy
    # A forest sees what sums of squares miss, but may name the batch by another factor.
    explained = any(factor.detected for factor in effects.factors[1:])
    if forest.above_chance and effects.batch.tested and (effects.batch.detected or not explained):
        if forest.value - forest.chance >= EASILY_NAMED * (1 - forest.chance):
            standings[effects.batch.name] = Standing.WORTH_CORRECTING
        elif not effects.batch.detected:
            standings[effects.batch.name] = Standing.NEGLIGIBLE
    return standings


def _confoundings(design: Design) -> dict[str, Confounding]:
    if design.phenotype is None:
        return {}
    return {
        factor.name: Confounding.of(design.filled(factor), design.phenotype, design.subjects)
        for factor in filter(is_labels, design.technical)
    }


def check_design(table: Table, study: Study, effects: Effects) -> DesignCheck:
    design, batch = study.design, study.design.need("batch")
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
    confoundings, disjoint = _confoundings(design), disjoint_batches(overlap, batch)
    return DesignCheck(
        batch=batch,
        phenotype=design.phenotype,
        effects=effects,
        standings=_standings(effects),
        confounding=confoundings.get(batch.name),
        unbalanced=[name for name, found in confoundings.items() if found.unbalanced],
        per_sample=per_sample,
        per_batch=per_batch,
        overlap=pd.DataFrame(overlap, levels, levels),
        disjoint=disjoint,
        inseparable=inseparable(design),
        unshared=None if disjoint else unshared_features(table, design, detections),
        determined=determined_columns(study),
        reading=study.findings(),
    )
