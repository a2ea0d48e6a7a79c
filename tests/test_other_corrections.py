"""Transforms and corrections from other packages, against their outputs and their definitions."""

import numpy as np
import pandas as pd
import pytest
from helpers import artifact, assert_close, canonical_correlations, frame, reference_table, run
from scipy.optimize import linprog
from scipy.stats import percentileofscore

from q2_bgcorrect.core.numerics.quantile_regression import quantile_regression
from q2_bgcorrect.core.runtime.errors import InputError


@pytest.mark.parametrize(("action", "tolerance"), [("log-cpm", 1e-8), ("vst", 1e-3)])
def test_count_transforms_match_r_and_lead_back(action, tolerance, stool):
    transformed = run(action, table=stool.counts).transformed_table
    assert_close(frame(transformed), reference_table(action), tolerance)
    restored = run("to-frequency", table=transformed, reference=stool.counts).restored_table
    assert_close(frame(restored), frame(stool.counts), 0)


@pytest.mark.parametrize(
    ("action", "protect", "name"),
    [
        ("limma", None, "limma"),
        ("limma", ["donor"], "limma-protect"),
        ("plsda-batch", ["donor"], "plsda-batch"),
    ],
)
def test_linear_corrections_match_r(action, protect, name, stool):
    results = run(action, table=stool.clr, protect=protect, **stool.by_preservative)
    assert_close(frame(results.corrected_table), reference_table(name), 1e-8)


@pytest.mark.parametrize("protect", [None, ["donor"]])
def test_mmuphin_matches_r(protect, stool):
    ours = frame(run("mmuphin", table=stool.counts, protect=protect, **stool.by_preservative)[0])
    expected = reference_table("mmuphin-protect" if protect else "mmuphin")
    assert ((ours - expected).abs() <= np.maximum(1, 1e-3 * expected)).to_numpy().all()
    assert_close(ours.sum(axis=1), frame(stool.counts).sum(axis=1), 0)


def test_sva_matches_r(stool):
    results = run("sva", table=stool.clr, metadata=stool.metadata, protect=["preservative"])
    expected = reference_table("sva-mod-preservative").T
    assert canonical_correlations(results.factors.view(pd.DataFrame), expected).min() > 0.9999


def test_degenerate_sva_is_refused(stool):
    with pytest.raises(InputError, match="every weight is zero"):
        run("sva", table=stool.clr, metadata=stool.metadata, protect=["donor"])


def test_conqur_changes_counts_as_r_does_and_reports_its_zeros(stool):
    results = run(
        "conqur",
        table=stool.counts,
        protect=["donor"],
        reference_batch="none",
        **stool.by_preservative,
    )
    before, after = frame(stool.counts).to_numpy(), frame(results.corrected_table).to_numpy()
    changes = [np.log1p(x) - np.log1p(before) for x in (after, reference_table("conqur").values)]
    assert np.corrcoef(changes[0].ravel(), changes[1].ravel())[0, 1] >= 0.95
    summary = results.summary.view(pd.DataFrame).set_index("item")["value"]
    assert int(summary["zeros_filled"]) == ((before == 0) & (after > 0)).sum() > 0
    assert int(summary["zeros_made"]) == ((before > 0) & (after == 0)).sum() > 0


def test_conqur_without_protected_columns_gives_each_batch_the_references_counts():
    first = np.arange(20.0)
    ids = pd.Index([f"s{n}" for n in range(40)], name="id")
    counts = pd.DataFrame({"a": np.r_[first, 3 * first[::-1] + 5], "b": 1.0}, ids)
    metadata = pd.DataFrame({"run": np.repeat([1, 2], 20)}, ids)
    results = run(
        "conqur", table=artifact(counts), metadata=metadata, batch="run", reference_batch="1"
    )
    assert_close(frame(results.corrected_table)["a"], np.r_[first, first[::-1]], 0)


@pytest.mark.parametrize("seed", range(3))
def test_quantile_regression_reaches_the_linear_programs_optimum(seed):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(60), rng.normal(size=60), rng.random(60) < 0.3])
    response, levels = rng.lognormal(3, 2, 60), np.array([0.005, 0.3, 0.5, 0.995])
    for level, found in zip(levels, quantile_regression(design, response, levels)[0], strict=True):
        costs = np.r_[np.zeros(3), np.full(60, level), np.full(60, 1 - level)]
        constraints = np.hstack([design, np.eye(60), -np.eye(60)])
        best = linprog(
            costs, A_eq=constraints, b_eq=response, bounds=[(None, None)] * 3 + [(0, None)] * 120
        )
        residuals = response - design @ found
        assert (residuals * (level - (residuals < 0))).sum() == pytest.approx(best.fun, rel=1e-4)


