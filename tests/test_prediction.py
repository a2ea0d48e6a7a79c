"""lodo-evaluate: no leaks, known answers, and the pieces against scikit-learn."""

import os
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import (
    artifact,
    assert_close,
    export,
    read_tsv,
    run,
    shared_frame,
    shared_metadata,
)
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from benchmarks.inputs import design_from
from q2_bgcorrect.core.evaluate import folds, lodo
from q2_bgcorrect.core.evaluate.prediction_scores import score_predictions
from q2_bgcorrect.core.methods.recipe import Recipe, recipe_names
from q2_bgcorrect.core.methods.training import task_of
from q2_bgcorrect.core.numerics import forest, learners
from q2_bgcorrect.core.numerics.sparse import Sparse
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.encoding import codes, members
from q2_bgcorrect.core.study.simulate import simulate_studies

STUDIES = simulate_studies(160, 40, 4, zeros=0.3, replicates=2, phenotype_effect=1.5, seed=5)
DESIGN = design_from(
    STUDIES.metadata,
    STUDIES.table.sample_ids,
    batch="study",
    phenotype="disease",
    replicates="subject",
)
RUNNABLE = recipe_names(lambda recipe: recipe.can_be_blind)
ARGUMENTS = {"metadata": STUDIES.metadata, "batch": "study", "phenotype": "disease"}


def predicted(name, design, fold, **settings):
    pooled = settings.pop("pooled", False) or not Recipe.named(name).treats_new_batches
    protocol = lodo.Protocol(**{"model": "ridge"} | settings, pooled=pooled)
    result = lodo.predict_fold(name, [STUDIES.table], design, fold, protocol)
    assert result.left_out is None
    return result.predictions


@pytest.mark.parametrize("settings", [{}, {"pooled": True}, {"restore": True}])
@pytest.mark.parametrize("name", RUNNABLE)
def test_held_out_labels_do_not_reach_the_predictions(name, settings):
    (fold,) = folds.folds_of("study-2", DESIGN, folds.LODO, 0)
    labels = DESIGN.phenotype.copy()
    labels.iloc[fold.held_out] = np.random.default_rng(0).permutation(labels.iloc[fold.held_out])
    first, second = (
        predicted(name, design, fold, **settings)
        for design in (DESIGN, replace(DESIGN, phenotype=labels))
    )
    assert not first["true"].equals(second["true"])
    pd.testing.assert_frame_equal(
        first.drop(columns="true"), second.drop(columns="true"), check_exact=True
    )


@pytest.mark.parametrize("name", RUNNABLE)
def test_shuffled_labels_score_about_a_half(name):
    rng, scores = np.random.default_rng(1), []
    for part in folds.part_names(DESIGN, folds.LODO, 1) * 3:
        labels = DESIGN.phenotype.copy()
        for rows in members(DESIGN.batch).values():
            labels.iloc[rows] = rng.permutation(labels.iloc[rows])
        design = replace(DESIGN, phenotype=labels)
        (fold,) = folds.folds_of(part, design, folds.LODO, 0)
        scores.append(score_predictions(predicted(name, design, fold))["value"][0])
    assert_close(np.mean(scores), 0.5, 0.08)


@pytest.mark.parametrize("model", learners.MODELS)
def test_every_model_finds_a_real_effect(model):
    (fold,) = folds.folds_of("study-1", DESIGN, folds.LODO, 0)
    assert score_predictions(predicted("mmuphin", DESIGN, fold, model=model))["value"][0] > 0.8


@pytest.mark.parametrize("scheme", [folds.LODO, folds.CROSS_VALIDATION])
def test_no_subject_is_on_both_sides_of_any_split(scheme):
    subjects, tested = DESIGN.replicates.to_numpy(), []
    for part in folds.part_names(DESIGN, scheme, 1):
        for fold in folds.folds_of(part, DESIGN, scheme, 0):
            assert not set(subjects[fold.training]) & set(subjects[fold.held_out])
            task = task_of(DESIGN.take(fold.training), 0)
            inner = subjects[fold.training][task.training]
            assert not set(inner[task.is_validation]) & set(inner[~task.is_validation])
            assert 0.2 < task.is_validation.mean() < 0.4
            tested += list(fold.held_out)
    assert sorted(tested) == list(range(160))


def test_auc_matches_scikit_learn_with_ties_and_several_classes():
    rng = np.random.default_rng(0)
    targets, scores = np.eye(3)[rng.integers(3, size=50)], rng.integers(6, size=(50, 3)) / 5
    assert_close(learners.skill(targets, scores), roc_auc_score(targets, scores), 1e-12)


