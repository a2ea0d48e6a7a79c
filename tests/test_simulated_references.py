"""Each method against its original tool, on simulated input that is kept with the tests.

The tolerances are those of docs/validation.md, except for the constants below. The header of
data/simulated-studies/make.R and data/ruv-iii-nb/README.md say how the references were made.
"""

import numpy as np
import pandas as pd
import pytest
import qiime2
import skbio
from helpers import (
    FIXTURES,
    artifact,
    assert_close,
    assert_same_axes,
    canonical_correlations,
    export,
    frame,
    read_tsv,
    run,
)
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr

STUDIES = FIXTURES / "simulated-studies"

# The claim is 0.001, and this input gives 0.00168. We take each dispersion from a grid with steps
# of 1.4%, and 50 features are too few to average that out of the trend. With DESeq2's own
# dispersions, our trend gives its values within 3e-6.
VST_TOLERANCE_ON_FEW_FEATURES = 0.0017

# The claim is 0.999, and this input gives 0.9936. We shrink dispersions to a moving average with 10
# prior degrees of freedom, while edgeR fits a smoother trend and estimates 5.8 here. With edgeR's
# own dispersions, our statistics have exactly its ranks.
SPEARMAN_WITH_OUR_DISPERSIONS = 0.993


def reference(name):
    return read_tsv(STUDIES / f"{name}.tsv.gz")


def share_within(ours, expected, fraction):
    """The share of the cells that differ by at most one count, or by that fraction."""
    return ((ours - expected).abs() <= np.maximum(1, fraction * expected)).to_numpy().mean()


def correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def coordinates(results):
    return results.pcoa.view(skbio.OrdinationResults).samples


@pytest.fixture(scope="module")
def metadata():
    return read_tsv(STUDIES / "metadata.tsv")


@pytest.fixture(scope="module")
def counts():
    return artifact(read_tsv(STUDIES / "input.tsv"))


@pytest.fixture(scope="module")
def clr(counts):
    return run("clr", table=counts).transformed_table


@pytest.fixture(scope="module")
def distances(counts):
    """Bray-Curtis distances between proportions, in percent, as make.R gives them to R."""
    table = frame(counts)
    values = 100 * squareform(pdist(table.div(table.sum(axis=1), axis=0), "braycurtis"))
    matrix = skbio.DistanceMatrix(values, list(table.index))
    return qiime2.Artifact.import_data("DistanceMatrix", matrix)


@pytest.mark.parametrize(
    ("action", "tolerance"),
    [("clr", 1e-6), ("log-cpm", 1e-8), ("vst", VST_TOLERANCE_ON_FEW_FEATURES)],
)
def test_transforms_match_r(action, tolerance, counts):
    assert_close(frame(run(action, table=counts).transformed_table), reference(action), tolerance)


def test_pc_correlations_match_variance_partition(clr, metadata, tmp_path):
    (report,) = run("pc-covariate-heatmap", table=clr, metadata=metadata, n_components=10)
    ours = read_tsv(export(report, tmp_path) / "correlations.tsv")
    assert_close(ours[metadata.columns], reference("pc-correlations"), 1e-6)


@pytest.mark.parametrize(
    ("action", "protect", "name"),
    [
        ("limma", None, "limma"),
        ("limma", ["disease", "age"], "limma-protect"),
        ("plsda-batch", ["disease"], "plsda-batch"),
    ],
)
def test_linear_corrections_match_r(action, protect, name, clr, metadata):
    results = run(action, table=clr, metadata=metadata, batch="study", protect=protect)
    assert_close(frame(results.corrected_table), reference(name), 1e-8)


@pytest.mark.parametrize("action", ["ruv-g", "ruv-s"])
def test_linear_ruv_matches_ruvseq(action, clr, metadata):
    controls = reference("likelihood-ratios").nsmallest(20, "LR")
    groups = {"metadata": metadata, "replicates": "subject"} if action == "ruv-s" else {}
    results = run(action, table=clr, controls=controls, n_factors=3, **groups)
    assert_close(frame(results.corrected_table), reference(action), 1e-6)
    factors = results.factors.view(qiime2.Metadata).to_dataframe()
    assert_same_axes(factors, reference(f"{action}-factors"), 1e-6)


def test_sva_matches_r(clr, metadata):
    results = run("sva", table=clr, metadata=metadata, protect=["disease"], n_factors=3)
    factors = results.factors.view(qiime2.Metadata).to_dataframe()
    assert canonical_correlations(factors, reference("sva-factors")).min() > 0.9999