@pytest.fixture(scope="module")
def logs(simulation):
    table = run("clr", table=artifact(simulation.table.to_frame())).transformed_table
    return {"table": table, "metadata": simulation.metadata}


def test_bmc_gives_every_batch_the_overall_mean(logs):
    corrected = frame(run("bmc", batch="study", **logs).corrected_table)
    means = corrected.groupby(logs["metadata"]["study"]).mean()
    assert_close(means - frame(logs["table"]).mean(), 0, 1e-10)


@pytest.mark.parametrize("confounders", [["study", "age"], ["age", "noise"], ["age", "subject"]])
@pytest.mark.parametrize("protect", [[], ["disease"]])
def test_dcc_subtracts_the_confounders_part_of_a_joint_fit(confounders, protect, logs):
    if protect and "subject" in confounders:
        with pytest.raises(InputError, match="cannot be told apart"):
            run("dcc", confounders=confounders, protect=protect, **logs)
        return
    design = pd.get_dummies(logs["metadata"][confounders + protect], drop_first=True).astype(float)
    design, values = design - design.mean(), frame(logs["table"])
    slopes = np.linalg.lstsq(design, values, rcond=1e-10)[0]
    unwanted = ~design.columns.str.startswith("disease")
    results = run("dcc", confounders=confounders, protect=protect or None, **logs)
    expected = values - design.to_numpy()[:, unwanted] @ slopes[unwanted]
    assert_close(frame(results.corrected_table), expected, 1e-8)


def by_deflation(values, treatment, batch, keep, weights):
    """PLSDA-batch step by step, with one treatment and two batch components."""

    def scale(matrix):
        matrix = matrix * weights
        return (matrix - matrix.mean(axis=0)) / matrix.std(axis=0, ddof=1)

    def deflate(matrix, scores):
        return matrix - np.outer(scores, scores @ matrix) / (scores @ scores)

    def components(x, y, count):
        found = []
        for _ in range(count):
            v = np.linalg.svd(x.T @ y)[2][0]
            for _ in range(200):
                a = x.T @ y @ v
                a = np.sign(a) * np.maximum(abs(a) - np.sort(np.r_[0, abs(a)])[-keep - 1], 0)
                a /= np.linalg.norm(a)
                v = y.T @ x @ a
            found.append(a)
            x, y = deflate(x, x @ a), deflate(y, x @ a)
        return found, x

    x = scale(values)
    _, rest = components(x, scale(treatment), 1)
    for a in components(rest, scale(batch), 2)[0]:
        x = deflate(x, x @ a)
    weighted = values * weights
    return (x * weighted.std(axis=0, ddof=1) + weighted.mean(axis=0)) / weights


@pytest.mark.parametrize(("keep", "weighted"), [(10, False), (50, True), (20, True)])
def test_sparse_and_weighted_plsda_follow_the_definition(keep, weighted, logs):
    values, metadata = frame(logs["table"]).iloc[7:], logs["metadata"].iloc[7:].copy()
    metadata.loc[metadata.index[:12:3], "disease"] = "case"
    sizes = metadata.groupby(["study", "disease"])["age"].transform("size").to_numpy()
    weights = np.sqrt(sizes.max() / sizes)[:, None] if weighted else 1
    dummies = [pd.get_dummies(metadata[name]).to_numpy(float) for name in ("disease", "study")]
    results = run(
        "plsda-batch",
        table=artifact(values, "Unconstrained"),
        metadata=metadata,
        batch="study",
        protect=["disease"],
        keep_features=keep,
        keep_protected_features=keep,
        weighted=weighted,
    )
    assert_close(frame(results[0]), by_deflation(values.to_numpy(), *dummies, keep, weights), 0.02)


def test_percentiles_match_scipy_and_zeros_fall_below_detections(simulation):
    counts, metadata = simulation.table.to_frame().assign(absent=0.0), simulation.metadata
    counts.iloc[3] = counts.iloc[0]
    arguments = {
        "metadata": metadata,
        "batch": "study",
        "phenotype": "disease",
        "control": "Control",
    }
    result = frame(run("percentile-normalize", table=artifact(counts), **arguments)[0])
    assert list(result.columns) == list(counts.columns)
    assert (result["absent"] == 50).all()
    shares = counts.div(counts.sum(axis=1), axis=0)[metadata["study"] == "study-1"]
    controls = shares[metadata["disease"].loc[shares.index] == "control"]
    for name, column in shares.iloc[:, :-1].items():
        expected = pd.Series(percentileofscore(controls[name], column, "mean"), column.index)
        ours, seen = result.loc[column.index, name], column > 0
        assert_close(ours[seen], expected[seen], 1e-9)
        assert (ours[~seen] <= 100 * (controls[name] == 0).mean() + 1e-9).all()
