"""RUV-III-NB, RUVg, RUVs and their measures, against R and simulations with a known answer."""

import numpy as np
import pandas as pd
import pytest
import qiime2
from helpers import (
    artifact,
    assert_close,
    assert_same_axes,
    canonical_correlations,
    export,
    frame,
    read_tsv,
    reference_table,
    run,
    shared,
    shared_frame,
    shared_metadata,
)

from benchmarks.inputs import design_from
from q2_bgcorrect.core.evaluate import replicates as measures
from q2_bgcorrect.core.methods.corrections.ruv_iii_nb import RuvIiiNb, percentile_adjusted
from q2_bgcorrect.core.methods.differential import likelihood_ratio_tests
from q2_bgcorrect.core.numerics.linear import group_residuals
from q2_bgcorrect.core.numerics.matrix import Dense
from q2_bgcorrect.core.numerics.negative_binomial import factor_model
from q2_bgcorrect.core.numerics.negative_binomial.library_sizes import library_sizes
from q2_bgcorrect.core.numerics.negative_binomial.quantiles import log_mass
from q2_bgcorrect.core.numerics.sparse import Sparse
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.columns import as_labels
from q2_bgcorrect.core.study.design import Design
from q2_bgcorrect.core.study.encoding import codes
from q2_bgcorrect.core.study.table import Scale, Table

CASES = {
    "sim-small-k3": ("host", "storage"),
    "sim-small-k4": ("host", "storage"),
    "sim-sparse": ("host", "storage"),
    "sim-large": ("host", "storage"),
    "stool-storage": ("donor", "preservative"),
    "preservation-16s": ("subject", "preservative"),
}


REAL_AGREEMENT = {"stool-storage": 0.83, "preservation-16s": 0.92}


class Case:
    def __init__(self, name):
        self.folder = f"reference/ruv-iii-nb/{name}"
        self.pac = shared_frame(f"{self.folder}/pac.tsv.gz")
        source = "data/stool-storage" if name == "stool-storage" else self.folder
        counts = shared_frame(f"{source}/table.tsv.gz").loc[self.pac.index, self.pac.columns]
        self.table = Table.from_frame(counts, Scale.COUNTS)
        self.capped = np.minimum(counts.values, np.ceil(np.quantile(counts, 0.995, axis=0)))
        self.metadata = shared_metadata(f"{source}/metadata.tsv")
        self.design = design_from(
            self.metadata, counts.index, replicates=CASES[name][0], batch=CASES[name][1]
        )
        self.metrics = self.read("metrics.tsv").set_index("metric", append=True)["value"]

    def read(self, filename):
        return read_tsv(shared(f"{self.folder}/{filename}"))

    def measure(self, logs):
        boxes = measures.relative_log_expression(logs, self.table.sample_ids)
        silhouettes = measures.silhouettes(logs, self.design.replicates, self.design.batch)
        return measures.omega_rle(boxes, self.design.replicates), silhouettes


@pytest.mark.parametrize("name", CASES)
def test_the_fit_meets_the_tolerances_against_r(name):
    case, simulated = Case(name), name.startswith("sim")
    theirs = case.read("W.tsv.gz")
    step = RuvIiiNb(list(case.read("controls.tsv").index), theirs.shape[1], keep_zeros=False)
    adjusted = step.fit_transform(case.table, case.design).values.dense()
    assert step.converged_
    assert (np.diff(step.shares_) <= 0).all()

    correlations = canonical_correlations(step.factors_, theirs)
    assert correlations.min() >= 0.95 if simulated else correlations[2] >= 0.98
    groups = codes(case.design.replicates)
    centred = [group_residuals(np.log1p(x), groups).ravel() for x in (adjusted, case.pac.values)]
    assert np.corrcoef(centred)[0, 1] >= (0.97 if simulated else REAL_AGREEMENT[name])
    means = step.model.means(step.coefficients_)
    likelihood = log_mass(case.capped[:, step.fitted_], means, step.dispersions_).sum()
    assert likelihood >= 1.01 * case.read("log-likelihood.tsv").iloc[-1, -1]
    if not simulated:
        omega, silhouettes = case.measure(Dense(np.log1p(adjusted)))
        assert_close(omega, case.metrics["ruv-iii-nb", "omega-rle"], 0.1)
        assert silhouettes.by_group >= case.metrics["ruv-iii-nb", "silhouette-group"] - 0.02