@pytest.mark.parametrize("min_split", [5, 10])
def test_a_tree_cut_back_is_the_tree_grown_with_that_minimum_split(min_split):
    rng = np.random.default_rng(0)
    values, others = rng.normal(size=(2, 200, 1)).astype(np.float32)
    labels = values[:, 0] + rng.normal(size=200) > 0
    full, grown = (
        DecisionTreeClassifier(min_samples_split=split).fit(values, labels)
        for split in (2, min_split)
    )
    shares = full.tree_.value[forest.cut_back(full.tree_, full.apply(others), min_split), 0]
    assert_close(shares / shares.sum(axis=1, keepdims=True), grown.predict_proba(others), 1e-12)


@pytest.mark.parametrize("extra", [False, True])
def test_the_searchs_forest_predicts_as_scikit_learns_does(extra):
    values, labels = STUDIES.table.proportions().values.dense(), codes(DESIGN.batch)
    theirs = (ExtraTreesClassifier if extra else RandomForestClassifier)(
        500, criterion="entropy", min_samples_leaf=5, random_state=0
    )
    expected = theirs.fit(values[:120], labels[:120]).predict_proba(values[120:])
    ours = forest.Forest(5, 0, extra).predict_for_settings(
        Sparse.of(values[:120]), np.eye(4)[labels[:120]], Sparse.of(values[120:]), [500], [2]
    )
    assert_close(ours[0, 0], expected, 0.08)


@pytest.fixture(scope="module")
def table():
    return artifact(STUDIES.table.to_frame())


def evaluate(tmp_path, **arguments):
    results = run("lodo-evaluate", **ARGUMENTS | {"recipes": ["none"]} | arguments)
    return results.scores.view(pd.DataFrame), export(results.visualization, tmp_path)


def test_a_recipe_that_cannot_treat_held_out_samples_needs_pooling(table):
    with pytest.raises(InputError, match="Set `pooled`"):
        run("lodo-evaluate", table=table, recipes=["ruv-iii-nb"], **ARGUMENTS)


@pytest.mark.parametrize("recipe", ["percentile-normalize", "clr+sva"])
def test_a_recipe_that_would_leak_the_held_out_labels_is_not_offered(recipe, table):
    with pytest.raises(TypeError, match="recipes"):
        run("lodo-evaluate", table=table, recipes=[recipe], **ARGUMENTS)


def test_a_study_with_one_class_is_left_out_and_the_report_says_so(table, tmp_path):
    metadata = STUDIES.metadata.copy()
    metadata.loc[metadata["study"] == "study-3", "disease"] = "case"
    scores, folder = evaluate(tmp_path, table=table, metadata=metadata)
    assert list(scores.columns) == ["recipe", "held_out", "metric", "value"]
    assert list(scores["held_out"]) == ["study-1", "study-2", "study-4"]
    assert "study-3&#39; is left out. It has only one class" in (folder / "index.html").read_text()


def test_the_more_predictive_table_is_chosen_and_the_search_is_reported(
    table, tmp_path, monkeypatch
):
    monkeypatch.setattr(learners, "TREES", (10, 30))
    noise = artifact(
        STUDIES.table.to_frame().iloc[:, STUDIES.phenotype_effects == 0].iloc[:, :20] + 1
    )
    _, folder = evaluate(tmp_path, table=noise, other_tables=[table], search="paper")
    settings = read_tsv(folder / "settings.tsv")
    assert set(settings["table"]) == {"2 (40 features)"}
    assert settings["model"].str.match("forest, (10|30) trees").all()


def test_cross_validation_of_a_number(table, tmp_path):
    shares = np.log(STUDIES.table.to_frame().add(1)).pipe(
        lambda logs: logs.sub(logs.mean(axis=1), axis=0)
    )
    metadata = STUDIES.metadata.assign(disease=shares.iloc[:, :5].sum(axis=1))
    options = {"scheme": "cross-validation", "repeats": 2, "recipes": ["clr"]}
    scores, folder = evaluate(tmp_path, table=table, metadata=metadata, **options)
    assert len(scores) == 20
    assert set(scores["metric"]) == {"pearson"}
    assert scores["value"][scores["recipe"] == "clr"].min() > 0.85
    assert "It is better with clr" in (folder / "index.html").read_text()


