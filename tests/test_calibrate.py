"""The action calibrate: its factors, their errors, and its standards."""

import numpy as np
import pandas as pd
import pytest
from helpers import artifact, assert_close, frame, run, shared_frame, shared_metadata, text_of

from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.simulate import simulate_studies

# McLaren, Willis and Callahan 2019, for the seven species in alphabetical order.
PUBLISHED = {
    "Cells": [0.285, 0.160, 2.29, 4.68, 1.79, 4.59, 0.250],
    "DNA": [1.06, 0.403, 0.536, 2.31, 0.392, 2.39, 2.01],
    "PCR_product": [1.03, 0.817, 0.907, 1.19, 0.927, 1.30, 0.911],
}
STUDIES = simulate_studies(180, 60, 3, zeros=0, with_truth=True)
COUNTS = STUDIES.table.to_frame()
TRUTH = pd.DataFrame(STUDIES.truth, COUNTS.index, COUNTS.columns)


def calibrate(counts=COUNTS, metadata=STUDIES.metadata, expected=None, **options):
    known = None if expected is None else artifact(expected, "RelativeFrequency")
    options = {"batch": "study", "expected": known} | options
    table, bias = run("calibrate", table=artifact(counts), metadata=metadata, **options)
    return frame(table), bias.view(pd.DataFrame)


def distance(counts, truth=TRUTH):
    return (counts.div(counts.sum(axis=1), axis=0) - truth).abs().sum(axis=1).mean() / 2


@pytest.mark.parametrize("kept", ["Cells|DNA|PCR_product", "Cells"])
def test_standards_give_the_published_bias(kept):
    counts, truth = (shared_frame(f"data/brooks-mock/{n}") for n in ("table.tsv.gz", "truth.tsv"))
    metadata = shared_metadata("data/brooks-mock/metadata.tsv")
    counts = counts[metadata["mixture_type"].str.fullmatch(kept)[counts.index]]
    corrected, bias = calibrate(counts, metadata, truth, batch="mixture_type")
    for level in kept.split("|"):
        factors = bias[f"factor, mixture_type: {level}"][counts.columns]
        assert_close(factors / PUBLISHED[level], 1, 0.1)
    assert (
        distance(corrected, truth.loc[counts.index]) < distance(counts, truth.loc[counts.index]) / 3
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_intervals_hold_the_true_factors(seed):
    studies = simulate_studies(180, 120, 3, zeros=0.2, seed=seed)
    _, bias = calibrate(studies.table.to_frame(), studies.metadata)
    true = pd.DataFrame(studies.batch_effects.T, studies.table.feature_ids).loc[bias.index]
    gaps = np.log(bias.filter(like="factor, ").to_numpy()) - (true - true.mean()).to_numpy()
    errors = bias.filter(like="error, ").to_numpy()
    assert 0.88 < (np.abs(gaps) < 1.96 * errors)[np.isfinite(gaps)].mean() < 0.995
    assert np.nanmedian(errors) < 0.25


@pytest.mark.parametrize("confounders", [None, ["centre"]])
def test_the_reference_batch_stays_and_the_others_are_brought_to_it(confounders):
    metadata = STUDIES.metadata.assign(
        centre=STUDIES.metadata["study"].replace("study-3", "study-2")
    )
    corrected, _ = calibrate(COUNTS, metadata, reference_batch="Study-2", confounders=confounders)
    own = metadata["study"] == "study-2"
    assert_close(corrected[own], COUNTS[own], 0)
    as_reference = TRUTH * np.exp(STUDIES.batch_effects[1])
    as_reference = as_reference.div(as_reference.sum(axis=1), axis=0)
    assert distance(corrected, as_reference) < distance(COUNTS, as_reference) / 3


@pytest.mark.parametrize("standards", [slice(0, 6), slice(0, 9, 3)], ids=["all", "one batch"])
def test_standards_show_the_bias_that_all_batches_share(standards):
    shared = np.exp(np.random.default_rng(0).normal(size=60))
    counts, expected = (COUNTS * shared).round(), TRUTH.iloc[standards]
    kinds = np.where(counts.index.isin(expected.index), "mock", "stool")
    declared = {"sample_type": "kind", "standards": ["mock"]}
    corrected, _ = calibrate(counts, STUDIES.metadata.assign(kind=kinds), expected, **declared)
    assert distance(corrected) < distance(calibrate(counts)[0]) / 3
    assert_close(corrected, calibrate(counts, expected=expected)[0], 0)


def test_counts_and_their_proportions_give_the_same_factors():
    shares = artifact(COUNTS.div(COUNTS.sum(axis=1), axis=0), "RelativeFrequency")
    bias = run("calibrate", table=shares, metadata=STUDIES.metadata, batch="study").bias
    assert_close(bias.view(pd.DataFrame), calibrate()[1], 1e-8)


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        (TRUTH.head(3).rename(index=str.upper), "No sample of `expected` is in the table"),
        (TRUTH.head(3).add_prefix("g__"), "Name the features alike"),
        (TRUTH.iloc[:3, :1], "only one feature"),
        (TRUTH.head(3)[TRUTH.sum().nsmallest(3).index], "most reads are of features"),
    ],
)
def test_standards_that_do_not_match_the_table_are_refused(expected, message):
    with pytest.raises(InputError, match=message):
        calibrate(expected=expected)


def test_batches_that_cannot_be_compared_are_refused():
    sites = simulate_studies(80, 150, 2, site_shares=[0, 1], zeros=0.85)
    with pytest.raises(InputError, match="No other batch has samples like"):
        calibrate(sites.table.to_frame(), sites.metadata)


def test_the_plot_names_the_largest_bias():
    counts = simulate_studies(120, 20, 2, zeros=0, batch_effect=0)
    table, first = counts.table.to_frame(), counts.metadata["study"] == "study-1"
    table.loc[first, feature := table.sum().sort_values().index[-4]] *= 9
    bias = run("calibrate", table=artifact(table), metadata=counts.metadata, batch="study").bias
    assert f"largest bias is that of '{feature}'" in text_of(run("plot-bias", bias=bias)[0])


def test_a_member_that_the_standards_reads_lack_leaves_the_other_samples_alone():
    studies = simulate_studies(90, 40, 3, zeros=0, batch_effect=0, with_truth=True)
    counts = studies.table.to_frame()
    truth = pd.DataFrame(studies.truth, counts.index, counts.columns)
    counts.loc[counts.index[:3], member := counts.sum().nlargest(3).index[-1]] = 0
    corrected, _ = calibrate(counts, studies.metadata, truth.head(3))
    assert_close((corrected[member] / counts[member])[3:].median(), 1, 0.1)


def test_standards_need_no_value_of_a_protected_column():
    metadata = STUDIES.metadata.copy()
    metadata.loc[TRUTH.index[:6], ["age", "disease"]] = np.nan
    corrected, _ = calibrate(COUNTS, metadata, TRUTH.head(6), protect=["age", "disease"])
    assert distance(corrected) < distance(COUNTS) / 3
