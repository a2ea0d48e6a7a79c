"""The negative binomial core, ComBat-seq and the choice of controls, against scipy and R."""

import numpy as np
import pandas as pd
import pytest
import qiime2
from helpers import artifact, assert_close, frame, read_tsv, reference_table, run, shared
from scipy.optimize import minimize
from scipy.stats import nbinom, spearmanr

from q2_bgcorrect.core.evaluate.factor_contributions import factor_contributions
from q2_bgcorrect.core.methods import differential
from q2_bgcorrect.core.numerics.negative_binomial import quantiles
from q2_bgcorrect.core.numerics.negative_binomial.dispersion import fit_features
from q2_bgcorrect.core.numerics.negative_binomial.glm import Model
from q2_bgcorrect.core.numerics.negative_binomial.library_sizes import library_sizes, tmm_factors
from q2_bgcorrect.core.numerics.sparse import Sparse
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.columns import as_labels
from q2_bgcorrect.core.study.table import Scale, Table


def distribution(means, dispersions):
    return nbinom(1 / dispersions, 1 / (1 + dispersions * means))


def test_quantiles_and_percentiles_match_scipy_from_rare_to_abundant():
    rng = np.random.default_rng(0)
    means, dispersions = 10 ** rng.uniform(-3, 7, 5000), 10 ** rng.uniform(-4, 2, 5000)
    p, theirs = rng.uniform(1e-4, 1 - 1e-4, 5000), distribution(means, dispersions)
    counts = quantiles.quantile(p, means, dispersions)
    assert (counts == np.rint(counts)).all()
    assert (theirs.cdf(counts) >= p - 1e-8).all()
    assert (theirs.cdf(counts - 1) < p + 1e-8).all()
    middle = theirs.cdf(counts) - theirs.pmf(counts) / 2
    assert_close(quantiles.mid_percentile(counts, means, dispersions), middle, 1e-7)


def most_likely(counts, design, dispersion=None):
    """The negative log-likelihood at its minimum, by a general optimiser."""

    def loss(x):
        phi = dispersion or np.exp(x[-1])
        return -distribution(np.exp(design @ x[:-1]), phi).logpmf(counts).sum()

    start = np.zeros(design.shape[1] + 1)
    start[0] = np.log(counts.mean())
    return minimize(loss, start, method="Powell", options={"xtol": 1e-8, "ftol": 1e-12})


@pytest.fixture(scope="module")
def regression():
    rng = np.random.default_rng(1)
    groups, covariates = np.arange(90) % 3, rng.normal(size=(90, 2))
    means = np.exp(np.array([0.0, 2, 5]) + (groups + covariates @ [0.8, -0.3])[:, None])
    return distribution(means, 0.5).rvs(random_state=rng).astype(float), groups, covariates


def test_the_glm_finds_the_maximum_likelihood(regression):
    counts, groups, covariates = regression
    model = Model.of(np.ones(90), groups, covariates)
    fit = fit_features(model, Sparse.of(counts), np.full(3, 0.5))
    design = np.column_stack([np.ones(90), groups == 1, groups == 2, covariates])
    assert fit.converged.all()
    for feature, logs in enumerate(model.log_means(fit.coefficients).T):
        assert_close(logs, design @ most_likely(counts[:, feature], design, 0.5).x[:-1], 5e-3)


def test_pseudo_r_squared_follows_its_formula(regression):
    counts, _, covariates = regression
    table = Table.from_frame(pd.DataFrame(counts), Scale.COUNTS)
    found = factor_contributions(table, pd.DataFrame(covariates), 0).pseudo_r_squared
    design = np.column_stack([np.ones(90), covariates])
    null, *fits = (-most_likely(counts[:, 1], design[:, :width]).fun for width in (1, 2, 3))
    ratios = 2 * (np.array(fits) - null)
    expected = (ratios / (ratios + 90)) / (2 * null / (2 * null - 90))
    assert_close(found.loc[1].cumsum(), expected, 2e-3)


