"""Everything that the report on one correction shows."""

from dataclasses import dataclass

import pandas as pd

from ..methods.ordination.a_pcoa import principal_axes
from ..methods.recipe import Recipe
from ..runtime.errors import InputError
from ..study.design import Design
from ..study.table import Table
from .changes import feature_changes
from .design_check import DesignCheck
from .false_signal import check_protection
from .scorecard import Scorer, protection_scores
from .variance import Effects, Yardstick
from .verdict import manufactured_signal

AXES_SHOWN = 4


@dataclass(frozen=True, eq=False)
class Audit:
    check: DesignCheck
    before: pd.Series  # Rows of the scorecard.
    after: pd.Series
    ordinations: dict[str, dict[str, pd.DataFrame]]  # By distance, then before and after.
    changes: pd.DataFrame


def _axes(effects: Effects, distance: str) -> pd.DataFrame:
    gower = effects.gowers[distance]
    axes = principal_axes(gower, AXES_SHOWN)
    shares = (axes**2).sum(axis=0) / gower.trace
    names = [f"Axis {number + 1} ({share:.1%})" for number, share in enumerate(shares)]
    return pd.DataFrame(axes, effects.sample_ids, names)


def audit_correction(table: Table, corrected: Table, design: Design, random_seed: int) -> Audit:
    scorer = Scorer(table, design, random_seed)
    part = scorer.yardstick.part(corrected)
    effects = scorer.yardstick.effects(part)
    before = scorer.baseline() | scorer.false_signal(None, scorer.table)
    after = scorer.measure(part, effects) | scorer.false_signal(None, part)
    ordinations = {
        distance: {
            "Before": _axes(scorer.before, distance),
            "After": _axes(effects, distance),
        }
        for distance in effects.gowers
    }
    changes = feature_changes(table, corrected)
    return Audit(scorer.check, pd.Series(before), pd.Series(after), ordinations, changes)


def audit_protection(
    recipe: Recipe, table: Table, design: Design, random_seed: int
) -> dict[str, str]:
    """Whether protecting the phenotype (or else the first protected column) invents signal."""
    if design.protect is None:
        return {}
    yardstick = Yardstick(table, design, random_seed)
    try:
        checks = check_protection(recipe, yardstick.table, yardstick.design, random_seed)
    except InputError as error:
        return {"warning": f"Protection could not be checked with shuffled labels. {error}"}
    if problem := manufactured_signal(pd.Series(protection_scores(checks))):
        return {"warning": f"{problem} Test it with batch in the model instead."}
    rates = ", ".join(f"{check.protected.rate:.1%} for '{check.column}'" for check in checks)
    return {
        "protection": "With each protected column shuffled within batches, the share of features "
        f"that pass at p < 0.05 is {rates}."
    }
