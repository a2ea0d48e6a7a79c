"""check-design, compare, correct and quantile-match, on real data and known answers."""

import numpy as np
import pandas as pd
import pytest
import qiime2
from helpers import (
    artifact,
    assert_close,
    export,
    frame,
    rank_test,
    read_tsv,
    run,
    shared,
    shared_frame,
    shared_metadata,
    text_of,
)
from scipy.stats.contingency import association

from benchmarks.inputs import design_from
from q2_bgcorrect.core.evaluate.rank_tests import discoveries
from q2_bgcorrect.core.methods.corrections.quantile_match import QuantileMatch
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.confounding import Confounding
from q2_bgcorrect.core.study.simulate import simulate_studies

UNBALANCED = {"case_shares": [0.9, 0.8, 0.2, 0.1]}


def simulated(**settings):
    studies = simulate_studies(240, 200, 4, **settings)
    inputs = {"table": artifact(studies.table.to_frame()), "metadata": studies.metadata}
    return studies, inputs | {"batch": "study", "phenotype": "disease"}


def design_of(studies, **columns):
    ids = studies.table.sample_ids
    return design_from(studies.metadata, ids, batch="study", phenotype="disease", **columns)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({}, "Advice: correct."),
        (UNBALANCED, "Advice: put batch in the model."),
        ({"case_shares": [1, 1, 0, 0]}, "do not correct: batch and phenotype cannot be told apart"),
        ({"batch_effect": 0}, "do not correct: there is no detectable batch effect"),
    ],
)
def test_the_design_check_gives_the_right_advice(settings, advice):
    assert advice in text_of(run("check-design", **simulated(**settings)[1])[0])


def test_cramers_v_matches_scipy_and_counts_the_informative_samples():
    design = design_of(simulate_studies(240, 5, 4, case_shares=[1, 0.5, 0.5, 0]))
    found = Confounding.of(design.batch, design.phenotype)
    assert_close(found.cramers_v, association(found.counts), 1e-10)
    assert found.informative_samples == 120
    assert_close(found.effective_samples, 120, 1e-8)
    thrice = design_of(simulate_studies(90, 5, 3, replicates=3), subject="subject")
    found = Confounding.of(thrice.batch, thrice.phenotype, thrice.subjects)
    assert_close(found.effective_samples, 30, 1e-8)


@pytest.mark.parametrize(
    ("name", "kind", "batch"),
    [
        ("crc-wgs", "RelativeFrequency", "study"),
        ("crc-16s", "Frequency", "study"),
        ("metaml-large", "RelativeFrequency", "study"),
        ("preservation-16s", "Frequency", "preservative"),
        ("stool-storage", "Frequency", "preservative"),
    ],
)
@pytest.mark.parametrize("recipe", ["auto", "quantile-match"])
def test_our_recipes_lower_the_batch_effect_in_real_data(recipe, name, kind, batch, tmp_path):
    counts = shared_frame(f"data/{name}/table.tsv.gz")
    metadata = shared_metadata(f"data/{name}/metadata.tsv")
    table = artifact(counts, kind)
    corrected, report = run("correct", table=table, metadata=metadata, batch=batch, recipe=recipe)
    assert str(corrected.type) == f"FeatureTable[{kind}]"
    assert_close(
        frame(corrected).sum(axis=1), counts.sum(axis=1) if kind == "Frequency" else 1, 1e-9
    )
    assert not frame(corrected).to_numpy()[counts == 0].any()
    measures = read_tsv(export(report, tmp_path) / "measures.tsv")
    before, after = measures["before"], measures["after"]
    assert (after < before)[["batch_r2_braycurtis", "batch_r2_aitchison", "truth_distance"]].all()
    if recipe == "auto":
        assert (frame(corrected).to_numpy() > 0).sum() == (counts.to_numpy() > 0).sum()
        assert name != "crc-wgs" or after["batch_r2_braycurtis"] < 0.037  # As MMUPHin gives.
    else:
        assert after["batch_accuracy"] < (0.35 if name == "crc-wgs" else before["batch_accuracy"])


