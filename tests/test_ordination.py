"""AC-PCoA and aPCoA, against the R packages, the paper's simulations and exact algebra."""

import numpy as np
import pandas as pd
import pytest
import qiime2
import scipy.linalg
import skbio
from helpers import (
    assert_close,
    assert_same_axes,
    export,
    plugin,
    read_tsv,
    run,
    shared,
    shared_frame,
    shared_metadata,
)
from scipy.spatial.distance import pdist, squareform

from q2_bgcorrect.core.evaluate.ordination_criteria import kmeans_nmi
from q2_bgcorrect.core.evaluate.permutation import Term, anosim
from q2_bgcorrect.core.methods.ordination import kernels
from q2_bgcorrect.core.methods.ordination.a_pcoa import residual_axes
from q2_bgcorrect.core.methods.ordination.ac_pcoa import adjusted_axes
from q2_bgcorrect.core.numerics.distances import METRICS
from q2_bgcorrect.core.numerics.gower import Gower
from q2_bgcorrect.core.numerics.matrix import Dense
from q2_bgcorrect.core.numerics.sparse import Sparse
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.columns import as_labels
from q2_bgcorrect.core.study.simulate import simulate_studies


def matrix_artifact(values, ids):
    return qiime2.Artifact.import_data("DistanceMatrix", skbio.DistanceMatrix(values, list(ids)))


def coordinates(results):
    return results.pcoa.view(skbio.OrdinationResults).samples


def oak(distance="d2star"):
    matrix = shared_frame(f"data/white-oak/distance-{distance}.tsv.gz")
    return matrix_artifact(np.ascontiguousarray(matrix), matrix.index)


def reference(name):
    return read_tsv(shared(f"reference/ac-pcoa/{name}.tsv"))


@pytest.fixture(scope="module")
def oak_metadata():
    return shared_metadata("data/white-oak/metadata.tsv")


@pytest.fixture(scope="module")
def as_given():
    matrix = shared_metadata("data/white-oak/confounder-matrix.tsv")
    return {"metadata": matrix, "confounders": list(matrix), "design": "as-given"}


@pytest.fixture(scope="module")
def studies(simulation):
    values = METRICS["braycurtis"](simulation.table.proportions().values)
    return {
        "distance_matrix": matrix_artifact(values, simulation.table.sample_ids),
        "metadata": simulation.metadata,
        "confounders": ["study"],
    }


@pytest.mark.parametrize("distance", ["d2star", "d2shepp", "cvtree", "manhattan"])
def test_as_given_matches_r(distance, as_given):
    results = run("ac-pcoa", distance_matrix=oak(distance), n_components=2, **as_given)
    expected, summary = reference("summary").loc[distance], results.summary.view(pd.DataFrame)
    assert summary["penalty"][0] == expected["lambda"]
    assert_close(summary["ratio"], expected.filter(like="penalty-ratio"), 1e-6)
    assert_same_axes(coordinates(results), reference(f"ac-pcoa-{distance}"), 1e-5)


def test_projection_matches_r_and_needs_no_confounder_values(as_given):
    parts = [reference(f"prediction-lambda-to-20-{part}") for part in ("training", "test")]
    metadata = as_given["metadata"].assign(role="fit")
    metadata.loc[parts[1].index] = np.nan
    results = run(
        "ac-pcoa",
        distance_matrix=oak(),
        n_components=2,
        fit_where="[role]='fit'",
        **as_given | {"metadata": metadata},
    )
    assert results.summary.view(pd.DataFrame)["penalty"][0] == 9.8
    expected = pd.concat(parts)
    assert_same_axes(coordinates(results).loc[expected.index], expected, 1e-5)


def test_a_pcoa_matches_the_formula_with_an_intercept(oak_metadata):
    results = run(
        "a-pcoa",
        distance_matrix=oak(),
        metadata=oak_metadata,
        confounders=["batch"],
        n_components=2,
    )
    assert_same_axes(coordinates(results), reference("apcoa-d2star-intercept-axes"), 1e-6)


def test_the_default_design_frees_the_oak_axes_of_batch(oak_metadata, tmp_path):
    common = {"metadata": oak_metadata, "confounders": ["batch"], "n_components": 2}
    ordinations = [
        run("ac-pcoa", distance_matrix=oak(), penalty=penalty, **common).pcoa
        for penalty in (0.0, None)
    ]
    report = run(
        "ordination-report",
        ordinations=ordinations,
        labels=["plain", "adjusted"],
        phenotype="continental-origin",
        **common,
    )
    folder = export(report.visualization, tmp_path)
    criteria, shares = read_tsv(folder / "criteria.tsv"), read_tsv(folder / "r-squared.tsv")
    vegan = reference("summary").loc["d2star"]
    assert_close(criteria.loc["plain", "ANOSIM R"], vegan["anosim-r-before"], 1e-4)
    assert_close(shares.loc["plain", "batch"], vegan.filter(like="batch-r2-before"), 1e-6)
    assert criteria.loc["adjusted", "ANOSIM R"] >= 0.64
    assert shares.loc["adjusted", "batch"].max() <= 0.05