@pytest.mark.parametrize("name", CASES)
def test_rs_parameters_give_rs_adjusted_counts(name):
    case = Case(name)
    factors, alpha, zeta, beta, phi = (
        case.read(f"{part}.tsv.gz")
        for part in ("W", "alpha", "intercept", "group-effects", "dispersion")
    )
    base = zeta.to_numpy().T + beta[list(case.design.replicates)].to_numpy().T
    fitted = np.exp(base + factors.to_numpy() @ alpha.to_numpy().T)
    average = np.exp(base + alpha.to_numpy() @ factors.mean().to_numpy())
    phi = np.tile(phi.to_numpy().ravel(), len(base))
    adjusted = percentile_adjusted(
        case.capped.ravel(), (fitted.ravel(), phi), (average.ravel(), phi)
    )
    # Equal, but for a read in millions: the parameters were saved with ten digits.
    np.testing.assert_allclose(adjusted, case.pac.to_numpy().ravel(), rtol=5e-7)


@pytest.mark.parametrize("name", ["sim-sparse", "stool-storage", "preservation-16s"])
def test_the_measures_match_r(name):
    case = Case(name)
    omega, silhouettes = case.measure(measures.natural_logs(case.table))
    expected = case.metrics["clr"][["omega-rle", "silhouette-group", "silhouette-batch"]]
    assert_close([omega, silhouettes.by_group, silhouettes.by_batch], expected, 1e-3)
    first = (case.design.replicates == min(case.design.replicates.cat.categories)).to_numpy()
    counts = case.table.take(first).observed().values
    tests = likelihood_ratio_tests(counts, library_sizes(counts), case.design.take(first).batch, [])
    assert_close(measures.pi0(tests.p_values), case.metrics["clr", "pi0"], 0.12)


def test_pi0_matches_qvalue():
    # qvalue 2.30: pi0est((1:1000 / 1001)^2)$pi0
    assert_close(measures.pi0((np.arange(1, 1001) / 1001) ** 2), 0.4951224, 1e-3)


def hosts(sizes, seed=0, extra_zeros=0.0, outliers=0.0):
    """Two hosts, three true factors (depth first), and 100 controls among 400 features."""
    rng = np.random.default_rng(seed)
    host = np.repeat([0, 1], sizes)
    factors = rng.normal(size=(len(host), 3))
    loadings = np.vstack([np.full(400, 0.6), rng.normal(0, 0.4, (2, 400))])
    effects = np.where(np.arange(400) >= 100, rng.normal(0, 1, 400), 0)
    means = np.exp(rng.uniform(3, 7, 400) + np.outer(host, effects) + factors @ loadings)
    counts = rng.poisson(means * rng.gamma(10, 0.1, means.shape))
    counts *= (rng.random(means.shape) >= extra_zeros) * np.where(
        rng.random(means.shape) < outliers, 50, 1
    )
    ids = pd.Index([f"s{n}" for n in range(len(host))], name="sample-id")
    table = Table.from_frame(pd.DataFrame(counts, ids).rename(columns=str), Scale.COUNTS)
    design = Design(replicates=as_labels(pd.Series(host, ids, name="host")))
    return table, design, factors, effects


CONTROLS = [str(number) for number in range(100)]


@pytest.mark.parametrize("sizes", [(30, 30), (42, 18)])
@pytest.mark.parametrize("options", [{}, {"controls": CONTROLS, "n_factors": 3}])
def test_the_host_effect_is_kept_whatever_the_group_sizes(sizes, options):
    table, design, factors, effects = hosts(sizes)
    step = RuvIiiNb(**options)
    logs = np.log1p(step.fit_transform(table, design).values.dense())
    left = logs[sizes[0] :].mean(axis=0) - logs[: sizes[0]].mean(axis=0)
    for side in (effects > 0, effects < 0):
        assert 0.9 < np.polyfit(effects[side], left[side], 1)[0] < 1.1
    assert canonical_correlations(step.factors_, factors).min() > 0.95
    assert group_residuals(logs, codes(design.replicates)).std() < 0.4


@pytest.mark.parametrize(
    ("damage", "option"),
    [({"extra_zeros": 0.15}, "zero_inflation"), ({"outliers": 0.02}, "robust")],
)
def test_each_option_recovers_the_factors_better_on_the_data_that_it_is_for(damage, option):
    table, design, factors, _ = hosts((30, 30), **damage)
    plain, fitted = (
        RuvIiiNb(CONTROLS, 3, **{option: on}).fit(table, design) for on in (False, True)
    )
    recovered = [canonical_correlations(step.factors_, factors).min() for step in (plain, fitted)]
    assert recovered[1] > max(recovered[0], 0.97)
    assert_close(fitted.extra_zeros_.mean(), damage.get("extra_zeros", 0), 0.02)


