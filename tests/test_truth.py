"""Whether each sample ends closer to its truth, on simulated studies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, rank_test, shared_frame, shared_metadata

from benchmarks.inputs import design_from
from q2_bgcorrect.core.methods.recipe import Recipe
from q2_bgcorrect.core.study.simulate import simulate_studies
from q2_bgcorrect.core.study.table import Scale, Table

seeds = pytest.mark.parametrize("seed", range(3))


def study(batches=4, samples=200, **settings):
    return simulate_studies(samples, 150, batches, with_truth=True, **settings)


def closed(values):
    return values / values.sum(axis=1, keepdims=True)


def corrected(studies, recipe="auto", **roles):
    roles = {"batch": "study", "phenotype": "disease"} | roles
    design = design_from(studies.metadata, studies.table.sample_ids, **roles)
    return Recipe.named(recipe).fit_abundances(studies.table, design).values.dense()


def distances(values, truth):
    return np.abs(closed(values) - closed(truth)).sum(axis=1) / 2


def error_left(studies, recipe="auto", **roles):
    """The mean distance from the truth, as a share of the uncorrected table's."""
    tables = corrected(studies, recipe, **roles), studies.table.values.dense()
    after, before = (distances(values, studies.truth).mean() for values in tables)
    return after / before


def with_counts(studies, counts, **columns):
    frame = pd.DataFrame(counts, studies.table.sample_ids, studies.table.feature_ids)
    table = Table.from_frame(frame, Scale.COUNTS)
    return replace(studies, table=table, metadata=studies.metadata.assign(**columns))


def resequenced(studies, logs, **columns):
    shares = closed(studies.truth * np.exp(logs))
    return with_counts(studies, np.random.default_rng(0).poisson(20_000 * shares), **columns)


@pytest.mark.parametrize(
    "settings",
    [{}, {"site_shares": [0.9, 0.5, 0.5, 0.1]}, {"case_shares": [0.1, 0.3, 0.7, 0.9]}],
    ids=["even", "sites", "cases"],
)
@seeds
def test_a_table_with_no_bias_is_left_as_it_is(seed, settings):
    studies = study(batch_effect=0, seed=seed, **settings)
    assert_close(corrected(studies), studies.table.values.dense(), 0)


def test_a_deep_batch_and_a_shallow_one_are_not_taken_for_biased():
    studies = study(2, 300, batch_effect=0)
    depths = np.where(studies.metadata["study"] == "study-1", 1000, 50_000)[:, None]
    counts = np.random.default_rng(0).poisson(depths * studies.truth)
    assert_close(corrected(with_counts(studies, counts)), counts, 0)


@pytest.mark.parametrize(("bias", "most"), [(0.3, 0.7), (1, 0.3)])
@seeds
def test_samples_end_closer_to_their_truth_with_every_detection_and_total(seed, bias, most):
    studies = study(batch_effect=bias, seed=seed)
    assert error_left(studies) < most
    before, after = studies.table.values.dense(), corrected(studies)
    assert ((after > 0) == (before > 0)).all()
    assert_close(after.sum(axis=1), before.sum(axis=1), 0)


@seeds
def test_bridges_improve_on_the_averages_of_small_batches(seed):
    studies = study(samples=48, zeros=0.1, bridges=6, seed=seed)
    assert error_left(studies, replicates="subject") < 0.8 * error_left(studies)


def test_one_mislabelled_bridge_does_little_harm():
    studies = study(2, 80, zeros=0.1, bridges=5)
    subjects = studies.metadata["subject"].copy()
    subjects.iloc[41] = subjects.iloc[40]
    wrong = replace(studies, metadata=studies.metadata.assign(subject=subjects))
    assert error_left(wrong, replicates="subject") < 1.1 * error_left(studies, replicates="subject")


@pytest.mark.parametrize("kind", ["crossed", "nested", "numeric"])
@seeds
def test_a_confounder_is_removed_with_the_batch(seed, kind):
    studies, rng = study(3, 240, seed=seed), np.random.default_rng(seed)
    run, other = np.arange(240) % 3, rng.permutation(240) % 3
    if kind == "numeric":
        column = rng.normal(size=240)
        logs = np.outer(column - column.mean(), rng.normal(0, 0.6, 150))
    else:
        codes = other if kind == "crossed" else 3 * run + other
        effects = rng.normal(0, 0.7, (codes.max() + 1, 150))
        column, logs = [f"kit {code}" for code in codes], (effects - effects.mean(axis=0))[codes]
    studies = resequenced(studies, studies.batch_effects[run] + logs, kit=column)
    assert error_left(studies, confounders=["kit"]) < min(0.4, 0.65 * error_left(studies))


@pytest.mark.parametrize("protect", [(), ["site"]])
@seeds
def test_batches_with_different_mixes_of_sites_are_compared_like_with_like(seed, protect):
    studies = study(2, site_shares=[0.2, 0.8], batch_effect=0.7, seed=seed)
    assert error_left(studies, protect=protect) < 0.4
    assert error_left(studies, "clr+limma") > 1


def test_a_batch_of_another_site_is_left_alone_and_named():
    studies = study(3, 240, site_shares=[0, 0, 1], zeros=0.85)
    design = design_from(studies.metadata, studies.table.sample_ids, batch="study")
    recipe, apart = Recipe.named("auto"), (design.batch == "study-3").to_numpy()
    after = recipe.fit_abundances(studies.table, design).values.dense()
    assert_close(after[apart], studies.table.values.dense()[apart], 0)
    found = {finding.kind: finding.figures for finding in recipe.findings()}
    assert found["batches-not-compared"] == {"batches": ["study-3"]}
    assert found["bias-removed"]["columns"] == ["study"]