def labs_with_types(rng, shared_part, draw, spread):
    """Five labs, each with an effect on all its samples and another on some of them."""
    size, width = shared_part.shape
    return np.vstack(
        [
            shared_part
            + 2.5 * (draw(size=width) + np.outer(spread(), draw(size=width)))
            + 0.25 * draw(size=(size, width))
            for _ in range(5)
        ]
    )


def setting_one(rng):
    types = np.repeat(range(3), 3)
    signal = rng.uniform(-3, 3, (3, 2))[types] @ rng.normal(size=(2, 400))
    values = labs_with_types(
        rng, signal, rng.normal, lambda: rng.uniform(0, 2, 9) * (rng.permutation(9) < 3)
    )
    return (
        METRICS["spearman"](Dense(np.exp(values / 4))),
        np.repeat(range(5), 9),
        np.tile(types, 5),
        None,
    )


def setting_two(rng):
    first = (np.arange(10) - 4.5) / np.arange(10).std()
    covariance = 0.25 * np.exp(-(np.subtract.outer(first, first) ** 2) / 4)
    second = rng.multivariate_normal(np.zeros(10), covariance) * np.sqrt(rng.exponential())
    signal = np.column_stack([first, second]) @ rng.laplace(size=(2, 400))
    values = labs_with_types(rng, signal, rng.laplace, lambda: rng.uniform(0, 2, 10))
    types = np.tile(range(10), 5)
    return METRICS["manhattan"](Dense(values)), np.repeat(range(5), 10), types, types


def setting_three(rng):
    group, lab = np.repeat([0, 1], 25), np.arange(50) % 2
    effects = rng.normal(size=(2, 100)) * (rng.random((2, 100)) < 0.8)
    means = np.exp(rng.normal(size=100) + np.column_stack([0.6 * group, 1.5 * lab]) @ effects)
    counts = [rng.multinomial(10_000, rng.dirichlet(150 * row / row.sum())) for row in means]
    return METRICS["braycurtis"](Sparse.of(np.array(counts) / 10_000)), lab, group, None


@pytest.mark.parametrize("setting", [setting_one, setting_two, setting_three])
def test_ac_pcoa_beats_pcoa_in_the_papers_simulations(setting):
    scores = []
    for seed in range(5):
        distances, lab, truth, replicates = setting(np.random.default_rng(seed))
        kernel = kernels.confounder_kernel(
            as_labels(pd.Series(lab)).to_frame("lab"),
            None if replicates is None else as_labels(pd.Series(replicates)),
        )
        fits = [adjusted_axes(Gower.of(distances), kernel, 2, p).coordinates for p in (0, None)]
        labels = as_labels(pd.Series(truth))
        scores.append(
            [[anosim(squareform(pdist(z)), labels).value, kmeans_nmi(z, truth)] for z in fits]
        )
    plain, adjusted = np.mean(scores, axis=0)
    assert (adjusted > plain + 0.1).all()


def test_on_euclidean_distances_it_is_ac_pca():
    rng = np.random.default_rng(0)
    confounders = pd.DataFrame(rng.normal(size=(40, 2)) / 6, columns=["a", "b"])
    values = rng.normal(size=(40, 12)) + 9 * confounders.to_numpy() @ rng.normal(size=(2, 12))
    kernel = kernels.confounder_kernel(confounders, design="as-given")
    axes = adjusted_axes(Gower.of(squareform(pdist(values))), kernel, 3, 2.5)
    x, y = values - values.mean(axis=0), (confounders - confounders.mean()).to_numpy()
    loadings = scipy.linalg.eigh(x.T @ x - 2.5 * x.T @ y @ y.T @ x)[1][:, :-4:-1]
    assert_same_axes(axes.coordinates, x @ loadings, 1e-8)


DESIGNS = [
    {},
    {"confounders": ["study", "age"]},
    {"replicates": "subject"},
    {"confounders": ["study", "age"], "kernel": "gaussian"},
]


