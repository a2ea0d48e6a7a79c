"""Findings are data, and the summaries and scores of format version 1 still open and lead on."""

import ast
import html
import json

import pandas as pd
import pytest
import qiime2
from every_action import example
from helpers import FIXTURES, ROOT, export, run

from q2_bgcorrect.artifacts.summaries import SUMMARY_COLUMNS, Summary
from q2_bgcorrect.core.evaluate.verdict import Comparison
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.reports.findings import SENTENCES
from q2_bgcorrect.reports.scorecard import scores_frame

VERSION_1 = FIXTURES / "artifacts-v1"


def report_text(action, folder, **arguments):
    page = export(run(action, **arguments).visualization, folder) / "index.html"
    return html.unescape(page.read_text())


def test_every_kind_that_the_code_can_find_has_a_sentence():
    kinds = {
        node.args[0].value
        for path in (ROOT / "q2_bgcorrect").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("note", "warning")
        if isinstance(node.args[0], ast.Constant)
    }
    assert len(kinds) > 30
    assert kinds <= SENTENCES.keys()


def test_a_summary_holds_each_findings_kind_severity_and_figures():
    summary = run("run-recipe", **example("run_recipe") | {"recipe": "mmuphin"}).summary
    (row,) = summary.view(pd.DataFrame).query("kind == 'mmuphin-features'").to_dict("records")
    assert (row["item"], row["kind"], row["severity"]) == ("note", "mmuphin-features", "note")
    figures = json.loads(row["figures"])
    assert f"adjusted {figures['adjusted']} of {figures['features']} features" in row["value"]


@pytest.mark.parametrize(("severity", "flagged"), [("warning", True), ("note", False)])
def test_a_warning_is_known_by_its_severity_and_not_by_its_words(severity, flagged, tmp_path):
    item = "note" if flagged else "warning"
    rows = pd.DataFrame([(item, "Anything.", "any", severity, "{}")], columns=SUMMARY_COLUMNS)
    summary = qiime2.Artifact.import_data("FitSummary", rows)
    arguments = example("correction_report")
    arguments["corrected_table"] = run("run-recipe", **example("correct"))[0]
    text = report_text("correction-report", tmp_path, summary=summary, **arguments)
    assert ("Something got worse" in text) == flagged


def stored(name, kind="FitSummary"):
    """Data that the first release wrote, under the type and format that it gave them."""
    return qiime2.Artifact.import_data(kind, str(VERSION_1 / name), "QuotedRowsDirFmt")


@pytest.mark.parametrize(
    ("name", "kind", "column"),
    [
        ("recipe-summary", "FitSummary", "item"),
        ("ordination-summary", "FitSummary", "ratio_limit"),
        ("fold-settings", "FitSummary", "left_out"),
        ("compare-scores", "RecipeScores", "recommended"),
        ("lodo-scores", "RecipeScores", "held_out"),
        ("predictions", "HeldOutPredictions", "score:case"),
    ],
)
def test_every_schema_of_version_1_opens(name, kind, column):
    (artifact := stored(name, kind)).validate()
    rows = artifact.view(pd.DataFrame)
    assert column in rows
    assert artifact.view(qiime2.Metadata).to_dataframe().shape == rows.shape


def test_a_version_1_summary_keeps_its_warning_and_its_protection(tmp_path):
    summary = stored("recipe-summary")
    assert summary.view(Summary).protected
    text = report_text(
        "correction-report", tmp_path, summary=summary, **example("correction_report")
    )
    assert "Something got worse" in text
    assert "Protecting 'disease' manufactures signal" in text


def test_version_1_scores_give_the_same_verdicts():
    scores = stored("compare-scores", "RecipeScores")
    before, after = scores.view(pd.DataFrame), scores_frame(scores.view(Comparison))
    pd.testing.assert_frame_equal(after[before.columns], before)


def test_a_summary_of_another_schema_is_refused():
    with pytest.raises(InputError, match="must come from the action that corrected"):
        run(
            "correction-report",
            summary=stored("ordination-summary"),
            **example("correction_report"),
        )