def test_batch_dispersions_are_found_and_evened_out():
    table, design, _, _ = hosts((30, 30))
    noisy = np.arange(60) % 2 == 1
    noise = np.where(noisy[:, None], np.random.default_rng(1).gamma(2, 0.5, table.shape), 1)
    table = table.with_values(Sparse.of(np.rint(table.values.dense() * noise)))
    batch = as_labels(pd.Series(1 * noisy, table.sample_ids))
    step = RuvIiiNb(CONTROLS, 3, batch_dispersions=True)
    adjusted = step.fit_transform(table, Design(batch, design.replicates)).values.dense()
    np.testing.assert_allclose(np.median(step.dispersions_, axis=1), [0.1, 0.6], rtol=0.25)
    residuals = group_residuals(np.log1p(adjusted), codes(design.replicates))
    assert residuals[noisy].std() < 1.2 * residuals[~noisy].std()


@pytest.fixture(scope="module")
def by_subject(simulation):
    table = artifact(simulation.table.to_frame())
    return {"table": table, "metadata": simulation.metadata, "replicates": "subject"}


def test_a_fit_that_does_not_converge_says_so(by_subject, monkeypatch):
    monkeypatch.setattr(factor_model, "MOST_SWEEPS", 1)
    summary = run("ruv-iii-nb", **by_subject).summary.view(pd.DataFrame).set_index("item")["value"]
    assert summary["converged"] == "no"


def as_controls(ids):
    return qiime2.Metadata(pd.DataFrame(index=pd.Index(ids, name="feature-id")))


@pytest.mark.parametrize("action", ["ruv-iii-nb", "ruv-g", "ruv-s"])
@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["feature-01", "ghost"], "Missing from the table: 1 control, 'ghost'"),
        (["feature-01", "feature-02", "feature-03"], "only 3 that vary: 'feature-01'"),
    ],
)
def test_missing_or_too_few_controls_are_named(action, ids, message, by_subject):
    arguments = dict(by_subject)
    if action != "ruv-iii-nb":
        arguments["table"] = run("clr", table=by_subject["table"]).transformed_table
    if action == "ruv-g":
        arguments = {"table": arguments["table"]}
    with pytest.raises(InputError, match=message):
        run(action, controls=as_controls(ids), n_factors=3, **arguments)


@pytest.mark.parametrize("action", ["ruv-g", "ruv-s"])
def test_linear_ruv_matches_ruvseq_and_restores_with_the_same_feature_means(action, stool):
    groups = {"metadata": stool.metadata, "replicates": "donor"} if action == "ruv-s" else {}
    results = run(action, table=stool.clr, controls=stool.controls, n_factors=3, **groups)
    assert_close(frame(results.corrected_table), reference_table(action), 1e-6)
    factors = results.factors.view(qiime2.Metadata).to_dataframe()
    assert_same_axes(factors, reference_table(f"{action}-w").T, 1e-6)
    restored = run(
        "to-relative-frequency", table=results[0], reference=stool.counts, keep_zeros=False
    )
    logs = np.log(frame(restored.restored_table))
    assert_close(logs.mean() - logs.mean().mean(), frame(stool.clr).mean(), 1e-6)


def test_the_rle_report_gives_rs_omega(tmp_path):
    case = Case("stool-storage")
    report = run(
        "rle",
        table=artifact(case.table.to_frame()),
        metadata=case.metadata,
        replicates="donor",
        min_prevalence=0.0,
    )
    scores = read_tsv(export(report.visualization, tmp_path) / "scores.tsv")["value"]
    assert_close(scores["Omega_RLE"], case.metrics["clr", "omega-rle"], 1e-3)


@pytest.mark.parametrize("names", [["subject"], ["noise"], ["noise", "study", "subject"]])
def test_ncc_is_one_less_the_root_mean_square_canonical_correlation(names, simulation):
    table = simulation.table
    boxes = measures.relative_log_expression(measures.natural_logs(table), table.sample_ids)
    sources = design_from(simulation.metadata, table.sample_ids, confounders=names).confounders
    shapes = np.column_stack([boxes["median"], boxes["upper quartile"] - boxes["lower quartile"]])
    correlations = canonical_correlations(
        shapes, pd.get_dummies(sources, drop_first=True).astype(float)
    )
    assert_close(measures.ncc_rle(boxes, sources), 1 - np.sqrt(np.mean(correlations**2)), 1e-9)
