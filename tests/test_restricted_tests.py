"""Tests that respect the design: against vegan, under the null, and on real studies."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    FIXTURES,
    artifact,
    assert_close,
    export,
    headline_of,
    rank_test,
    read_tsv,
    run,
    shared_frame,
    shared_metadata,
    text_of,
)
from scipy.spatial.distance import pdist, squareform

from benchmarks.inputs import design_from
from benchmarks.null_studies import LAYOUTS, null_study
from q2_bgcorrect.core.evaluate import permutation
from q2_bgcorrect.core.evaluate.factors import Factor, measure_factors
from q2_bgcorrect.core.evaluate.false_signal import AssociationTests
from q2_bgcorrect.core.evaluate.permutation import Term, anosim
from q2_bgcorrect.core.evaluate.rank_tests import discoveries
from q2_bgcorrect.core.evaluate.titration import draw_samples
from q2_bgcorrect.core.numerics.distances import braycurtis
from q2_bgcorrect.core.numerics.gower import Gower
from q2_bgcorrect.core.numerics.sparse import Sparse
from q2_bgcorrect.core.study.association import associations
from q2_bgcorrect.core.study.columns import as_labels
from q2_bgcorrect.core.study.encoding import codes
from q2_bgcorrect.core.study.exchange import shuffled_rows, strata_of
from q2_bgcorrect.core.study.simulate import simulate_studies

FOLDER = FIXTURES / "restricted-permutations"
VEGAN = pd.read_csv(FOLDER / "vegan.tsv", sep="\t", keep_default_na=False)


@pytest.mark.parametrize("theirs", VEGAN.itertuples(), ids=lambda row: "-".join(row[1:4]))
def test_restricted_permanova_agrees_with_vegan(theirs, monkeypatch):
    monkeypatch.setattr(permutation, "FEWEST_PERMUTATIONS", 19_999)
    samples = pd.read_csv(FOLDER / "samples.tsv", sep="\t")
    gower = Gower.of(braycurtis(Sparse.of(samples.filter(like="X").to_numpy(float)).closed()))

    def columns(names):
        return [samples[n] if n == "age" else as_labels(samples[n]) for n in names.split()]

    term = Term(*columns(theirs.term), columns(theirs.given), columns(theirs.groups))
    ours = term.measure(gower, random_seed=0)
    assert_close(ours.value, theirs.r_squared, 1e-9)
    assert_close(ours.p_value, theirs.p, 0.005 + 0.1 * theirs.p)


def at_most_five_percent(rejections):
    """Within 2.6 standard errors, which one test in 200 would exceed."""
    return np.mean(rejections) <= 0.05 + 2.6 * np.sqrt(0.05 * 0.95 / len(rejections))


@pytest.mark.parametrize("design", LAYOUTS)
def test_the_batch_test_and_the_associations_hold_their_level(design, monkeypatch):
    monkeypatch.setattr(permutation, "PERMUTATIONS", 199)
    p_values, associated = [], []
    for seed in range(200):
        split = null_study(design, seed)
        gowers = {"Bray-Curtis": Gower.of(braycurtis(split.table.detections.closed()))}
        factors = [Factor(column, split.design) for column in split.design.technical]
        p_values.append(measure_factors(factors, gowers, seed)[0].tests["Bray-Curtis"].p_value)
        associated.append(AssociationTests(split.table, split.design, seed).trusted.any())
    assert at_most_five_percent(np.array(p_values) <= 0.05)
    assert_close(np.mean(p_values), 0.5, 0.08)
    assert at_most_five_percent(associated)


@pytest.mark.parametrize("design", ["subjects within batches", "subjects across batches"])
def test_every_other_test_allows_for_subjects(design, monkeypatch):
    monkeypatch.setattr(permutation, "PERMUTATIONS", 199)
    by_anosim, by_f_test, excess, rates = [], [], [], []
    for seed in range(60):
        split = null_study(design, seed)
        shares, known = split.table.detections.closed(), split.design
        by_anosim.append(anosim(braycurtis(shares), known.phenotype, seed, known.groupings).p_value)
        axes = pd.DataFrame(np.log(shares.dense() + 1e-3))
        found = associations(
            axes, pd.concat([known.phenotype, known.batch], axis=1), known.groupings
        )
        by_f_test += [*found.p_values.to_numpy().ravel()]
        excess.append(found.excess_r_squared["phenotype"].mean())
        if seed < 10:
            rates.append(AssociationTests(split.table, known, seed).false_signal(split.table).rate)
    assert at_most_five_percent(np.array(by_anosim) <= 0.05)
    assert np.mean(np.array(by_f_test) <= 0.05) < 0.065
    assert_close(np.mean(excess), 0, 0.01)
    assert_close(np.mean(rates), 0.05, 0.01)


def test_shuffles_keep_replicates_subjects_and_batches_together():
    rows = np.arange(96)
    batch, subject, material = (as_labels(pd.Series(rows // size)) for size in (48, 8, 2))
    # Half of the subjects change between their materials, and half never do.
    values = np.where(rows // 8 % 2, rows // 2 % 2, 2 + rows // 8)
    strata = strata_of(as_labels(pd.Series(values)), [material, subject], [batch])
    for shuffled in values[shuffled_rows(strata, 96, 20, np.random.default_rng(0))]:
        assert (shuffled != values).any()
        assert (shuffled[::2] == shuffled[1::2]).all()
        assert_close(shuffled.reshape(-1, 8)[1::2].sum(axis=1), 4, 0)
        assert (np.ptp(shuffled.reshape(-1, 8)[::2], axis=1) == 0).all()
        assert sorted(shuffled[:48]) == sorted(values[:48])


def test_a_change_within_subjects_is_found_where_a_pooled_test_misses_it():
    rng, rows = np.random.default_rng(0), np.arange(60)
    time, subject = as_labels(pd.Series(rows % 2)), as_labels(pd.Series(rows // 2))
    values = (
        5 * rng.normal(size=(30, 50))[rows // 2]
        + rng.normal(size=(60, 50))
        + 1.5 * (rows[:, None] % 2)
    )
    assert (rank_test(values, time, groupings=[subject]) < 0.05).mean() > 0.9
    assert (rank_test(values, time) < 0.05).mean() < 0.1


def test_titration_never_has_a_subject_twice_in_one_group():
    studies = simulate_studies(240, 5, 3, replicates=4)
    design = design_from(
        studies.metadata, studies.table.sample_ids, batch="study", subject="subject"
    )
    is_case, subjects = (studies.metadata["disease"] == "case").to_numpy(), codes(design.subjects)
    for draw in draw_samples(design, is_case, ~is_case, 2, 0)[0]:
        half = len(draw.controls) // 2
        for group in (draw.cases, draw.foreign, np.r_[draw.foreign[:half], draw.controls[half:]]):
            assert len(set(subjects[group])) == len(group) == len(draw.cases)


def with_effects(columns, deviations, seed=0):
    rng, metadata = np.random.default_rng(seed), pd.DataFrame(columns)
    logs = rng.normal(0, 1.5, 60) + rng.normal(0, 1, (len(metadata), 60))
    for name, deviation in deviations.items():
        logs += rng.normal(0, deviation, (metadata[name].max() + 1, 60))[metadata[name]]
    ids = pd.Index([f"s{row}" for row in metadata.index], name="id")
    counts = pd.DataFrame(rng.poisson(50 * np.exp(logs)), ids).add_prefix("f")
    return {"table": artifact(counts), "metadata": metadata.astype(str).set_axis(ids)}


ROWS = np.arange(160)
KIT = (ROWS % 2) ^ (ROWS % 10 < 2)  # Mostly follows the run.


@pytest.mark.parametrize(
    ("columns", "deviations", "verdicts"),
    [
        ({"other": KIT}, {"other": 0.8}, ("Not detectable: 'run'", "Worth correcting: 'other'")),
        ({"other": KIT}, {"run": 0.8}, ("Worth correcting: 'run'", "Not detectable: 'other'")),
        ({"other": ROWS % 4}, {"run": 0.8}, ("Worth correcting: 'run'", "Not detectable: 'other'")),
        (
            {"other": ROWS % 16},
            {"other": 0.8},
            ("factor nested in it: 'run'", "Worth correcting: 'other'"),
        ),
    ],
)
def test_an_effect_is_laid_on_the_factor_that_has_it(columns, deviations, verdicts):
    arguments = with_effects({"run": ROWS % 2, **columns}, deviations)
    headline = headline_of(run("check-design", batch="run", confounders=["other"], **arguments)[0])
    assert all(verdict in headline for verdict in (*verdicts, "Advice: correct."))


def test_a_large_study_effect_is_not_lost_for_want_of_plates():
    arguments = with_effects({"run": ROWS % 2, "plate": ROWS % 6}, {"run": 1, "plate": 0.15})
    headline = headline_of(run("check-design", batch="run", confounders=["plate"], **arguments)[0])
    assert "Worth correcting: 'run' (large" in headline


def test_several_diseases_in_studies_of_their_own_give_no_associations():
    rng, rows, found = np.random.default_rng(0), np.arange(200), []
    study = as_labels(pd.Series(rows % 5))
    disease = as_labels(pd.Series(np.where(rows // 5 % 2, 1 + rows % 5, 0)))
    for _ in range(100):
        present = rng.random((200, 100)) < rng.choice([0, 0.05, 0.9], (5, 100))[rows % 5]
        found.append(
            discoveries(rank_test(present * rng.random((200, 100)), disease, [study])).any()
        )
    assert at_most_five_percent(found)


def test_a_batch_that_no_subject_links_with_the_others_is_still_tested():
    runs = np.where(ROWS < 120, ROWS % 2, 2)
    arguments = with_effects(
        {"run": runs, "person": ROWS // 4, "x": runs // 2}, {"x": 1, "person": 1}
    )
    report = run("check-design", batch="run", subject="person", **arguments)[0]
    assert "Advice: correct." in headline_of(report)


def test_a_number_that_changes_little_within_subjects_is_tested_between_them():
    rng, rows = np.random.default_rng(0), np.arange(120)
    age = pd.Series(rng.uniform(20, 80, 40)[rows // 3] + 0.1 * (rows % 3))
    values = (
        rng.normal(size=(40, 50))[rows // 3]
        + rng.normal(size=(120, 50))
        + age.to_numpy()[:, None] / 15
    )
    subjects = [as_labels(pd.Series(rows // 3))]
    assert (rank_test(values, age, groupings=subjects) < 0.05).mean() > 0.9
    gower = Gower.of(squareform(pdist(values)))
    assert Term(age, [], subjects).measure(gower, 0).p_value < 0.01


def test_the_report_of_correct_measures_each_confounder_before_and_after(tmp_path):
    arguments = with_effects({"run": ROWS % 2, "kit": ROWS // 80}, {"run": 0.5, "kit": 0.8})
    report = run("correct", batch="run", confounders=["kit"], recipe="clr+dcc", **arguments)[1]
    measures = read_tsv(export(report, tmp_path) / "measures.tsv")
    before, after = measures.loc["confounder_r2_aitchison:kit"]
    assert before > 0.08
    assert after < 0.005


def test_a_few_subjects_in_batches_of_their_own_are_too_few_to_test():
    arguments = with_effects({"run": ROWS % 2, "person": ROWS % 4}, {"person": 1})
    report = run("check-design", batch="run", subject="person", **arguments)[0]
    assert "too few samples to test it" in headline_of(report)


def public(name):
    table = artifact(shared_frame(f"data/{name}/table.tsv.gz"))
    return {"table": table, "metadata": shared_metadata(f"data/{name}/metadata.tsv")}


def test_extraction_batches_are_detected_within_donors_and_are_negligible(tmp_path):
    arguments = public("stool-storage") | {"batch": "extraction-batch", "replicates": "donor"}
    (report,) = run("check-design", **arguments)
    found = read_tsv(export(report, tmp_path) / "variance.tsv").iloc[0]
    assert_close(found["R²"], 0.01873522, 1e-6)  # vegan's adonis2, in blocks of donors.
    assert found["p"] <= 0.005
    assert "detectable, but negligible" in headline_of(report)


def test_a_random_label_for_each_subject_has_no_associations(tmp_path):
    arguments = public("preservation-16s")
    subjects = pd.factorize(arguments["metadata"]["subject"])[0]
    label = np.random.default_rng(0).permutation(np.arange(15) % 2)[subjects]
    arguments["metadata"] = arguments["metadata"].assign(label=label)
    report = run("correct", batch="preservative", phenotype="label", subject="subject", **arguments)
    measures = read_tsv(export(report[1], tmp_path) / "measures.tsv")
    assert not measures.loc["associations_kept"].any()
    assert measures.loc["false_positive_rate"].max() < 0.07


@pytest.mark.parametrize(
    ("name", "roles", "expected"),
    [
        (
            "vaginal-runs",
            {
                "batch": "run",
                "confounders": ["plate"],
                "phenotype": "outcome",
                "sample_type": "sample_type",
                "blanks": ["extraction-blank", "pcr-blank", "mock"],
            },
            ["'run' determines 'cohort'", "Advice: put batch in the model.", "marks 164 blanks"],
        ),
        (
            "vaginal-runs",
            {
                "batch": "run",
                "protect": ["cohort"],
                "sample_type": "sample_type",
                "blanks": ["mock"],
            },
            ["'cohort' cannot be told apart from 'run'", "a protected column follows the batch"],
        ),
        (
            "ibd-16s",
            {
                "batch": "study",
                "confounders": ["run"],
                "phenotype": "disease",
                "protect": ["sample_type"],
            },
            [
                "Worth correcting: 'study' (large",
                "Advice: put batch in the model.",
                "empty for 3,445",
            ],
        ),
        (
            "preservation-16s",
            {
                "batch": "preservative",
                "confounders": ["temperature", "duration", "lane"],
                "phenotype": "host",
            },
            ["Worth correcting: 'preservative' (small", "'lane' (very small", "Advice: correct."],
        ),
    ],
)
def test_real_studies_with_all_of_their_roles(name, roles, expected):
    text = text_of(run("check-design", subject="subject", **roles, **public(name))[0])
    assert [part for part in expected if part not in text] == []
