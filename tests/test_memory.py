"""Sparse tables stay sparse, and a job that cannot fit is refused once, as a whole."""

import re

import biom
import numpy as np
import pandas as pd
import pytest
import qiime2
import scipy.sparse
from every_action import actions_with, example
from helpers import plugin, run

from benchmarks.inputs import design_from
from q2_bgcorrect.artifacts.biom_io import StoredTable
from q2_bgcorrect.core.methods.distances import Distances
from q2_bgcorrect.core.methods.recipe import Recipe, recipe_names
from q2_bgcorrect.core.numerics import matrix
from q2_bgcorrect.core.numerics.sparse import Sparse
from q2_bgcorrect.core.runtime import resources
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.simulate import simulate_studies
from q2_bgcorrect.core.study.table import Table


def allow(monkeypatch, gigabytes):
    monkeypatch.setattr(resources, "available_memory", lambda: gigabytes * 1e9)
    monkeypatch.setattr("q2_bgcorrect.core.study.size.BYTES_PER_THREAD", 0)


def sparse_artifact(values, sample_ids, kind="Frequency"):
    features = [f"f{number}" for number in range(values.shape[1])]
    table = biom.Table(values.T, features, list(sample_ids))
    return qiime2.Artifact.import_data(f"FeatureTable[{kind}]", table)


@pytest.fixture(scope="module")
def long_tail():
    """Counts of which a few features are common, and 40,000 are in a sample or two."""
    studies = simulate_studies(240, 40, 4, zeros=0.3, replicates=3, seed=3)
    rng, size = np.random.default_rng(0), 60_000
    cells = rng.integers(240, size=size), np.arange(size) % 40_000
    tail = scipy.sparse.csr_matrix((rng.integers(1, 4, size).astype(float), cells))
    values = scipy.sparse.hstack([studies.table.detections.stored, tail], "csr")
    table = sparse_artifact(values, studies.table.sample_ids)
    return {"table": table, "metadata": studies.metadata, "batch": "study"}


@pytest.fixture
def nothing_dense(monkeypatch):
    """Fails on a dense block of over a fifth of the `long_tail` table."""

    def guard(make):
        def guarded(*arguments, **settings):
            block = make(*arguments, **settings)
            assert not isinstance(block, np.ndarray) or block.size < 240 * 40_000 / 5
            return block

        return guarded

    for name in ("dense", "row_block", "feature_block", "for_trees"):
        monkeypatch.setattr(Sparse, name, guard(getattr(Sparse, name)))
    monkeypatch.setattr(matrix, "fill_rows", guard(matrix.fill_rows))


ONE_FOR_EACH_CORRECTION = {
    Recipe.named(name).correction.name: name
    for name in reversed(recipe_names(lambda recipe: recipe.gives_usable_table))
}


@pytest.mark.usefixtures("nothing_dense")
@pytest.mark.parametrize("recipe", ONE_FOR_EACH_CORRECTION.values())
def test_no_recipe_makes_a_sparse_table_dense(recipe, long_tail):
    steps, table = Recipe.named(recipe), long_tail["table"].view(Table)
    roles = {"batch": "study", "replicates": "subject", "protect": ["disease"] * steps.uses_labels}
    corrected = steps.fit_abundances(
        table, design_from(long_tail["metadata"], table.sample_ids, **roles)
    )
    assert corrected.values.density < 2 * table.values.density


@pytest.mark.usefixtures("nothing_dense")
def test_correct_and_its_report_make_nothing_dense(long_tail):
    corrected, _ = run("correct", phenotype="disease", replicates="subject", **long_tail)
    assert list(corrected.view(Table).values.totals) == list(
        long_tail["table"].view(Table).values.totals
    )


@pytest.mark.usefixtures("nothing_dense")
@pytest.mark.parametrize("metric", ["braycurtis", "jaccard", "euclidean", "spearman"])
def test_distances_make_nothing_dense(metric, long_tail):
    matrix = run("distance", table=long_tail["table"], metric=metric).distance_matrix
    assert (matrix.view(Distances).values > 0).sum() == 240 * 239


@pytest.mark.parametrize("action", actions_with("table"))
def test_a_job_that_cannot_fit_is_refused_before_any_value_is_read(action, monkeypatch):
    arguments = example(action)
    allow(monkeypatch, 0)
    monkeypatch.setattr(StoredTable, "read", None)
    with pytest.raises(
        InputError, match=r"needs about 0\.\d GB of memory, and 0\.0 GB is available"
    ):
        run(action, **arguments)


@pytest.mark.parametrize(
    ("action", "settings", "gigabytes"),
    [
        ("clr", {}, 0.06),
        ("correct", {}, 0.04),
        ("correct", {"recipe": "clr+combat"}, 0.04),
        ("lodo_evaluate", {"phenotype": "disease", "recipes": ["clr"], "model": "ridge"}, 0.2),
    ],
)
def test_the_filter_that_a_refusal_advises_is_enough(
    action, settings, gigabytes, long_tail, monkeypatch
):
    allow(monkeypatch, gigabytes)
    arguments = {"table": long_tail["table"]} if action == "clr" else long_tail | settings
    with pytest.raises(InputError, match="would fit") as refusal:
        run(action, **arguments, threads=1)
    kept, least = re.search(
        r"the ([\d,]+) features .*filter-features --p-min-samples (\d+)`", str(refusal.value)
    ).groups()
    filter_features = plugin("feature-table").actions["filter_features"]
    (filtered,) = filter_features(long_tail["table"], min_samples=int(least))
    assert f"{filtered.view(biom.Table).shape[0]:,}" == kept
    assert run(action, **arguments | {"table": filtered}, threads=1)


@pytest.mark.parametrize(
    ("action", "kind", "advice"),
    [
        ("clr", "RelativeFrequency", "takes only counts"),
        ("pca-correct", "Unconstrained", "give the counts to `correct`"),
    ],
)
def test_no_filter_is_advised_for_a_table_that_it_would_refuse(
    action, kind, advice, long_tail, monkeypatch
):
    table = qiime2.Artifact.import_data(
        f"FeatureTable[{kind}]", long_tail["table"].view(biom.Table)
    )
    allow(monkeypatch, 0.06)
    with pytest.raises(InputError, match=advice):
        run(action, table=table, threads=1)


def test_too_many_samples_for_their_distances_are_told_how_many_fit(monkeypatch):
    table = sparse_artifact(scipy.sparse.csr_matrix(np.ones((9000, 20))), map(str, range(9000)))
    allow(monkeypatch, 0.3)
    with pytest.raises(InputError, match=r"would fit with about [45],\d{3} samples"):
        run("distance", table=table, metric="braycurtis", threads=1)


def test_conqur_refuses_to_fill_more_zeros_than_fit(monkeypatch):
    rng, ids = np.random.default_rng(0), pd.Index([f"s{n}" for n in range(1010)], name="id")
    rich = np.arange(1010) < 10
    counts = 20.0 * (rng.random((1010, 3000)) < np.where(rich, 1, 0.01)[:, None])
    arguments = {
        "table": sparse_artifact(scipy.sparse.csr_matrix(counts), ids),
        "metadata": pd.DataFrame({"run": np.where(rich, "rich", "poor")}, ids),
        "batch": "run",
    }
    allow(monkeypatch, 0.1)
    with pytest.raises(InputError, match=r"Filling up to 2,9\d\d,\d{3} zeros.*poorer"):
        run("conqur", reference_batch="rich", **arguments)
    assert run("conqur", reference_batch="poor", **arguments)
