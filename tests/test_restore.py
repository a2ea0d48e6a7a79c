"""The way back from the log scale."""

import numpy as np
import pandas as pd
import pytest
import qiime2
from helpers import artifact, assert_close, frame, run, shared

from q2_bgcorrect.core.methods import registry
from q2_bgcorrect.core.methods.abundances import refilled
from q2_bgcorrect.core.numerics.apportion import apportion
from q2_bgcorrect.core.numerics.sparse import Sparse
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.table import Scale, Table

LOG_TRANSFORMS = [name for name, step in registry.transforms().items() if step.log_base]


@pytest.fixture(scope="module")
def counts(simulation):
    return artifact(simulation.table.to_frame())


@pytest.fixture(scope="module")
def corrected(simulation, counts):
    (logs,) = run("clr", table=counts)
    return run("combat", table=logs, metadata=simulation.metadata, batch="study").corrected_table


@pytest.mark.parametrize("transform", sorted(set(LOG_TRANSFORMS) - {"log"}))
def test_an_uncorrected_round_trip_is_exact(counts, transform):
    (restored,) = run("to-frequency", table=run(transform, table=counts)[0], reference=counts)
    assert frame(restored).equals(frame(counts))


def test_an_artifact_from_2020_makes_the_round_trip():
    counts = qiime2.Artifact.load(shared("data/moving-pictures-qza/table.qza"))
    (restored,) = run("to-frequency", table=run("clr", table=counts)[0], reference=counts)
    assert frame(restored).equals(frame(counts))


def test_zeros_and_totals_are_kept_through_a_correction(counts, corrected):
    before, after = frame(counts), frame(run("to-frequency", table=corrected, reference=counts)[0])
    assert not after.equals(before)
    assert (after > 0).equals(before > 0)
    assert after.sum(axis=1).equals(before.sum(axis=1))


def test_proportions_are_the_reference_times_the_change(counts, corrected):
    expected = frame(counts) * np.exp(frame(corrected) - frame(run("clr", table=counts)[0]))
    (restored,) = run("to-relative-frequency", table=corrected, reference=counts)
    assert_close(frame(restored), expected.div(expected.sum(axis=1), axis=0), 1e-12)


def test_without_keep_zeros_it_is_the_plain_inverse(counts, corrected):
    expected = np.exp(frame(corrected))
    (restored,) = run("to-relative-frequency", table=corrected, reference=counts, keep_zeros=False)
    assert_close(frame(restored), expected.div(expected.sum(axis=1), axis=0), 1e-12)


def test_the_reference_may_be_in_another_order(counts, corrected):
    reordered = artifact(frame(counts).iloc[::-1, ::-1])
    first, second = (
        run("to-frequency", table=corrected, reference=reference)[0]
        for reference in (counts, reordered)
    )
    assert frame(first).equals(frame(second))


def test_an_imported_table_needs_its_transform_named(counts, corrected):
    imported = artifact(frame(corrected), "Unconstrained")
    with pytest.raises(ValueError, match="no record of the transform"):
        run("to-frequency", table=imported, reference=counts)
    (named,) = run("to-frequency", table=imported, reference=counts, transform="clr")
    assert frame(named).equals(frame(run("to-frequency", table=corrected, reference=counts)[0]))


def test_a_wrong_reference_is_refused(counts, corrected):
    with pytest.raises(ValueError, match="must be the table that was transformed"):
        run("to-frequency", table=corrected, reference=artifact(frame(counts) + 1))


@pytest.mark.parametrize("seed", range(20))
def test_apportioning_keeps_totals_presence_and_order(seed):
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(0, rng.uniform(0.1, 8), (6, 25)) * (rng.random((6, 25)) < 0.7)
    totals = (weights > 0).sum(axis=1) + rng.choice([0, 1, 7, 10**9], 6)
    counts = apportion(np.arange(6).repeat(25), weights.ravel(), totals.astype(float)).reshape(
        6, 25
    )
    assert (counts.sum(axis=1) == totals).all()
    assert ((counts > 0) == (weights > 0)).all()
    assert (np.diff(np.take_along_axis(counts, weights.argsort(axis=1), 1)) >= 0).all()


def test_equal_remainders_go_to_the_first_feature_whatever_the_rounding():
    for noise in ([0, 0, 0], [0, 1, 2], [2, 1, 0]):
        weights = 1 + 1e-15 * np.array(noise)
        assert list(apportion(np.zeros(3, int), weights, np.array([7.0]))) == [3, 2, 2]


def test_a_sample_that_a_correction_empties_is_given_back():
    reference = Table.from_frame(pd.DataFrame([[3, 0, 1], [2, 5, 0]]), Scale.COUNTS)
    corrected = Sparse.of(np.array([[0, 0, 4], [0, 0, 0]]))
    assert refilled(corrected, reference).dense().tolist() == [[0, 0, 4], [2, 5, 0]]


def imported(table):
    """Without its record of the transform."""
    return artifact(frame(table), "Unconstrained")


@pytest.mark.parametrize(
    "named",
    [
        {"transform": "log"},
        {"transform": "log-cpm"},
        {"transform": "vst"},
        {"transform": "clr", "pseudocount": 1.0},
    ],
)
@pytest.mark.parametrize("action", ["to-frequency", "to-relative-frequency"])
def test_a_named_transform_that_does_not_fit_is_refused(action, named, counts, corrected):
    with pytest.raises(InputError, match=r"do not fit .* They do fit clr\."):
        run(action, table=imported(corrected), reference=counts, **named)


@pytest.mark.parametrize("base", [2, 10])
def test_logarithms_to_another_base_are_refused(base, counts, corrected):
    table = artifact(frame(corrected) / np.log(base), "Unconstrained")
    with pytest.raises(InputError, match="do not fit clr"):
        run("to-frequency", table=table, reference=counts, transform="clr")


@pytest.mark.parametrize("transform", ["clr", "log-cpm", "vst"])
@pytest.mark.parametrize(
    ("action", "options"), [("limma", {}), ("combat", {"reference_batch": "study-1"})]
)
def test_the_right_name_fits_whatever_the_correction(
    action, options, transform, simulation, counts
):
    (logs,) = run(transform, table=counts)
    (table,) = run(action, table=logs, metadata=simulation.metadata, batch="study", **options)
    named = run("to-frequency", table=imported(table), reference=counts, transform=transform)[0]
    assert frame(named).equals(frame(run("to-frequency", table=table, reference=counts)[0]))
