"""The report of ordination-report."""

from collections.abc import Mapping

import pandas as pd

from ..core.evaluate.ordination_criteria import Criteria
from ..core.runtime.errors import counted
from ..core.runtime.findings import Finding
from ..core.study.design import Design
from . import charts
from .page import Report
from .study import add_reading
from .wording import p_value

LIKE_ANOSIM = 0.02


def _finding(criteria: Mapping[str, Criteria], phenotype: pd.Series | None) -> str:
    sentences = []
    separations = {label: c.separation for label, c in criteria.items() if c.separation}
    best = next(iter(criteria))
    if phenotype is not None:
        best = max(separations, key=lambda label: separations[label].anosim.value)
        test = separations[best].anosim
        figures = f"ANOSIM R = {test.value:.2f}, {p_value(test.p_value)}"
        if not test.p_value < 0.05:
            sentences.append(f"No ordination separates '{phenotype.name}' (at best, {figures}).")
        elif sum(s.anosim.value > test.value - LIKE_ANOSIM for s in separations.values()) > 1:
            sentences.append(
                f"The best ordinations separate '{phenotype.name}' equally ({figures})."
            )
        else:
            degree = " best" if len(criteria) > 1 else ""
            sentences.append(f"{best} separates '{phenotype.name}'{degree} ({figures}).")
    largest = [
        f"{c.r_squared.to_numpy().max():.1%} in {label}"
        for label, c in criteria.items()
        if c.r_squared.size
    ]
    if largest:
        judged = counted(len(criteria[best].r_squared), "axis", "axes")
        sentences.append(
            f"Of any of the first {judged}, confounders explain at most {', '.join(largest)}."
        )
    for name, accuracy in criteria[best].confounder_accuracy.items():
        sentences.append(
            f"From {best}, a random forest names '{name}' for {accuracy.value:.0%} of samples "
            f"(guessing: {accuracy.chance:.0%})."
        )
    return " ".join(sentences) or "Give a phenotype or confounders to have the ordinations judged."


def _scores(criteria: Criteria) -> dict[str, float]:
    row = {}
    if found := criteria.separation:
        row = {
            "ANOSIM R": found.anosim.value,
            "ANOSIM p": found.anosim.p_value,
            "NMI of k-means": found.nmi,
            "Forest accuracy": found.accuracy.value,
            "Guessing": found.accuracy.chance,
        }
    for name, accuracy in criteria.confounder_accuracy.items():
        row[f"Forest accuracy for {name}"] = accuracy.value
    return row


def ordinations_report(
    ordinations: Mapping[str, pd.DataFrame],
    explained: Mapping[str, pd.Series | None],
    criteria: Mapping[str, Criteria],
    columns: pd.DataFrame,
    column_notes: list[Finding],
    design: Design,
) -> Report:
    phenotype = design.phenotype
    report = Report("Ordinations", _finding(criteria, phenotype))
    named = [*design.biological, *design.technical]
    panels, notes = {}, []
    for label, axes in ordinations.items():
        panels[label] = axes.loc[columns.index]
        if (shares := explained[label]) is not None:
            titles = [f"{axis} ({share:.1%})" for axis, share in zip(axes, shares, strict=False)]
            panels[label] = panels[label].set_axis(titles, axis=1)
        if len(axes) > len(columns):
            notes.append(
                f"{label}: {len(axes) - len(columns):,} unshared or declared samples are left out."
            )
    report.scatter("ordinations", panels, columns, named[0].name if named else None)

    scores = pd.DataFrame.from_dict({k: _scores(c) for k, c in criteria.items()}, "index")
    first = next(iter(criteria.values()))
    if scores.size:
        report.heading("Criteria")
        used = f" of {first.separation.accuracy.n_samples:,} samples" if first.separation else ""
        report.table(
            scores.rename_axis("Ordination"),
            f"On {counted(len(first.r_squared), 'axis', 'axes')}{used}. Higher is better for the "
            "phenotype, and lower for a confounder. Forests are cross-validated in five folds.",
        )
        report.download("criteria.tsv", scores.rename_axis("ordination"), "This table.")
    if design.confounders is not None:
        report.heading("Each axis's R² on the confounders")
        shares = pd.concat(
            {k: c.r_squared for k, c in criteria.items()}, names=["ordination", "axis"]
        )
        bars = {
            name: charts.grouped_bars(
                pd.DataFrame({label: c.r_squared[name] for label, c in criteria.items()}),
                f"R² on {name}",
                range=[0, 1],
            )
            for name in reversed(shares.columns)
        }
        report.charts("confounders", bars, "Confounder")
        report.download("r-squared.tsv", shares, "R² of each axis on each confounder.")
    report.notes(notes)
    add_reading(report, column_notes)
    return report
