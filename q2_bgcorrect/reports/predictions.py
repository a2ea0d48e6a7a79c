"""The report of lodo-evaluate."""

import numpy as np
import pandas as pd

from ..core.evaluate.folds import LODO
from ..core.evaluate.prediction_summary import PredictionSummary
from ..core.methods.recipe import UNCORRECTED
from ..core.runtime.errors import counted, name_some
from . import charts
from .page import Report, Tone
from .wording import p_value

MOST_POINTS = 3000
MOST_CURVES = 24
HEADINGS = {
    "low": "From",
    "high": "To",
    "unweighted_mean": "Unweighted",
    "folds": "Folds",
    "change": "Change from none",
    "change_low": "Change, from",
    "change_high": "Change, to",
    "folds_improved": "Folds improved",
    "wilcoxon_p": "Wilcoxon p",
    "holm_p": "Holm-adjusted p",
}
ESTIMATES = ("mean", "low", "high", "change")
FOLD_HEADINGS = {"samples": "Samples", "weight": "Weight", "low": "none, from", "high": "none, to"}
FEWEST_FOLDS = 3  # With fewer, how much they differ is all but unknown.


def _change(row: pd.Series) -> str:
    return (
        f"{row.name} ({row['change']:+.3f}, 95% interval {row['change_low']:+.3f} to "
        f"{row['change_high']:+.3f}; adjusted {p_value(row['holm_p'])})"
    )


def _finding(found: PredictionSummary, measure: str, phenotype: str) -> tuple[str, Tone]:
    baseline, others = found.means.loc[UNCORRECTED], found.means.dropna(subset="change")
    n_folds = int(baseline["folds"])
    sentences = [
        f"With no correction, '{phenotype}' is predicted with a weighted mean {measure} of "
        f"{baseline['mean']:.3f} (95% interval {baseline['low']:.3f} to {baseline['high']:.3f}) "
        f"over {counted(n_folds, 'held-out fold')}."
    ]
    better, worse = others.loc[found.better], others.loc[found.worse]
    if len(better):
        sentences.append(f"It is better with {_change(better.loc[better['change'].idxmax()])}.")
    if len(worse):
        sentences.append(
            f"It is lower with {', '.join(_change(row) for _, row in worse.iterrows())}."
        )
    if len(others) and better.empty and worse.empty:
        few = f", as is likely with only {counted(n_folds, 'fold')}" * (n_folds < FEWEST_FOLDS)
        largest = _change(others.loc[others["change"].abs().idxmax()])
        sentences.append(f"The differences are within noise{few}. The largest is with {largest}.")
    return " ".join(sentences), "good" if len(better) else "warning" if len(worse) else "neutral"


def _score_chart(
    wide: pd.DataFrame, means: pd.Series, measure: str, by_batch: bool
) -> charts.Figure:
    names, spread = list(wide.columns), np.linspace(-0.22, 0.22, len(wide)) * (len(wide) > 1)
    named = by_batch and len(wide) <= len(charts.PALETTE)
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": fold,
            "x": np.arange(len(names)) + spread[index],
            "y": values,
            "hoverinfo": "y+name",
            "showlegend": named,
            "marker": {"size": 9 if named else 5, "color": charts.colour(index if named else 0)},
        }
        for index, (fold, values) in enumerate(wide.iterrows())
    ]
    levels = {
        "type": "scatter",
        "mode": "lines",
        "name": "Mean",
        "x": [x for at in range(len(names)) for x in (at - 0.33, at + 0.33, None)],
        "y": [y for mean in means for y in (mean, mean, None)],
        "line": {"color": "#1c2128", "width": 2.5},
    }
    across = charts.axis(tickvals=list(range(len(names))), ticktext=names, showgrid=False)
    return charts.figure([*traces, levels], across, charts.axis(measure))


def _roc_charts(
    curves: pd.DataFrame, mean: pd.DataFrame, recipes: list[str]
) -> dict[str, charts.Figure]:
    views = {"Mean of the folds": mean}
    views |= {fold: curves.loc[fold] for fold in curves.index.unique(0)[:MOST_CURVES]}
    figures = {}
    for title, view in views.items():
        lines = view.reindex(recipes).T
        figure = charts.lines(lines, "True positive rate", "False positive rate", markers=False)
        diagonal = {"type": "line", "x0": 0, "y0": 0, "x1": 1, "y1": 1, "layer": "below"}
        figure["layout"]["shapes"] = [diagonal | {"line": {"color": charts.GREY, "dash": "dot"}}]
        figure["layout"]["xaxis"].update(scaleanchor="y", constrain="domain", range=[0, 1])
        figures[title] = figure
    return figures


