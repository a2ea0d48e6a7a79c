"""Rank tests against scipy, and titration against the paper's figures."""

import numpy as np
import pandas as pd
import pytest
from helpers import artifact, assert_close, export, rank_test, run, shared_frame, shared_metadata
from scipy import stats

from q2_bgcorrect.core.evaluate import rank_tests
from q2_bgcorrect.core.evaluate.rank_sums import SortedCells
from q2_bgcorrect.core.study.columns import as_labels


@pytest.fixture(scope="module")
def tied():
    rng = np.random.default_rng(0)
    return rng.poisson(rng.lognormal(0, 2, 200) + 0.3, (45, 200)).astype(float)


def test_the_rank_sum_test_matches_scipy(tied):
    cells, rows = SortedCells.of(tied), np.arange(45)
    theirs = stats.mannwhitneyu(tied[:15], tied[20:], method="asymptotic").pvalue
    assert_close(cells.rank_sum_p(rows[:15], rows[20:]), theirs, 1e-10)
    assert SortedCells.of(np.ones((8, 1))).rank_sum_p(rows[:4], rows[4:8]) == 1


def test_the_general_test_is_kruskal_and_wallis(tied):
    labels = as_labels(pd.Series(np.arange(45) % 3))
    theirs = [stats.kruskal(column[::3], column[1::3], column[2::3]).pvalue for column in tied.T]
    assert_close(rank_test(tied, labels), theirs, 1e-10)


def test_within_strata_a_confounded_batch_gives_no_associations():
    rng = np.random.default_rng(1)
    batch = np.arange(200) % 2
    labels = as_labels(pd.Series(1 * (rng.random(200) < 0.15 + 0.7 * batch)))
    values = rng.normal(size=(200, 2000)) + batch[:, None]
    pooled, within = (
        rank_test(values, labels, given) for given in ([], [as_labels(pd.Series(batch))])
    )
    assert (pooled < 0.05).mean() > 0.9
    assert_close((within < 0.05).mean(), 0.05, 0.015)


def test_benjamini_hochberg_steps_up():
    p = np.array([0.9, 0.029, 0.001, 0.025, 0.06])
    assert list(rank_tests.discoveries(p)) == [False, True, True, True, False]


def titrated(folder, **arguments):
    report = run(
        "titration-curves", batch="study", phenotype="disease", control="control", **arguments
    )
    return pd.read_csv(export(report.visualization, folder) / "titration.tsv", sep="\t")


def test_the_colorectal_cancer_figures(tmp_path):
    counts = titrated(
        tmp_path,
        table=artifact(shared_frame("data/crc-wgs/table.tsv.gz"), "RelativeFrequency"),
        metadata=shared_metadata("data/crc-wgs/metadata.tsv"),
        recipes=["quantile-match", "percentile-normalize"],
    )
    assert list(counts) == [
        *("recipe", "study", "other_study", "fraction", "repeat"),
        *("associations", "new_associations"),
    ]
    assert len(counts) == 3 * 42 * 5 * 5
    new = counts.pivot_table("new_associations", "fraction", "recipe")
    assert new["none"].is_monotonic_increasing
    assert 55 <= new.loc[1, "none"] <= 90
    assert new.loc[1, "percentile-normalize"] <= 3
    assert new.loc[1, "quantile-match"] <= 10
    assert counts.pivot_table("associations", "fraction", "recipe").loc[0, "quantile-match"] >= 3.5


def test_a_study_with_no_controls_is_left_out_and_the_report_says_so(simulation, tmp_path):
    metadata = simulation.metadata.copy()
    metadata.loc[metadata["study"] == "study-3", "disease"] = "case"
    table = artifact(simulation.table.to_frame())
    counts = titrated(tmp_path, table=table, metadata=metadata, recipes=["percentile-normalize"])
    assert {*counts["study"], *counts["other_study"]} == {"study-1", "study-2"}
    assert "has 0 controls, so its pairs are left out" in (tmp_path / "index.html").read_text()
    with pytest.raises(TypeError, match="recipes"):
        titrated(tmp_path, table=table, metadata=metadata, recipes=["ac-pcoa"])
