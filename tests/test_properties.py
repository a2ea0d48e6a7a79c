"""What must hold for any shape, sparsity and design. The examples are seeded."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from skbio.stats.composition import clr

from benchmarks.inputs import design_from
from q2_bgcorrect.core.methods.recipe import Recipe, recipe_names
from q2_bgcorrect.core.methods.restore import undo_transform
from q2_bgcorrect.core.methods.saved import SavedCorrection, can_be_saved
from q2_bgcorrect.core.methods.transforms.log_ratio import Clr, Log
from q2_bgcorrect.core.numerics import pca
from q2_bgcorrect.core.numerics.centred import Centred
from q2_bgcorrect.core.numerics.distances import METRICS
from q2_bgcorrect.core.numerics.matrix import EVERY, Dense
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.table import Scale, Table

SEEDED = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
USABLE = recipe_names(lambda recipe: recipe.gives_usable_table)
ON_LOG_SCALE = [name for name in USABLE if name.startswith("clr+")] + ["log+combat", "vst+dcc"]
ONE_OF_EACH = [name for name in USABLE if "+" not in name] + ON_LOG_SCALE


@st.composite
def counts(draw, n_samples=None):
    """Features of very different prevalence and abundance. No sample is empty."""
    shape = n_samples or draw(st.integers(2, 30)), draw(st.integers(6, 60))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    density, spread = draw(st.sampled_from([0.05, 0.3, 0.7, 3])), draw(st.sampled_from([0.5, 3]))
    values = np.ceil(rng.lognormal(2, spread, shape))
    values *= rng.random(shape) < density * rng.exponential(size=shape[1])
    values[:, :2] += rng.integers(1, 50, (shape[0], 2))
    frame = pd.DataFrame(values).rename(index="s{:02}".format, columns="f{:02}".format)
    return Table.from_frame(frame, Scale.COUNTS)


@st.composite
def studies(draw):
    """Uneven batches in a shuffled order, with replicates and a column to protect."""
    sizes = draw(st.lists(st.integers(2, 30), min_size=2, max_size=5))
    table = draw(counts(sum(sizes)))
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    columns = {
        "batch": rng.permutation(np.repeat(list("abcde")[: len(sizes)], sizes)),
        "pair": np.arange(sum(sizes)) // 2,
        "age": rng.normal(size=sum(sizes)),
    }
    metadata, protect = (
        pd.DataFrame(columns, table.sample_ids),
        draw(st.sampled_from([[], ["age"]])),
    )
    return table, design_from(
        metadata, table.sample_ids, batch="batch", replicates="pair", protect=protect
    )


def fitted(name, table, design):
    """The recipe and its result. A clear refusal is right too, but shows nothing."""
    recipe = Recipe.named(name)
    if name == "conqur":  # Its regressions are slow, and have tests of their own.
        design = replace(design, protect=None)
    try:
        return recipe, recipe.fit_abundances(table, design), design
    except InputError:
        return assume(False)


@SEEDED
@given(counts(), st.booleans())
def test_a_sparse_matrix_answers_as_its_dense_values_do(table, log_scale):
    with mock.patch("q2_bgcorrect.core.numerics.sparse.DENSE_FOR_LOGS", 2):
        sparse = Clr().fit_transform(table).values if log_scale else table.values
    if log_scale:
        shares = table.proportions().values.dense()
        assert_close(sparse.dense(), clr(shares + 0.65 * shares[shares > 0].min()), 1e-10)
    values, rng = sparse.dense(), np.random.default_rng(0)
    left, right = rng.normal(size=(3, len(values))), rng.normal(size=(values.shape[1], 3))
    rows, weights = rng.permutation(len(values))[1:], rng.random(values.shape[1])
    columns, some = rng.permutation(values.shape[1])[2:], slice(1, 4)
    for matrix in (sparse, Dense(values)):
        for found, expected in (
            (matrix.totals, values.sum(axis=1)),
            (matrix.times(right), values @ right),
            (matrix.weighted_sums(left), left @ values),
            (matrix.take(rows).take_features(columns).dense(), values[rows][:, columns]),
            (matrix.scaled(left[0]).dense(), values * left[0][:, None]),
            (matrix.feature_block(some), values[:, some]),
            (matrix.row_products(some, EVERY, weights), values[some] * weights @ values.T),
            (matrix.squares_about(weights, rows), np.square(values[rows] - weights).sum(axis=0)),
            (matrix.sum_of_squares(), np.square(values).sum()),
        ):
            np.testing.assert_allclose(found, expected, 1e-9, 1e-7)


@SEEDED
@given(counts())
def test_distances_match_scipy(table):
    values, logs = table.values.dense(), Clr().fit_transform(table).values
    for metric, ours, theirs in (
        ("braycurtis", table.values, values),
        ("cityblock", table.values, values),
        ("jaccard", table.values, values > 0),
        ("euclidean", logs, logs.dense()),
    ):
        np.testing.assert_allclose(
            METRICS[metric](ours), squareform(pdist(theirs, metric)), 1e-8, 1e-9
        )


@SEEDED
@given(counts(), st.sampled_from([0, 1000]))
def test_components_of_sparse_logs_match_a_full_svd(table, largest_gram):
    logs = Log().fit_transform(table).values
    centred = logs.dense() - logs.dense().mean(axis=0)
    with mock.patch.object(pca, "LARGEST_GRAM", largest_gram):
        found = pca.principal_components(Centred.of(logs), 1)
    np.testing.assert_allclose(np.linalg.norm(found.scores), np.linalg.norm(centred, 2), 1e-8)


@SEEDED
@given(counts(), st.sampled_from(["clr", "log", "log-cpm"]))
def test_an_uncorrected_round_trip_is_exact(table, name):
    logs = Recipe.named(name).transform.fit_transform(table)
    stored = logs.with_values(Dense(logs.values.dense()))
    assert undo_transform(stored, table, None, Scale.COUNTS).to_frame().equals(table.to_frame())


@pytest.mark.parametrize("name", ONE_OF_EACH)
@settings(SEEDED, max_examples=8)
@given(studies())
def test_counts_stay_whole_and_no_sample_is_emptied(name, study):
    recipe, result, _ = fitted(name, *study)
    before, after = study[0].values.dense(), result.detections.dense()
    assert (result.detections.stored.data >= 1).all()
    assert (after == np.rint(after)).all()
    assert after.any(axis=1).all()
    assert not (recipe.correction.keeps_zeros and after[before == 0].any())
    assert recipe.correction.models_counts or (after.sum(axis=1) == before.sum(axis=1)).all()


@pytest.mark.parametrize("name", ON_LOG_SCALE)
@settings(SEEDED, max_examples=8)
@given(studies())
def test_a_recipe_gives_what_its_steps_give_on_dense_values(name, study):
    table = study[0].observed()
    recipe, _, design = fitted(name, table, study[1])
    assume(design.protect is None or recipe.protects)
    logs = recipe.transform.transform(table)
    if hasattr(recipe.correction, "controls"):  # Dense values cannot always tell what was absent.
        recipe.correction.controls = list(table.feature_ids[recipe.correction.controls_])
    dense = replace(recipe.correction).fit_transform(
        logs.with_values(Dense(logs.values.dense())), design
    )
    assert_close(recipe.values(table, design).values.dense(), dense.values.dense(), 1e-6)


@pytest.mark.parametrize("name", [name for name in ONE_OF_EACH if can_be_saved(Recipe.named(name))])
@settings(SEEDED, max_examples=8)
@given(studies(), st.randoms())
def test_a_stored_correction_gives_the_same_counts_in_any_order(name, study, random):
    table, design = study[0], replace(study[1], protect=None)
    _, expected, _ = fitted(name, table, design)
    document, arrays = SavedCorrection.fit(Recipe.named(name), table, design).to_parts()
    saved = SavedCorrection.from_parts(json.loads(json.dumps(document)), arrays)
    rows, columns = (np.array(random.sample(range(size), size)) for size in table.shape)
    shuffled = table.take(rows[1:]).take_features(columns)
    applied, _ = saved.apply(shuffled, design.take(rows[1:]).batch)
    assert applied.to_frame().equals(expected.to_frame().iloc[rows[1:], columns])