def test_artifacts_of_an_old_release_work_as_they_are(tmp_path):
    table = qiime2.Artifact.load(str(shared("data/moving-pictures-qza/table.qza")))
    metadata = shared_metadata("data/moving-pictures-qza/metadata.tsv")
    restored = run("to-frequency", table=run("clr", table=table)[0], reference=table)[0]
    assert_close(frame(restored), frame(table), 0)
    _, report = run(
        "correct", table=table, metadata=metadata, batch="subject", recipe="quantile-match"
    )
    measures = read_tsv(export(report, tmp_path) / "measures.tsv")
    lowered = measures.loc[["batch_r2_braycurtis", "batch_r2_aitchison"]]
    assert (lowered["after"] < lowered["before"]).all()
    matrix = qiime2.Artifact.load(
        str(shared("data/moving-pictures-qza/bray_curtis_distance_matrix.qza"))
    )
    summary = run("ac-pcoa", distance_matrix=matrix, metadata=metadata, confounders=["subject"])[1]
    assert summary.view(pd.DataFrame)["ratio"].max() <= 0.05


def effect_kept(studies, corrected):
    """The slope, on the true effects, of the case-control difference in log abundance."""
    logs = np.log(corrected.div(corrected.sum(axis=1), axis=0).where(corrected > 0))
    means = logs.groupby(studies.metadata["disease"]).mean()
    common = ((corrected > 0).mean() > 0.3).to_numpy()
    differences = (means.loc["case"] - means.loc["control"])[common]
    return np.polyfit(studies.phenotype_effects[common], differences, 1)[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_default_keeps_a_true_effect(seed):
    studies, arguments = simulated(seed=seed)
    assert 0.8 <= effect_kept(studies, frame(run("run-recipe", **arguments)[0])) < 1.1


def test_protection_keeps_more_of_a_true_effect_where_case_shares_differ():
    studies, _ = simulated(**UNBALANCED)
    blind, protected = (
        effect_kept(studies, QuantileMatch().fit_transform(studies.table, design).to_frame())
        for design in (design_of(studies), design_of(studies, protect=["disease"]))
    )
    assert blind + 0.15 < protected < 1


@pytest.mark.parametrize("protect", [None, ["disease"]])
@pytest.mark.parametrize("seed", range(3))
def test_quantile_match_invents_no_signal_in_an_unbalanced_design(seed, protect):
    studies, arguments = simulated(phenotype_effect=0, seed=seed, **UNBALANCED)
    corrected = frame(run("run-recipe", recipe="quantile-match", protect=protect, **arguments)[0])
    before, after = (
        rank_test(values / values.sum(axis=1, keepdims=True), design_of(studies).phenotype)
        for values in (studies.table.values.dense(), corrected.to_numpy())
    )
    assert discoveries(before).sum() > 10
    assert discoveries(after).sum() <= (2 if protect else 0)
    assert (after < 0.05).mean() <= (0.08 if protect else 0.05)


def test_small_batches_with_no_effect_are_moved_little():
    studies = simulate_studies(40, 200, 8, batch_effect=0)
    before = studies.table.values.dense()
    after = QuantileMatch().fit_transform(studies.table, design_of(studies)).values.dense()
    assert np.count_nonzero(after) > 0.98 * np.count_nonzero(before)
    clear = (before > 20) & (after > 0)
    assert np.log(after[clear] / before[clear]).std() < 0.25


def test_one_odd_batch_does_not_drag_the_others():
    studies = simulate_studies(300, 100, 5, zeros=0, batch_effect=0)
    counts, odd = studies.table.to_frame(), studies.metadata["study"] == "study-1"
    feature = counts.median().sort_values().index[-10]
    counts.loc[odd, feature] = np.ceil(counts.loc[odd, feature] / 200)
    table = studies.table.from_frame(counts, studies.table.scale)
    after = QuantileMatch().fit_transform(table, design_of(studies)).to_frame()
    assert_close(np.median((after[feature] / counts[feature])[~odd]), 1, 0.2)


def test_without_trim_every_detection_stays(simulation):
    result = QuantileMatch(trim=False).fit_transform(simulation.table, design_of(simulation))
    np.testing.assert_array_equal(result.values.dense() > 0, simulation.table.values.dense() > 0)


def test_protection_that_manufactures_signal_is_flagged():
    _, arguments = simulated(phenotype_effect=0, **UNBALANCED)
    recipes = ["clr+combat", "quantile-match"]
    scores = run("_score-recipes", recipes=recipes, protect=["disease"], **arguments)[0]
    flags = scores.view(pd.DataFrame).set_index("recipe")["flags"]
    assert "manufactures signal" in flags["clr+combat"]
    assert "manufactures signal" not in flags["quantile-match"]
    report = run("correct", recipe="clr+combat", protect=["disease"], **arguments).visualization
    assert "manufactures signal" in text_of(report)


def test_a_correction_that_erases_biology_is_flagged_and_not_recommended():
    scores = (
        run(
            "_score-recipes",
            table=artifact(shared_frame("data/stool-storage/table.tsv.gz")),
            metadata=shared_metadata("data/stool-storage/metadata.tsv"),
            batch="preservative",
            phenotype="donor",
            replicates="donor",
            recipes=["clr+pca-correct", "clr+combat"],
        )
        .scores.view(pd.DataFrame)
        .set_index("recipe")
    )
    assert "Biology erased" in scores.loc["clr+pca-correct", "flags"]
    assert list(scores["recommended"]) == ["no", "no", "yes"]
    assert scores[["omega_rle", "pi0", "silhouette_replicates"]].notna().all(axis=None)


def test_a_recipe_that_cannot_run_gets_a_row_that_says_why(simulation):
    shares = artifact(simulation.table.proportions().to_frame(), "RelativeFrequency")
    recipes = ["combat-seq", "clr+ruv-s", "auto"]
    scores, report = run(
        "compare", table=shares, metadata=simulation.metadata, batch="study", recipes=recipes
    )
    reasons = scores.view(pd.DataFrame).set_index("recipe")["not_run"]
    assert list(reasons.index) == ["none", *recipes]
    expected = [
        "",
        "holds proportions",
        "needs `replicates`",
        "",
    ]
    assert all(
        part in reason and bool(part) == bool(reason)
        for part, reason in zip(expected, reasons, strict=True)
    )
    assert "Recommended: auto" in text_of(report)


@pytest.mark.parametrize("recipe", ["calibrate", "quantile-match", "clr+combat"])
def test_other_recipes_than_auto_do_not_see_the_phenotype(recipe):
    arguments = simulated(**UNBALANCED)[1] | {"recipe": recipe}
    blind = run("run-recipe", **arguments | {"phenotype": None})[0]
    assert_close(frame(run("correct", **arguments)[0]), frame(blind), 0)


@pytest.mark.parametrize("recipe", ["quantile-match", "clr+pca-correct"])
@pytest.mark.parametrize("action", ["correct", "run-recipe"])
def test_no_table_is_written_where_the_batch_determines_the_phenotype(action, recipe):
    _, arguments = simulated(case_shares=[1, 1, 0, 0])
    message = r"(?s)'disease' cannot be told apart from 'study'.*Keep only.*case\s+control"
    with pytest.raises(InputError, match=message):
        run(action, recipe=recipe, **arguments)


def test_the_report_on_such_a_table_from_elsewhere_says_not_to_use_it():
    _, arguments = simulated(case_shares=[1, 1, 0, 0])
    corrected = run("run-recipe", **arguments | {"phenotype": None})[0]
    report = run("correction-report", corrected_table=corrected, **arguments)[0]
    assert "Do not use this table" in text_of(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "clr+pca-correct", "protect": ["disease"]}, "`protect` is ignored"),
        ({"recipe": "mmuphin", "confounders": ["age"]}, "`confounders` is ignored"),
    ],
)
def test_columns_that_the_recipe_would_ignore_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        run("correct", **simulated()[1], **options)


