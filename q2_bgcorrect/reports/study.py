"""What every report says of the study: its columns, its technical factors and its controls."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ..core.evaluate.agreement import MOST_CONTROLS, MOST_SAMPLES_OF_ONE, REPLICATES
from ..core.evaluate.design_check import WORTH_CORRECTING, DesignCheck, Standing
from ..core.evaluate.factors import FactorEffect
from ..core.runtime.findings import Finding, Severity
from ..core.study.study import STANDARD
from .findings import sentences
from .page import Report

IN_THE_HEADLINE = (
    "inseparable",
    "unshared-features",
    "columns-determined",
    "odd-samples",
    "confounders-hint",
)
FOUND = (Standing.WORTH_CORRECTING, Standing.NEGLIGIBLE)
SIZES = {"large": 0.05, "moderate": 0.02, "small": WORTH_CORRECTING, "very small": 0}


def headline_warnings(findings: Sequence[Finding]) -> str:
    """What a reader must know before any figure. It starts with a space, unless it is empty."""
    warned = [f for f in findings if f.kind in IN_THE_HEADLINE and f.severity is Severity.WARNING]
    return "".join(f" {text}" for text in sentences(warned))


def add_reading(report: Report, findings: Sequence[Finding]) -> None:
    report.heading("How the study was read")
    report.notes(sentences(findings))


def size_of(factor: FactorEffect) -> str:
    return next(word for word, least in SIZES.items() if factor.excess >= least)


def _basis(factor: FactorEffect) -> str:
    parts = [f"given {', '.join(factor.given)}"] * bool(factor.given)
    parts += [f"includes {', '.join(factor.holds)}"] * bool(factor.holds)
    parts += ["too few of those for a test"] * factor.outgrows_its_parts
    parts += ["alone, since the others determine it"] * factor.entangled
    return "; ".join(parts)


def add_factors(
    report: Report, check: DesignCheck, after: Sequence[FactorEffect] | None = None
) -> None:
    """A row for each technical factor."""
    rows = {}
    for number, factor in enumerate(check.effects.factors):
        standing, row = check.standings[factor.name], {}
        for distance, test in factor.tests.items():
            row[f"R², {distance}"] = test.value
            if after is not None:
                row[f"After, {distance}"] = after[number].tests[distance].value
        rows[factor.name] = {
            "Verdict": standing.value,
            "Size": size_of(factor) if standing in FOUND else "",
            **row,
            "Samples": factor.n_samples,
            "Measured": _basis(factor),
        }
    frame = pd.DataFrame.from_dict(rows, "index").rename_axis("Technical factor")
    report.table(
        frame.loc[:, (frame != "").any()],
        "Each factor's share of all the variance, given the other factors, any protected columns "
        f"and the subject. It is detectable at p ≤ {check.effects.batch.level:.2g} on either "
        f"distance. It is worth correcting from {WORTH_CORRECTING:.0%} beyond chance, from half of "
        "the phenotype's share, or if a forest names the batch with ease.",
        formats={name: "{:.1%}" for name in frame if "," in name},
    )


def add_agreement(
    report: Report, agreement: pd.DataFrame, standards: Mapping[str, float] | None = None
) -> None:
    """`standards` has the disagreement that each would have had, if corrected."""
    if agreement.empty:
        return
    frame, caption = agreement.copy(), ""
    if "after" in frame and (frame["kind"] != REPLICATES).any():
        caption = " Blanks and standards pass through a correction unchanged."
    if standards:
        frame["if corrected"] = frame["name"].map(standards).where(frame["kind"] == STANDARD)
        caption += " The last column applies it to the standards, which its fit never saw."
    report.heading("Repeated controls")
    shown = frame.rename(columns={} if "after" in frame else {"before": "distance"})
    report.table(
        shown.rename(columns=str.capitalize),
        "The mean Bray-Curtis distance between samples of one material in different batches, where "
        f"0 is perfect agreement. Up to {MOST_CONTROLS} materials of each kind are shown, each "
        f"measured on up to {MOST_SAMPLES_OF_ONE} samples.{caption}",
        formats=dict.fromkeys(["Distance", "Before", "After", "If corrected"], "{:.3f}"),
    )
    report.download("repeated-controls.tsv", frame, "This table.")