def test_parsl_workers_give_the_serial_scores(table, tmp_path, monkeypatch):
    parsl = pytest.importorskip("parsl", reason="this release of QIIME 2 has no parsl support")
    import qiime2
    from helpers import plugin
    from qiime2.sdk.parallel_config import ParallelConfig

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    workers = parsl.HighThroughputExecutor(
        label="default", address="127.0.0.1", max_workers_per_node=2
    )
    arguments = ARGUMENTS | {"table": table, "recipes": ["mmuphin"]}
    arguments["metadata"] = qiime2.Metadata(STUDIES.metadata)
    with ParallelConfig(parsl.Config(executors=[workers], usage_tracking=False)):
        spread = plugin().actions["lodo_evaluate"].parallel(**arguments)._result()
    serial = run("lodo-evaluate", **arguments)
    pd.testing.assert_frame_equal(
        spread.scores.view(pd.DataFrame), serial.scores.view(pd.DataFrame)
    )


def public(name, kind):
    table = artifact(shared_frame(f"data/{name}/table.tsv.gz"), kind)
    return {"table": table, "metadata": shared_metadata(f"data/{name}/metadata.tsv")}


def test_colorectal_cancer_is_predicted_as_well_as_in_the_paper(tmp_path):
    arguments = public("crc-wgs", "RelativeFrequency")
    means = (
        evaluate(tmp_path, recipes=["quantile-match"], **arguments)[0]
        .groupby("recipe")["value"]
        .mean()
    )
    assert 0.76 <= means["none"] <= 0.81
    assert means["quantile-match"] >= means["none"] - 0.01


def test_very_uneven_studies_work(tmp_path):
    scores, _ = evaluate(tmp_path, recipes=["quantile-match"], **public("crc-16s", "Frequency"))
    assert len(scores) == 14
    assert scores["value"].mean() > 0.6


def test_bmi_is_predicted_with_repeated_people_kept_apart(tmp_path):
    arguments = public("metaml-large", "RelativeFrequency")
    scores, folder = evaluate(tmp_path, phenotype="bmi", subject="source-id", **arguments)
    assert set(scores["metric"]) == {"pearson"}
    assert "samples of held-out subjects" in (folder / "index.html").read_text()


def test_cross_validation_earns_nothing_by_naming_an_unbalanced_batch(tmp_path):
    null = simulate_studies(
        200, 60, 4, batch_effect=0, phenotype_effect=0, case_shares=[0.1, 0.9] * 2
    )
    options = {"scheme": "cross-validation", "repeats": 2, "recipes": ["log+combat"]}
    scores, _ = evaluate(
        tmp_path, table=artifact(null.table.to_frame()), metadata=null.metadata, **options
    )
    assert scores.groupby("recipe")["value"].mean().max() < 0.65


def test_a_collapse_is_named_even_with_few_folds(tmp_path):
    strong = simulate_studies(160, 60, 4, zeros=0, batch_effect=0, phenotype_effect=2)
    table = artifact(strong.table.to_frame())
    _, folder = evaluate(
        tmp_path, table=table, metadata=strong.metadata, recipes=["clr+pca-correct"]
    )
    assert "It is lower with clr+pca" in ((folder / "index.html").read_text())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipes": ["dcc"], "confounders": ["disease"]}, "leak the held-out labels"),
        ({"confounders": ["age"], "recipes": ["mmuphin"]}, "`confounders` is ignored"),
        ({"recipes": ["clr+ruv-g"]}, "needs `replicates`"),
        ({"batch": "half"}, "one of two batches held out"),
        ({"phenotype": "local"}, "Only one batch has values of 'local'"),
    ],
)
def test_designs_that_would_leak_or_fail_in_every_fold_are_refused(options, message, table):
    study = STUDIES.metadata["study"]
    metadata = STUDIES.metadata.assign(half=1 * (study < "study-3"))
    metadata["local"] = metadata["age"].where(study == "study-1")
    with pytest.raises(InputError, match=message):
        run("lodo-evaluate", **ARGUMENTS | {"table": table, "metadata": metadata} | options)


def test_a_score_in_whole_numbers_is_predicted_as_it_is_declared(table, tmp_path):
    metadata = STUDIES.metadata.assign(disease=np.arange(160) % 7)
    for kind, metric in (("as_numbers", "pearson"), ("as_labels", "auc")):
        scores, _ = evaluate(tmp_path / kind, table=table, metadata=metadata, **{kind: ["disease"]})
        assert set(scores["metric"]) == {metric}
