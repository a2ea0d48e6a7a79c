"""Stored summaries and scores, as the reports take them.

Those of format version 1 have their findings only in words, and gain the data here.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from qiime2.plugin import Plugin

from ..core.evaluate.design_check import Advice
from ..core.evaluate.verdict import Comparison, judge
from ..core.runtime.errors import InputError
from ..core.runtime.findings import Finding, Severity
from .frames import QuotedRowsFormat, rows_to_frame

SUMMARY_COLUMNS = ["item", "value", "kind", "severity", "figures"]
# A report reads the study for itself, and so does not repeat what a summary says of it.
OF_THE_STUDY = (
    "column-read",
    "samples-declared",
    "odd-samples",
    "columns-determined",
    "unshared-features",
)
DRAWN = ("standards-if-corrected", "harm-trial", "bias-factors")  # Shown as a table or chart.
OF_THE_ACCOUNT = (
    "bias-removed",
    "no-clear-bias",
    "kinds-found",
    "make-up-allowed",
    "bridges-used",
    "no-bridges",
)
VERSION_1_ADVICE = {
    "do not correct: the batches share almost no features": Advice.DISJOINT,
    "do not correct: batch and phenotype cannot be told apart": Advice.CONFOUNDED,
    "do not correct: there is no detectable batch effect": Advice.NO_EFFECT,
    "put batch in the model: there are too few samples to test it": Advice.TOO_FEW,
    "put batch in the model": Advice.MODEL,
    "correct": Advice.CORRECT,
}


@dataclass(frozen=True)
class Summary:
    """A `FitSummary`."""

    warnings: list[str] = field(default_factory=list)
    remarks: list[tuple[str, str]] = field(default_factory=list)  # The other items and values.
    protected: bool = False  # Whether the correction was given protected columns.
    figures: dict[str, Any] = field(default_factory=dict)  # Of the findings that are `DRAWN`.
    account: list[str] = field(default_factory=list)  # What the correction did, in words.


def _summary(file: QuotedRowsFormat) -> Summary:
    rows = rows_to_frame(file)
    if list(rows.columns) == SUMMARY_COLUMNS[:2]:
        rows = rows.assign(kind=rows["item"], severity=rows["item"], figures="")
    elif list(rows.columns) != SUMMARY_COLUMNS:
        raise InputError("`summary` must come from the action that corrected the table.")
    drawn, told = rows["kind"].isin(DRAWN), rows["kind"].isin(OF_THE_ACCOUNT)
    figures = dict(zip(rows["kind"][drawn], map(json.loads, rows["figures"][drawn]), strict=True))
    account, rows = (
        list(rows["value"][told]),
        rows[~drawn & ~told & ~rows["kind"].isin(OF_THE_STUDY)],
    )
    warned = rows["severity"] == Severity.WARNING.value
    remarks = list(zip(rows["item"][~warned], rows["value"][~warned], strict=True))
    protected = "protected" in set(rows["kind"])
    return Summary(list(rows["value"][warned]), remarks, protected, figures, account)


def _from_version_1(scores: pd.DataFrame) -> pd.DataFrame:
    """Those had one chance for both distances, and a margin that went by the number of samples."""
    chances = {f"{name}_aitchison": scores[name] for name in scores if name.endswith("_r2_chance")}
    return scores.assign(
        **chances,
        advice_kind=VERSION_1_ADVICE[scores["advice"][0]].value,
        batch_accuracy_margin=(scores["samples_measured"] ** -0.5).clip(lower=0.05),
        findings="[]",
    )


def _comparison(file: QuotedRowsFormat) -> Comparison:
    scores = rows_to_frame(file)
    if "recommended" not in scores:
        raise InputError("`scores` must come from compare.")
    if "advice_kind" not in scores:
        scores = _from_version_1(scores)
    findings = [
        Finding(kind, Severity(severity), figures)
        for kind, severity, figures in json.loads(scores.pop("findings")[0])
    ]
    return judge(scores, findings)


def register(plugin: Plugin) -> None:
    plugin.register_transformer(_summary)
    plugin.register_transformer(_comparison)
