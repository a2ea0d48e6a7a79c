"""The report of lodo-evaluate."""

import numpy as np
import pandas as pd

from ..core.evaluate import prediction_scores as scoring
from ..core.evaluate.folds import LODO
from ..core.methods.recipe import UNCORRECTED
from ..core.runtime.errors import counted, name_some
from . import charts
from .page import Report, Tone
from .wording import p_value

ROC_GRID = np.linspace(0, 1, 101)
NOTABLE_FALL = 0.05  # Mentioned even if there are too few folds to test it.
MOST_POINTS = 3000
MOST_CURVES = 24
HEADINGS = {
    "change": "Change from none",
    "folds_improved": "Folds improved",
    "wilcoxon_p": "Wilcoxon p",
    "resampled_t_p": "Resampled t p",
    "holm_p": "Holm-adjusted p",
}


def _change(row: pd.Series) -> str:
    return (
        f"{row.name} ({row['change']:+.3f}, higher in {row['folds_improved']:.0f} of "
        f"{row['folds']:.0f} folds; adjusted {p_value(row['holm_p'])})"
    )


def _finding(summary: pd.DataFrame, measure: str, phenotype: str) -> tuple[str, Tone]:
    baseline, others = summary.loc[UNCORRECTED], summary.drop(UNCORRECTED)
    n_folds = int(baseline["folds"])
    sentences = [
        f"With no correction, '{phenotype}' is predicted with a mean {measure} of "
        f"{baseline['mean']:.3f} over {counted(n_folds, 'held-out fold')}."
    ]
    if others.empty:
        return sentences[0], "neutral"
    clear, best = others["holm_p"] < 0.05, others.loc[others["change"].idxmax()]
    better = others[clear & (others["change"] > 0)]
    worse = others[others["change"] < np.where(clear, 0, -NOTABLE_FALL)]
    if len(better):
        sentences.append(f"It is better with {_change(better.loc[better['change'].idxmax()])}.")
    elif "resampled_t_p" not in others and len(others) * 2.0 ** (1 - n_folds) >= 0.05:
        sentences.append("That is too few folds for any difference to be told from noise.")
    else:
        sentences.append(
            "Any gain is within noise." if len(worse) else "The differences are within noise."
        )
    if better.empty and best["change"] > 0:
        sentences.append(f"The largest gain is with {_change(best)}.")
    if len(worse):
        sentences.append(
            f"It is lower with {', '.join(_change(row) for _, row in worse.iterrows())}."
        )
    return " ".join(sentences), "good" if len(better) else "warning" if len(worse) else "neutral"


def _score_chart(wide: pd.DataFrame, measure: str, by_batch: bool) -> charts.Figure:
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
    means = {
        "type": "scatter",
        "mode": "lines",
        "name": "Mean",
        "x": [x for at in range(len(names)) for x in (at - 0.33, at + 0.33, None)],
        "y": [y for mean in wide.mean() for y in (mean, mean, None)],
        "line": {"color": "#1c2128", "width": 2.5},
    }
    across = charts.axis(tickvals=list(range(len(names))), ticktext=names, showgrid=False)
    return charts.figure([*traces, means], across, charts.axis(measure))


def _roc(part: pd.DataFrame) -> np.ndarray:
    """Sensitivity at each false positive rate: of the first of two classes, or the mean of more.

    It is the mean over the batches, weighted by their pairs of samples, as the AUC is.
    """
    from sklearn.metrics import roc_curve

    curves, pairs = [], []
    for _, samples in part.groupby("batch"):
        targets, scores = scoring.targets_and_scores(samples)
        shown = 1 if targets.shape[1] == 2 else None
        for truth, score in zip(targets.T[:shown], scores.T[:shown], strict=True):
            if weight := truth.sum() * (1 - truth).sum():
                curves.append(np.interp(ROC_GRID, *roc_curve(truth, score)[:2]))
                pairs.append(weight if shown else len(truth))
    return np.average(curves, axis=0, weights=pairs)


def _roc_charts(predictions: pd.DataFrame, recipes: list[str]) -> dict[str, charts.Figure]:
    groups = predictions.groupby(["held_out", "recipe"], sort=False)
    curves = pd.DataFrame({key: _roc(part) for key, part in groups}).T
    views = {"Mean of the folds": curves.groupby(level=1).mean()}
    views |= {fold: curves.loc[fold] for fold in predictions["held_out"].unique()[:MOST_CURVES]}
    figures = {}
    for title, view in views.items():
        lines = view.reindex(recipes).T.set_axis(ROC_GRID)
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


def predictions_report(predictions: pd.DataFrame, settings: pd.DataFrame) -> Report:
    scores, classes = scoring.score_predictions(predictions), scoring.class_names(predictions)
    phenotype, by_batch = settings["phenotype"].iloc[0], settings["scheme"].iloc[0] == LODO
    measure, wide = "AUC" if classes else "Pearson r", scoring.by_recipe(scores)
    summary = scoring.against_baseline(wide, overlapping=not by_batch)
    finding, tone = _finding(summary, measure, phenotype)
    if len(unscored := pd.Index(settings["recipe"].unique()).difference(wide.columns)):
        finding, tone = f"{finding} {name_some(unscored)} could not run; see below.", "warning"
    report = Report("Prediction of held-out samples", finding, tone)
    missing, notes = _notes(settings)
    report.notes(missing, "warning")

    report.chart(
        "scores", _score_chart(wide, measure, by_batch), "Each point is one held-out fold."
    )
    caveat = (
        "Holm's adjustment allows for the number of recipes."
        if by_batch
        else "These folds overlap, so Wilcoxon's test is too bold, and the verdict uses Nadeau and "
        "Bengio's resampled t test. Samples are compared only within their batches."
    )
    shown = summary.rename(columns={"mean": f"Mean {measure}", "folds": "Folds", **HEADINGS})
    report.table(shown.rename_axis("Recipe"), f"Tests are paired by fold, against none. {caveat}")
    if classes:
        report.heading("ROC curves")
        shown_class = (
            f"'{classes[0]}'" if len(classes) == 2 else "each class against the rest, averaged"
        )
        curves = _roc_charts(predictions, list(wide.columns))
        report.charts("roc", curves, "Held out", f"For {shown_class}.")
    else:
        report.heading("Predicted against true")
        parts = predictions.groupby("recipe", sort=False)
        report.charts("predicted", {k: _scatter(part, phenotype) for k, part in parts}, "Recipe")

    report.heading("Each fold")
    report.table(
        wide.rename_axis("Held out"),
        f"{measure} of each recipe.",
        None,
        dict.fromkeys(wide, "{:.3f}"),
    )
    kept = ["recipe", "held_out", "model", "components_removed", "table", "training_samples"]
    chosen = settings.loc[settings["left_out"] == "", kept]
    chosen = chosen.loc[:, (chosen != "").any()].rename(columns=lambda name: name.replace("_", " "))
    report.table(chosen, "The settings that each fold used.")
    report.download("scores.tsv", scores, "Each recipe in each fold.")
    report.download("summary.tsv", summary.rename_axis("recipe"), "Means and tests.")
    report.download("predictions.tsv", predictions, "Each held-out sample.")
    report.download("settings.tsv", settings, "Each fold's settings.")
    report.notes(notes)
    return report