@pytest.mark.parametrize("options", DESIGNS)
def test_the_scale_of_the_distances_only_rescales_the_result(options, studies):
    matrix = studies["distance_matrix"].view(skbio.DistanceMatrix)
    small = matrix_artifact(matrix.data * 1e-4, matrix.ids)
    first = run("ac-pcoa", **studies | options)
    second = run("ac-pcoa", **studies | options | {"distance_matrix": small})
    assert_close(coordinates(second) * 1e4, coordinates(first), 1e-8)
    summary = first.summary.view(pd.DataFrame)
    assert (summary["ratio"] <= summary["ratio_limit"]).all()


@pytest.fixture(scope="module")
def large():
    studies = simulate_studies(1500, 200, 5, replicates=3, seed=4)
    gower = Gower.of(METRICS["braycurtis"](studies.table.proportions().values))
    labels = studies.metadata[["study", "subject"]].apply(as_labels)
    return gower, labels.assign(age=studies.metadata["age"])


@pytest.mark.parametrize("design", ["between-groups", "replicates", "gaussian"])
def test_the_iterative_solution_is_the_exact_one(design, large):
    gower, columns = large
    kernel = kernels.confounder_kernel(
        columns[["study", "age"]],
        columns["subject"] if design == "replicates" else None,
        kernel="gaussian" if design == "gaussian" else "linear",
    )
    exact, quick = (adjusted_axes(gower, kernel, 2, exact=flag) for flag in (True, False))
    assert quick.error > 0
    assert quick.penalty == pytest.approx(exact.penalty, rel=2e-3)
    assert_close(quick.coordinates, exact.coordinates, 1e-3 * np.abs(exact.coordinates).max())


def test_iterative_a_pcoa_is_the_exact_one(large):
    gower, columns = large
    few, many = (residual_axes(gower, columns[["study"]], count) for count in (3, 60))
    assert_close(few, many[:, :3], 1e-6)


@pytest.mark.parametrize("rank", [2, 3, 40, 97, 100, 103, 130])
def test_a_pcoa_solves_euclidean_distances_of_any_rank(rank):
    rng = np.random.default_rng(rank)
    points, batch = rng.normal(size=(600, rank)), as_labels(pd.Series(np.arange(600) % 4))
    gower, residuals = (
        Gower.of(squareform(pdist(points))),
        points - pd.DataFrame(points).groupby(batch.cat.codes).transform("mean"),
    )
    if rank < 3:
        with pytest.raises(InputError, match="maximum is 2"):
            residual_axes(gower, batch.to_frame("batch"), 3)
        return
    left, singular, _ = np.linalg.svd(residuals, full_matrices=False)
    assert_same_axes(
        residual_axes(gower, batch.to_frame("batch"), 3), (left * singular)[:, :3], 1e-6
    )


def test_anosim_and_permanova_match_scikit_bio(simulation):
    matrix = skbio.DistanceMatrix(METRICS["jaccard"](simulation.table.values))
    labels = as_labels(simulation.metadata["disease"])
    theirs = skbio.stats.distance.anosim(matrix, list(labels), permutations=0)["test statistic"]
    assert_close(anosim(matrix.data, labels).value, theirs, 1e-10)
    f = skbio.stats.distance.permanova(matrix, list(labels), permutations=0)["test statistic"]
    assert_close(
        Term(labels, [], []).measure(Gower.of(matrix.data)).value, f / (f + len(labels) - 2), 1e-10
    )


def test_pcoa_distance_is_euclidean_on_the_axes(studies):
    results = run("ac-pcoa", **studies)
    matrix = run("pcoa-distance", pcoa=results.pcoa, n_components=2).distance_matrix
    expected = squareform(pdist(coordinates(results).iloc[:, :2]))
    assert_close(matrix.view(skbio.DistanceMatrix).data, expected, 1e-10)


@pytest.mark.parametrize("count", [2, 3])
def test_emperor_plots_it(count, studies, tmp_path):
    pcoa = run("ac-pcoa", n_components=count, **studies).pcoa
    plot = plugin("emperor").actions["plot"](pcoa, qiime2.Metadata(studies["metadata"]))
    assert "sample-01" in (export(plot.visualization, tmp_path) / "emperor.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 72}, "maximum is 71"),
        ({"fit_where": "[study]='nowhere'"}, "picks 0 samples"),
        ({"fit_where": "[study]='study-1'"}, "only one batch"),
        ({"design": "as-given"}, "must hold only finite numbers"),
        ({"replicates": "noise"}, "no replicates|spans two values"),
        ({"replicates": "study"}, "spans two values"),
        ({"bandwidth": 1.0}, "only together with"),
    ],
)
def test_refusals(options, message, studies):
    with pytest.raises(InputError, match=message):
        run("ac-pcoa", **studies | options)