def test_repeats_of_a_person_within_one_batch_are_no_batch_effect():
    studies = simulate_studies(180, 100, 2, batch_effect=0, replicates=6)
    nested = studies.metadata.assign(study=np.arange(180) // 6 % 2)
    arguments = {"table": artifact(studies.table.to_frame()), "metadata": nested, "batch": "study"}
    report = run("check-design", replicates="subject", **arguments).visualization
    assert "no detectable batch effect" in text_of(report)


def test_a_tiny_study_is_not_told_that_it_has_no_batch_effect():
    studies = simulate_studies(6, 100, 2, batch_effect=2)
    arguments = {"table": artifact(studies.table.to_frame()), "metadata": studies.metadata}
    assert "too few samples" in text_of(run("check-design", batch="study", **arguments)[0])


def test_every_protected_column_is_checked_even_with_no_phenotype():
    _, arguments = simulated(phenotype_effect=0, **UNBALANCED)
    arguments |= {"phenotype": None, "protect": ["age", "disease"]}
    summary = run("run-recipe", recipe="clr+combat", **arguments).summary.view(pd.DataFrame)
    scores = run("_score-recipes", recipes=["clr+combat"], **arguments).scores.view(pd.DataFrame)
    for text in (" ".join(summary["value"]), scores["flags"][1]):
        assert "Protecting 'disease' manufactures signal" in text


def test_most_is_not_claimed_while_a_forest_still_names_the_batch():
    studies = simulate_studies(200, 200, 2)
    arguments = {"table": artifact(studies.table.to_frame()), "metadata": studies.metadata}
    report = run("correct", batch="study", recipe="clr+limma", **arguments).visualization
    assert "and part remains" in text_of(report)