def test_the_test_ranks_features_as_edger_does(stool):
    counts, metadata = Sparse.of(frame(stool.counts).to_numpy()), stool.metadata
    factors = read_tsv(shared("reference/tables/edger-norm-factors.tsv.gz")).iloc[:, -1]
    assert_close(tmm_factors(counts), factors, 1e-3)
    tests = differential.likelihood_ratio_tests(
        counts, library_sizes(counts), as_labels(metadata["donor"]), []
    )
    expected = read_tsv(shared("reference/tables/edger-donor.tsv.gz"))["LR"]
    assert spearmanr(tests.statistics, expected)[0] > 0.999


def test_the_test_holds_its_level():
    rng = np.random.default_rng(2)
    sizes = rng.lognormal(0, 0.5, 40)
    counts = distribution(np.outer(sizes, rng.lognormal(3, 1, 1000)), 0.4).rvs(random_state=rng)
    labels = as_labels(pd.Series(np.arange(40) % 2))
    tests = differential.likelihood_ratio_tests(Sparse.of(counts), sizes, labels, [])
    assert 0.03 < (tests.p_values < 0.05).mean() < 0.075


@pytest.mark.parametrize("protect", [None, ["donor"]])
def test_combat_seq_matches_r_and_names_what_it_left(protect, stool):
    results = run("combat-seq", table=stool.counts, protect=protect, **stool.by_preservative)
    expected = reference_table("combat-seq-protect" if protect else "combat-seq")
    close = (frame(results.corrected_table) - expected).abs() <= np.maximum(1, 0.02 * expected)
    assert close.to_numpy().mean() >= 0.998
    status = results.statistics.view(pd.DataFrame)["status"]
    assert status.value_counts()["unchanged; absent from a batch"] == 7
    assert "absent" in status["Roseolovirus"]


def test_the_least_associated_controls_are_edgers(stool):
    controls = run(
        "select-controls",
        table=stool.counts,
        metadata=stool.metadata,
        phenotype="donor",
        n_controls=60,
        min_prevalence=0.0,
    ).controls.view(qiime2.Metadata)
    assert len(set(controls.ids) & set(stool.controls.ids)) >= 58


@pytest.fixture(scope="module")
def spiked():
    """Features 0-49 follow the host, 50-59 the spiking, and 60-64 are spike-ins."""
    rng = np.random.default_rng(3)
    ids = pd.Index([f"s{n}" for n in range(48)], name="sample-id")
    metadata = pd.DataFrame({"host": np.arange(48) % 2, "spiked": np.arange(48) // 24}, ids)
    logs = np.full((48, 200), 4.0)
    logs[:, :50] += np.outer(metadata["host"], rng.choice([-1.5, 1.5], 50))
    logs[:, 50:65] += 2 * metadata[["spiked"]].to_numpy()
    counts = distribution(np.exp(logs), 0.1).rvs(random_state=rng)
    table = artifact(pd.DataFrame(counts, ids).rename(columns=str))
    return {"table": table, "metadata": metadata, "phenotype": "host"}


def test_controls_avoid_biology_and_spiking_and_include_spike_ins(spiked):
    spike_ins = qiime2.Metadata(pd.DataFrame(index=pd.Index(map(str, range(60, 65)), name="id")))
    results = run("select-controls", spiked="spiked", spike_ins=spike_ins, n_controls=140, **spiked)
    source = results.controls.view(pd.DataFrame)["source"]
    assert list(source.index[source == "spike-in"]) == list(spike_ins.ids)
    assert source.index[source == "empirical"].astype(int).min() >= 65
    assert len(source) > 80


def test_the_permutation_strategy_is_seeded_and_narrows_with_each_split(spiked):
    def chosen(**options):
        results = run("select-controls", strategy="permutation", **spiked, **options)
        return set(results.controls.view(qiime2.Metadata).ids)

    assert len(chosen(n_permutations=1)) == 150
    assert chosen() == chosen() < chosen(n_permutations=1)
    assert chosen() != chosen(random_seed=1)


def test_a_spiked_column_that_the_phenotype_determines_is_refused(spiked):
    with pytest.raises(InputError, match="both must occur"):
        run("select-controls", spiked="host", **spiked)