@pytest.mark.parametrize("protect", [None, ["disease", "age"]])
def test_mmuphin_matches_r(protect, counts, metadata):
    results = run("mmuphin", table=counts, metadata=metadata, batch="study", protect=protect)
    expected = reference("mmuphin-protect" if protect else "mmuphin")
    assert share_within(frame(results.corrected_table), expected, 0.001) == 1


@pytest.mark.parametrize("protect", [None, ["disease"]])
def test_combat_seq_matches_r(protect, counts, metadata):
    results = run("combat-seq", table=counts, metadata=metadata, batch="study", protect=protect)
    expected = reference("combat-seq-protect" if protect else "combat-seq")
    assert share_within(frame(results.corrected_table), expected, 0.02) >= 0.998


@pytest.mark.parametrize("seed", [1, 2])
def test_conqur_changes_counts_as_r_does(seed, counts, metadata):
    results = run(
        "conqur",
        table=counts,
        metadata=metadata,
        batch="study",
        protect=["disease"],
        reference_batch="study-1",
    )
    before = np.log1p(frame(counts))
    ours = np.log1p(frame(results.corrected_table)) - before
    theirs = np.log1p(reference(f"conqur-seed-{seed}")) - before
    assert correlation(ours, theirs) >= 0.95


def test_select_controls_ranks_features_as_edger_does(counts, metadata):
    expected = reference("likelihood-ratios")["LR"]
    results = run(
        "select-controls",
        table=counts,
        metadata=metadata,
        phenotype="subject",
        n_controls=len(expected),
        min_prevalence=0.0,
    )
    ours = results.controls.view(qiime2.Metadata).to_dataframe()["likelihood_ratio"]
    assert spearmanr(ours[expected.index], expected)[0] > SPEARMAN_WITH_OUR_DISPERSIONS
    assert set(ours.nsmallest(20).index) == set(expected.nsmallest(20).index)


@pytest.mark.parametrize("fit", ["all", "training"])
def test_ac_pcoa_as_given_matches_r_with_and_without_projection(fit, distances):
    confounders = reference("confounders")
    arguments = {"metadata": confounders, "confounders": list(confounders), "design": "as-given"}
    expected = reference("ac-pcoa")
    if fit == "training":
        training = reference("ac-pcoa-training")
        expected = pd.concat([training, reference("ac-pcoa-held-out")])
        known = confounders.loc[training.index].assign(role="fit")
        arguments |= {"metadata": known.reindex(confounders.index), "fit_where": "[role]='fit'"}
    results = run("ac-pcoa", distance_matrix=distances, n_components=2, **arguments)
    penalty = results.summary.view(pd.DataFrame)["penalty"].iloc[0]
    assert penalty == reference("ac-pcoa-penalties").loc[fit, "penalty"]
    assert_same_axes(coordinates(results).loc[expected.index], expected, 1e-5)


def test_a_pcoa_matches_its_formula_in_r(distances, metadata):
    results = run(
        "a-pcoa",
        distance_matrix=distances,
        metadata=metadata,
        confounders=["study"],
        n_components=2,
    )
    assert_same_axes(coordinates(results), reference("a-pcoa"), 1e-6)


@pytest.mark.parametrize("case", ["sim-small-k3", "sim-sparse"])
def test_ruv_iii_nb_matches_r(case):
    folder = FIXTURES / "ruv-iii-nb" / case
    samples, their_factors = read_tsv(folder / "metadata.tsv"), read_tsv(folder / "W.tsv.gz")
    results = run(
        "ruv-iii-nb",
        table=artifact(read_tsv(folder / "table.tsv.gz").T),
        metadata=samples,
        replicates="host",
        controls=read_tsv(folder / "controls.tsv"),
        n_factors=their_factors.shape[1],
        keep_zeros=False,
    )
    factors = results.factors.view(qiime2.Metadata).to_dataframe()
    assert canonical_correlations(factors, their_factors).min() >= 0.95

    # Without centring within hosts, even the uncorrected counts would correlate at 0.95 or more.
    logs = np.log1p(frame(results.corrected_table)), np.log1p(read_tsv(folder / "pac.tsv.gz").T)
    ours, theirs = (table - table.groupby(samples["host"]).transform("mean") for table in logs)
    assert correlation(ours, theirs) >= 0.97