def _scatter(part: pd.DataFrame, phenotype: str) -> charts.Figure:
    part = part.iloc[:: -(-len(part) // MOST_POINTS)]
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": batch,
            "x": points["true"],
            "y": points["predicted"],
            "hovertext": points["sample-id"],
            "marker": {"size": 5, "opacity": 0.7},
        }
        for batch, points in part.groupby("batch")
    ]
    return charts.figure(traces, charts.axis(f"True {phenotype}"), charts.axis("Predicted"), 480)


def _notes(settings: pd.DataFrame) -> tuple[list[str], list[str]]:
    """On what was left out, and on the rest."""
    n_recipes, first = settings["recipe"].nunique(), settings.iloc[0]
    missing = []
    for (fold, reason), rows in settings[settings["left_out"] != ""].groupby(
        ["held_out", "left_out"]
    ):
        which = "" if len(rows) == n_recipes else f" for {name_some(rows['recipe'])}"
        missing.append(f"'{fold}' is left out{which}. {reason}")
    noted = settings[settings["note"] != ""].drop_duplicates("held_out").head(MOST_CURVES)
    notes = [f"With '{row.held_out}' held out. {row.note}" for row in noted.itertuples()]
    if unlabelled := int(first["unlabelled_samples"]):
        notes.append(
            f"{counted(unlabelled, 'sample')} with no '{first['phenotype']}' took no part."
        )
    if first["pooled"] == "yes":
        missing.append("Pooled: every recipe saw the held-out samples' features, though no label.")
    return missing, notes


def predictions_report(
    found: PredictionSummary, predictions: pd.DataFrame, settings: pd.DataFrame
) -> Report:
    scores, classes, summary = found.scores, found.classes, found.means
    phenotype, by_batch = settings["phenotype"].iloc[0], settings["scheme"].iloc[0] == LODO
    measure, wide = "AUC" if classes else "Pearson r", found.by_fold
    finding, tone = _finding(found, measure, phenotype)
    if len(unscored := pd.Index(settings["recipe"].unique()).difference(wide.columns)):
        finding, tone = f"{finding} {name_some(unscored)} could not run; see below.", "warning"
    if warnings := settings["warnings"].iloc[0]:
        finding, tone = f"{finding} {warnings}", "warning"
    report = Report("Prediction of held-out samples", finding, tone)
    missing, notes = _notes(settings)
    report.notes(missing, "warning")

    report.chart(
        "scores",
        _score_chart(wide, summary["mean"], measure, by_batch),
        "Each point is one held-out fold, and each line their weighted mean.",
    )
    caveat = (
        "Each 95% interval is the wider of those from how much the folds differ and from the noise "
        "of their samples."
        if by_batch
        else "These folds overlap, so Wilcoxon's test is too bold, and the 95% intervals are those "
        "of Nadeau and Bengio's resampled t test. Samples are compared only within their batches."
    )
    headings = {"mean": f"Mean {measure}", **HEADINGS}
    report.table(
        summary[list(headings)].rename(columns=headings).rename_axis("Recipe"),
        f"Each fold is weighted by its information, and changes are paired by fold. {caveat} "
        "Holm's adjustment of their p-values allows for the number of recipes.",
        formats={headings[key]: "{:.3f}" for key in headings if key.endswith(ESTIMATES)},
    )
    if classes:
        report.heading("ROC curves")
        shown_class = (
            f"'{classes[0]}'" if len(classes) == 2 else "each class against the rest, averaged"
        )
        curves = _roc_charts(found.roc_by_fold, found.mean_roc, list(wide.columns))
        report.charts("roc", curves, "Held out", f"For {shown_class}.")
    else:
        report.heading("Predicted against true")
        parts = predictions.groupby("recipe", sort=False)
        report.charts("predicted", {k: _scatter(part, phenotype) for k, part in parts}, "Recipe")

    report.heading("Each fold")
    about = found.folds if by_batch else found.folds[["samples", "weight"]]
    folds = about.rename(columns=FOLD_HEADINGS).join(wide).rename_axis("Held out")
    report.table(
        folds,
        f"The {measure} of each recipe"
        + ", and its 95% interval with no correction" * by_batch
        + ".",
        formats=dict.fromkeys(folds, "{:.3f}") | {"Samples": "{:,.0f}", "Weight": "{:.0%}"},
    )
    kept = ["recipe", "held_out", "model", "components_removed", "table", "training_samples"]
    chosen = settings.loc[settings["left_out"] == "", kept]
    chosen = chosen.loc[:, (chosen != "").any()].rename(columns=lambda name: name.replace("_", " "))
    report.table(chosen, "The settings that each fold used.")
    report.download("scores.tsv", scores, "Each recipe in each fold.")
    report.download("summary.tsv", summary.rename_axis("recipe"), "Means and tests.")
    report.download("predictions.tsv", predictions, "Each held-out sample.")
    report.download(
        "settings.tsv", settings.drop(columns=["reading", "warnings"]), "Each fold's settings."
    )
    report.heading("How the study was read")
    report.notes(settings["reading"].iloc[0].splitlines() + notes)
    return report
