"""clr, pca-correct, combat and the PC correlations, against the R originals."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    FIXTURES,
    artifact,
    assert_close,
    assert_same_axes,
    export,
    frame,
    read_tsv,
    reference_table,
    run,
)
from skbio import OrdinationResults
from skbio.stats.composition import clr

from q2_bgcorrect.core.numerics.centred import Centred
from q2_bgcorrect.core.numerics.eigen import top_eigenpairs
from q2_bgcorrect.core.numerics.matrix import Dense
from q2_bgcorrect.core.numerics.pca import principal_components


@pytest.fixture(scope="module")
def simulated():
    values = read_tsv(FIXTURES / "combat/input.tsv")
    return artifact(values, "Unconstrained"), read_tsv(FIXTURES / "combat/metadata.tsv")


def test_clr_matches_r(stool):
    assert_close(frame(stool.clr), reference_table("clr"), 1e-6)


def test_a_given_pseudocount_is_in_reads_for_counts(simulation):
    counts = simulation.table.to_frame()
    result = run("clr", table=artifact(counts), pseudocount=1).transformed_table
    assert_close(frame(result), clr(counts + 1), 1e-9)


def test_pca_correct_matches_r(stool):
    corrected, components = run("pca-correct", table=stool.clr)
    assert_close(frame(corrected), reference_table("pca-correct-3"), 1e-6)
    expected = reference_table("clr-pcs").T.iloc[:, :3]
    assert_same_axes(components.view(OrdinationResults).samples, expected, 1e-6)


def test_pca_correct_matches_r_on_simulated_input(simulated):
    corrected = run("pca-correct", table=simulated[0]).corrected_table
    assert_close(frame(corrected), read_tsv(FIXTURES / "combat/pca-correct.tsv"), 1e-6)


@pytest.mark.parametrize("shape", [(1100, 1050), (1050, 1100), (30, 200), (200, 30)])
def test_each_route_to_the_components_agrees_with_a_full_svd(shape):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(shape[0], 4)) @ rng.normal(size=(4, shape[1]))
    values += rng.normal(5, 1, shape)
    left, singular, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    assert_same_axes(
        principal_components(Centred.of(Dense(values)), 3).scores, (left * singular)[:, :3], 1e-5
    )


def test_correlations_match_variance_partition(stool, tmp_path):
    (report,) = run(
        "pc-covariate-heatmap", table=stool.clr, metadata=stool.metadata, n_components=10
    )
    ours = read_tsv(export(report, tmp_path) / "correlations.tsv")
    expected = reference_table("pc-cancor").T
    assert_close(ours[expected.columns], expected, 1e-6)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("combat", {}),
        ("combat-protect", {"protect": ["donor"]}),
        ("combat-mean-only", {"mean_only": True}),
        ("combat-nonparametric", {"parametric": False}),
        ("combat-ref", {"reference_batch": "none"}),
    ],
)
def test_combat_matches_sva(stool, name, settings):
    table, metadata = stool.clr, stool.metadata
    (corrected,) = run("combat", table=table, metadata=metadata, batch="preservative", **settings)
    assert_close(frame(corrected), reference_table(name), 1e-5)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("plain", {}),
        ("protect", {"protect": ["disease", "age"]}),
        ("mean-only", {"mean_only": True}),
        ("nonparametric", {"parametric": False}),
        ("reference", {"reference_batch": "study-2"}),
    ],
)
def test_combat_matches_sva_on_simulated_input(simulated, name, settings):
    table, metadata = simulated
    (corrected,) = run("combat", table=table, metadata=metadata, batch="study", **settings)
    assert_close(frame(corrected), read_tsv(FIXTURES / f"combat/{name}.tsv"), 1e-5)


@pytest.mark.parametrize("typed", ["2", "2.0", "02", " 2"])
def test_a_numbered_reference_batch_is_a_label(simulated, typed):
    table, metadata = simulated
    numbered = metadata.assign(study=metadata["study"].str[-1].astype(float))
    (corrected,) = run(
        "combat", table=table, metadata=numbered, batch="study", reference_batch=typed
    )
    assert_close(frame(corrected), read_tsv(FIXTURES / "combat/reference.tsv"), 1e-5)


def test_a_batch_of_one_needs_mean_only(simulated):
    table, metadata = simulated
    metadata = metadata.assign(study=["alone", *metadata["study"][1:]])
    with pytest.raises(ValueError, match=r"'alone'.*mean_only"):
        run("combat", table=table, metadata=metadata, batch="study")
    (corrected,) = run("combat", table=table, metadata=metadata, batch="study", mean_only=True)
    assert np.isfinite(frame(corrected)).all().all()


def test_a_constant_feature_passes_through_combat_and_harms_no_other(simulated):
    table, metadata = simulated
    padded = artifact(frame(table).assign(constant=2.5), "Unconstrained")
    corrected = frame(run("combat", table=padded, metadata=metadata, batch="study")[0])
    assert (corrected.pop("constant") == 2.5).all()
    assert_close(corrected, read_tsv(FIXTURES / "combat/plain.tsv"), 1e-5)


def test_the_heatmap_shrinks_its_default_and_counts_empty_cells(simulated, tmp_path):
    table, metadata = simulated
    small = artifact(frame(table).iloc[:8], "Unconstrained")
    metadata = metadata.assign(
        age=metadata["age"].mask(pd.Series(np.arange(24) < 2, metadata.index))
    )
    folder = export(run("pc-covariate-heatmap", table=small, metadata=metadata)[0], tmp_path)
    assert len(read_tsv(folder / "correlations.tsv")) == 7
    assert "It is empty for 2 samples" in (folder / "index.html").read_text()


def test_every_copy_of_a_repeated_eigenvalue_is_found():
    rows = np.arange(1200)
    values = np.c_[3 * np.eye(15)[rows // 2 % 15], np.eye(20)[rows // 60] * np.linspace(3.3, 1, 20)]
    gram = (values - values.mean(axis=0)) @ (values - values.mean(axis=0)).T
    found, vectors = top_eigenpairs(lambda v: gram @ v, 1200, 10, 1e-9)
    assert_close(found, np.linalg.eigvalsh(gram)[:-11:-1], 1e-6)
    assert_close(vectors.T @ vectors, np.eye(10), 1e-7)
