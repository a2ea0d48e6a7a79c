"""What compare, correct and apply-correction say of single samples."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import artifact, assert_close, export, frame, headline_of, read_tsv, run, text_of
from scipy.spatial.distance import braycurtis

from q2_bgcorrect.core.methods.corrections import conqur
from q2_bgcorrect.core.numerics import quantile_regression
from q2_bgcorrect.core.study.simulate import simulate_studies


def arguments_of(studies):
    table = artifact(studies.table.to_frame())
    return {"table": table, "metadata": studies.metadata, "batch": "study"}


def scores_of(studies, recipes, **roles):
    scores = run("_score-recipes", recipes=recipes, **arguments_of(studies), **roles).scores
    return scores.view(pd.DataFrame).set_index("recipe")


def findings_of(summary):
    rows = summary.view(pd.DataFrame).query("kind != ''")
    return dict(zip(rows["kind"], map(json.loads, rows["figures"]), strict=True))


def is_green(report, folder):
    return 'class="finding good"' in (export(report, folder) / "index.html").read_text()


def test_recipes_that_harm_mixed_sites_are_flagged_and_auto_is_recommended(tmp_path):
    studies = simulate_studies(200, 150, 2, site_shares=[0.2, 0.8], batch_effect=0.5)
    scores = scores_of(studies, ["quantile-match", "clr+limma", "auto"])
    assert scores["flags"][["quantile-match", "clr+limma"]].str.contains("Harm on this").all()
    assert scores["recommended"]["auto"] == "yes"
    report = run("correct", recipe="clr+limma", **arguments_of(studies)).visualization
    assert "Something got worse" in headline_of(report)
    assert not is_green(report, tmp_path)
    assert "fall into 2 kinds" in text_of(run("correct", **arguments_of(studies)).visualization)


def test_a_recipe_that_flattens_blooms_or_deletes_detections_is_not_recommended():
    scores = scores_of(simulate_studies(240, 150, 3), ["clr+combat", "mmuphin", "conqur"])
    assert scores["flags"][["clr+combat", "mmuphin"]].str.contains("Blooms are flattened").all()
    assert "of the detections" in scores["flags"]["conqur"]
    assert scores["recommended"]["none"] == "yes"


def test_batches_more_alike_than_chance_are_flagged():
    studies = simulate_studies(120, 60, 4, zeros=0, batch_effect=0.1)
    assert "Over-corrected" in scores_of(studies, ["clr+limma"])["flags"]["clr+limma"]


def test_the_samples_that_moved_furthest_are_named(tmp_path):
    arguments = arguments_of(simulate_studies(90, 60, 3))
    before, after = frame(arguments["table"]), frame(run("run-recipe", **arguments)[0])
    rare = before.loc["sample-07"].idxmin()
    after.loc["sample-07", rare] = 99 * before.loc["sample-07"].sum()
    report = run("correction-report", corrected_table=artifact(after), **arguments)[0]
    assert "The worst: 'sample-07'" in text_of(report)
    assert not is_green(report, tmp_path)
    moves = read_tsv(tmp_path / "sample-moves.tsv")
    assert (moves.index[0], moves["feature"][0]) == ("sample-07", rare)
    old, new = (table.div(table.sum(axis=1), axis=0) for table in (before, after))
    assert_close(moves["moved"], [braycurtis(old.loc[i], new.loc[i]) for i in moves.index], 1e-8)


def test_bridges_are_judged_by_fits_that_did_not_see_them():
    studies = simulate_studies(36, 80, 2, bridges=9, zeros=0.1)
    scores = scores_of(studies, ["auto", "clr+ruv-s"], replicates="subject")
    assert_close(*scores.loc["none", ["left_out_distance", "replicate_distance"]], 1e-9)
    assert (scores["left_out_distance"] > scores["replicate_distance"])[1:].all()
    assert scores["left_out_distance"]["auto"] < scores["left_out_distance"]["none"] / 2


def test_the_report_says_what_auto_did_and_what_is_left_in_presence_and_absence():
    studies = simulate_studies(160, 300, 2, depth=2000, bridges=4)
    roles = {"phenotype": "disease", "replicates": "subject"}
    text = text_of(run("correct", **arguments_of(studies), **roles).visualization)
    for words in ("make-up in 'disease'", "rest on 4 specimens", "The bias that was removed"):
        assert words in text
    assert "Jaccard and unweighted UniFrac distances are exactly as before" in text
    assert "use the recipe quantile-match" in text


def test_a_table_with_no_batch_effect_is_said_to_be_unchanged():
    report = run("correct", **arguments_of(simulate_studies(batch_effect=0))).visualization
    assert "no batch effect to remove, and the table is unchanged" in headline_of(report)


@pytest.mark.parametrize("recipe", ["conqur", "combat-seq", "ruv-iii-nb", "mmuphin"])
def test_every_recipe_keeps_the_totals_even_of_a_shallow_sample(recipe, simulation):
    counts = simulation.table.to_frame()
    counts.iloc[4] = 1.0 * counts.columns.isin(counts.sum().nlargest(3).index)
    arguments = arguments_of(simulation) | {"table": artifact(counts), "replicates": "subject"}
    corrected = frame(run("run-recipe", recipe=recipe, **arguments)[0])
    assert_close(corrected.sum(axis=1), counts.sum(axis=1), 0)


@pytest.mark.parametrize(
    ("module", "limit"), [(quantile_regression, "MOST_STEPS"), (conqur, "LOGISTIC_STEPS")]
)
def test_conqur_says_when_its_regressions_did_not_converge(module, limit, monkeypatch):
    arguments = arguments_of(simulate_studies(60, 12, 2)) | {"protect": ["age"]}
    assert "conqur-not-converged" not in findings_of(run("conqur", **arguments).summary)
    monkeypatch.setattr(module, limit, 2)
    assert findings_of(run("conqur", **arguments).summary)["conqur-not-converged"]["features"] > 3


def applied(studies, fitted, recipe="auto", metadata=None):
    counts, given = studies.table.to_frame(), {"metadata": studies.metadata, "batch": "study"}
    saved = run("fit-correction", table=artifact(counts[fitted]), recipe=recipe, **given)[0]
    metadata = studies.metadata if metadata is None else metadata
    later = artifact(counts[~fitted])
    return run("apply-correction", correction=saved, table=later, metadata=metadata)


@pytest.mark.parametrize(
    ("recipe", "settings", "kind"),
    [
        ("auto", {}, "new-batches"),
        ("clr+combat", {}, "new-batches"),
        ("clr+pca-correct", {}, "new-batches-not-modelled"),
        ("auto", {"batch_effect": 0}, "new-batches-unbiased"),
        ("auto", {"site_shares": [0, 0, 1], "zeros": 0.85}, "new-batches-unlike"),
    ],
)
def test_a_new_batch_is_said_to_be_estimated_only_where_it_was(recipe, settings, kind):
    studies = simulate_studies(180, 150, 3, **settings)
    found = findings_of(applied(studies, studies.metadata["study"] != "study-3", recipe).summary)
    assert [name for name in found if name.startswith("new-batches")] == [kind]


def test_a_new_batch_ends_closer_to_its_truth():
    studies = simulate_studies(300, 150, 5, with_truth=True)
    new = (studies.metadata["study"] == "study-5").to_numpy()
    truth = studies.truth[new] * np.exp(studies.batch_effects[:4].mean(axis=0))
    before, after = (
        np.mean([braycurtis(a / a.sum(), b / b.sum()) for a, b in zip(rows, truth, strict=True)])
        for rows in (studies.table.values.dense()[new], frame(applied(studies, ~new)[0]).to_numpy())
    )
    assert after < before / 3


@pytest.mark.parametrize("recipe", ["auto", "clr+limma"])
@pytest.mark.parametrize("seed", range(3))
def test_samples_that_do_not_fit_the_batch_they_name_are_reported(seed, recipe):
    studies, fitted = simulate_studies(180, 100, 3, seed=seed), np.arange(180) < 120
    assert "batch-misfit" not in findings_of(applied(studies, fitted, recipe).summary)
    renamed = studies.metadata.replace({"study-1": "new", "study-2": "study-1"})
    found = findings_of(applied(studies, fitted, recipe, renamed).summary)
    assert found["batch-misfit"] == {"batch": "study-1", "samples": 20, "closer": "study-2"}


@pytest.mark.parametrize("features", [2, 20])
def test_a_table_with_no_zeros_gets_its_report(features):
    studies = simulate_studies(60, features, 3, zeros=0)
    arguments = arguments_of(studies) | {"table": artifact(studies.table.to_frame() + 1)}
    text = text_of(run("correct", **arguments).visualization)
    assert "Before and after" in text
    assert "Jaccard" not in text


@pytest.mark.parametrize("materials", [1, 2])
def test_a_ring_trial_of_one_or_two_materials_is_corrected(materials):
    studies = simulate_studies(9 * materials, 60, 3, replicates=9, zeros=0.1)
    scores = scores_of(studies, ["auto"], replicates="subject")
    key = "replicate_distance" if materials == 1 else "left_out_distance"
    assert scores[key]["auto"] < scores[key]["none"] / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_confounder_with_no_effect_is_not_said_to_get_worse(seed):
    studies = simulate_studies(48, 60, 4, zeros=0, batch_effect=1.5, seed=seed)
    studies.metadata["plate"] = [f"plate {number % 8}" for number in range(48)]
    assert "More effect" not in scores_of(studies, ["auto"], confounders=["plate"])["flags"]["auto"]
