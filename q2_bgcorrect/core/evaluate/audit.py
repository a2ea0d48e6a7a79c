"""Everything that the report on one correction shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ..methods.ordination.a_pcoa import principal_axes
from ..methods.recipe import UNCORRECTED, Recipe
from ..numerics.distances import jaccard
from ..numerics.gower import Gower
from ..runtime.errors import InputError
from ..runtime.findings import Finding, note, warning
from ..runtime.progress import announce
from ..study.design import Design
from ..study.split import Split
from ..study.study import STANDARD
from ..study.table import Table
from .agreement import RepeatedControls
from .changes import feature_changes
from .design_check import DesignCheck
from .factors import FactorEffect
from .false_signal import check_protection
from .harm import HarmTrial
from .moves import move_scores, sample_moves
from .permutation import Statistic
from .scorecard import Row, Scorer, protection_scores
from .variance import Effects, measured_rows
from .verdict import Verdict, harms, manufactured_signal

AXES_SHOWN = 4


@dataclass(frozen=True, eq=False)
class Audit:
    check: DesignCheck
    before: Verdict
    after: Verdict
    ordinations: dict[str, dict[str, pd.DataFrame]]  # By distance, then before and after.
    changes: pd.DataFrame
    moves: pd.DataFrame  # See `sample_moves`.
    presence: Statistic  # The batch's R-squared on Jaccard distances, after the correction.
    factors_after: list[FactorEffect]
    agreement: pd.DataFrame  # See `RepeatedControls.frame`.
    unshared_after: dict[str, float]  # The shares now held by the features that the check names.


def _axes(effects: Effects, distance: str) -> pd.DataFrame:
    gower = effects.gowers[distance]
    axes = principal_axes(gower, AXES_SHOWN)
    shares = (axes**2).sum(axis=0) / gower.trace
    names = [f"Axis {number + 1} ({share:.1%})" for number, share in enumerate(shares)]
    return pd.DataFrame(axes, effects.sample_ids, names)


def _presence(scorer: Scorer, part: Table) -> Statistic:
    if not (distances := jaccard(part.detections)).any():  # Every sample has every feature.
        return Statistic(0.0, 0.0)
    return scorer.yardstick.factors[0].term.measure(Gower.of(distances), None)


def _unshared_after(check: DesignCheck, corrected: Table) -> dict[str, float]:
    if check.unshared is None:
        return {}
    names = list(check.unshared.figures["largest"])
    batch = corrected.take((check.batch == check.unshared.figures["batch"]).to_numpy())
    shares = batch.detections.closed().means()[corrected.feature_ids.get_indexer(names)]
    return dict(zip(names, shares, strict=True))


def audit_correction(
    original: Split,
    result: Split,
    random_seed: int,
    protected: bool = False,
    trial: Sequence[Row] = ({}, {}),
) -> Audit:
    """A `protected` correction would change with shuffled labels, so those are not tried here.

    `trial` has the scores from `audit_harm`, without the correction and with it.
    """
    announce("Measuring the batch effect before the correction")
    scorer, corrected = Scorer(original, random_seed), result.table

    def false_signal(part: Table) -> Row:
        return {} if protected else scorer.false_signal(None, part)

    before = scorer.baseline() | false_signal(scorer.table) | trial[0]
    announce("Measuring it after the correction")
    part = scorer.yardstick.part(corrected)
    after = scorer.measure(part, effects := scorer.yardstick.effects(part)) | false_signal(part)
    announce("Finding what changed in each sample and feature")
    moves = sample_moves(original.table, corrected, original.design.need("batch"))
    after |= move_scores(moves) | trial[1]
    ordinations = {
        distance: {"Before": _axes(scorer.before, distance), "After": _axes(effects, distance)}
        for distance in effects.gowers
    }
    first, second = (Verdict.of(pd.Series(before), pd.Series(row)) for row in (before, after))
    return Audit(
        scorer.check,
        first,
        second,
        ordinations,
        feature_changes(original.table, corrected),
        moves,
        _presence(scorer, part),
        effects.factors,
        RepeatedControls(original).frame(result),
        _unshared_after(scorer.check, corrected),
    )


def audit_harm(recipe: Recipe, table: Table, design: Design, random_seed: int) -> list[Finding]:
    """The recipe's scores in the harm trial, and whatever they show."""
    announce("Trying the recipe on a copy of the study whose truth is known")
    trial = HarmTrial(table, design, random_seed)
    before, after = map(trial.scores, (Recipe.named(UNCORRECTED), recipe))
    found = dict(harms(pd.Series(before), pd.Series(after)))
    return [note("harm-trial", before=before, after=after), *found.values()]


def audit_protection(
    recipe: Recipe, table: Table, design: Design, random_seed: int
) -> list[Finding]:
    """Whether protecting any of the protected columns invents signal."""
    if design.protect is None:
        return []
    announce("Correcting again with shuffled labels")
    rows = measured_rows(design.need("batch"), random_seed)
    part = table.take(rows).take_features(table.values.detected() > 0)
    found = [note("protected", columns=list(design.protect))]
    try:
        checks = check_protection(recipe, part, design.take(rows), random_seed)
    except InputError as error:
        return [*found, warning("protection-unchecked", reason=str(error))]
    rates = {check.column: check.protected.rate for check in checks}
    problem = manufactured_signal(pd.Series(protection_scores(checks)))
    return [*found, problem or note("protection-checked", rates=rates)]


def audit_standards(recipe: Recipe, split: Split) -> list[Finding]:
    """The standards took no part in the fit, so they test it."""
    if STANDARD not in set(split.study.aside):
        return []
    found = RepeatedControls(split).if_corrected(recipe)
    return [note("standards-if-corrected", distances=found)] if found else []