@pytest.mark.parametrize("recipe", ["auto", "calibrate", "quantile-match"])
@seeds
def test_a_bloom_in_one_batch_is_kept(seed, recipe):
    studies = study(3, 240, blooms=5, seed=seed)
    blooms = studies.truth[:, 0] > 0.2
    assert blooms.sum() == 5
    kept = closed(corrected(studies, recipe))[blooms, 0] / studies.truth[blooms, 0]
    assert 0.6 < np.median(kept) < 1.5


@pytest.mark.parametrize("recipe", ["auto", "quantile-match"])
def test_a_bloom_is_kept_where_its_batch_has_the_feature_nowhere_else(recipe):
    studies = study(3, 240, blooms=3)
    counts, blooms = studies.table.values.dense(), studies.truth[:, 0] > 0.2
    counts[~blooms & (np.arange(240) % 3 == 0), 0] = 0
    assert closed(corrected(with_counts(studies, counts), recipe))[blooms, 0].min() > 0.25


@pytest.mark.parametrize("shares", [(0.3, 0.7), (0.1, 0.9), (0.5, 0.5, 0)])
def test_a_marker_of_the_cases_keeps_its_detections_and_its_level(shares):
    studies = study(len(shares), 240, case_shares=shares, marker=True)
    cases, after = (studies.metadata["disease"] == "case").to_numpy(), closed(corrected(studies))
    assert ((after[:, 1] > 0) == (studies.table.values.dense()[:, 1] > 0)).all()
    errors = pd.Series(after[cases, 1] / studies.truth[cases, 1])
    assert (
        errors.groupby(studies.metadata["study"][cases].to_numpy()).median().between(0.5, 2).all()
    )


@seeds
def test_each_batchs_share_of_cases_is_allowed_for(seed):
    studies = study(2, 300, case_shares=[0.15, 0.85], phenotype_effect=1.5, zeros=0.1, seed=seed)
    cases, affected = (studies.metadata["disease"] == "case").to_numpy(), studies.phenotype_effects

    def effect(values):
        logs = np.log(closed(values) + 1e-4)
        return (logs[cases].mean(axis=0) - logs[~cases].mean(axis=0)) @ affected

    given, blind = (corrected(studies, phenotype=name) for name in ("disease", None))
    assert effect(blind) / effect(studies.truth) < 0.65
    assert 0.75 < effect(given) / effect(studies.truth) < 1.2


@pytest.mark.parametrize("protect", [(), ["disease"]])
@seeds
def test_uneven_shares_of_cases_plant_few_false_findings(seed, protect):
    studies = study(samples=240, case_shares=[0.9, 0.8, 0.2, 0.1], phenotype_effect=0, seed=seed)
    disease = studies.metadata["disease"].astype("category")
    before, after = (
        (rank_test(closed(values), disease) < 0.05).mean()
        for values in (studies.table.values.dense(), corrected(studies, protect=protect))
    )
    assert after <= min(0.1, before / 2)


def test_no_samples_own_label_enters_its_values():
    studies = study(2, case_shares=[0.3, 0.7], phenotype_effect=2)
    counts, metadata = studies.table.values.dense(), studies.metadata
    first, second = (
        np.flatnonzero((metadata["study"] == "study-1") & (metadata["disease"] == label))[0]
        for label in ("case", "control")
    )
    counts[second] = counts[first]
    after = corrected(with_counts(studies, counts))
    assert_close(after[second], after[first], 0)
    assert (after[first] != counts[first]).any()


@pytest.mark.parametrize("recipe", ["auto", "quantile-match"])
def test_a_small_odd_batch_does_not_set_the_others_even_if_it_is_not_set_aside(recipe):
    studies = study(3, 240)
    frame, ids = studies.table.to_frame(), pd.Index([f"mock-{n}" for n in range(4)])
    mocks = pd.DataFrame(2500.0, ids, frame.sum().nlargest(40).index[::5])
    joined = replace(
        studies,
        table=Table.from_frame(pd.concat([frame, mocks]).fillna(0), Scale.COUNTS),
        metadata=pd.concat([studies.metadata, pd.DataFrame({"study": "mocks"}, ids)]),
    )
    alone, after = (corrected(own, recipe, phenotype=None)[:240] for own in (studies, joined))
    assert distances(after, alone).mean() < 0.01
    assert closed(frame.to_numpy())[after == 0].max() < 0.005


@pytest.mark.parametrize(
    "recipe", ["auto", "clr+combat", "vst+combat", "clr+limma", "clr+pca-correct", "conqur"]
)
def test_no_count_explodes_in_real_data(recipe):
    table = Table.from_frame(shared_frame("data/crc-16s/table.tsv.gz"), Scale.COUNTS)
    metadata = shared_metadata("data/crc-16s/metadata.tsv")
    design = design_from(metadata, table.sample_ids, batch="study")
    before = table.values.dense()
    after = Recipe.named(recipe).fit_abundances(table, design).values.dense()
    assert (after <= 100 * np.maximum(before, 1) + 1).all()
    assert_close(after.sum(axis=1), before.sum(axis=1), 0)
