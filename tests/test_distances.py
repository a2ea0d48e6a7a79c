"""Distances, and their text format, against scipy and scikit-bio."""

import numpy as np
import pandas as pd
import pytest
import qiime2
import skbio
from helpers import HOSTILE, artifact, assert_close, run
from scipy.spatial.distance import pdist, squareform
from scipy.stats import kendalltau, spearmanr

from q2_bgcorrect.artifacts.distance_matrices import read_distances, write_distances
from q2_bgcorrect.core.methods.distances import Distances
from q2_bgcorrect.core.runtime.errors import InputError

SCIPY = {
    "euclidean": "euclidean",
    "braycurtis": "braycurtis",
    "manhattan": "cityblock",
    "jaccard": lambda x, y: ((x > 0) != (y > 0)).sum() / ((x > 0) | (y > 0)).sum(),
    "spearman": lambda x, y: 1 - spearmanr(x, y)[0],
    "kendall": lambda x, y: 1 - kendalltau(x, y)[0],
}


@pytest.mark.parametrize("metric", SCIPY)
@pytest.mark.parametrize("log_scale", [False, True])
def test_each_metric_matches_scipy_or_is_refused(metric, log_scale, simulation):
    values = simulation.table.to_frame().iloc[:40].copy()
    values.iloc[1] = values.iloc[0]
    values = np.log(values + 0.5) if log_scale else values
    table = artifact(values, "Unconstrained" if log_scale else "Frequency")
    if log_scale and metric in ("braycurtis", "jaccard"):
        with pytest.raises(InputError, match="needs counts or proportions"):
            run("distance", table=table, metric=metric)
        return
    matrix = run("distance", table=table, metric=metric).distance_matrix.view(skbio.DistanceMatrix)
    assert matrix.ids == tuple(values.index)
    np.testing.assert_allclose(matrix.condensed_form(), pdist(values, SCIPY[metric]), 1e-9, 1e-12)


def test_text_keeps_twelve_digits_at_any_magnitude_and_every_id(tmp_path):
    rng = np.random.default_rng(0)
    pairs = 10.0 ** rng.uniform(-200, 200, 28)
    pairs[:6] = [0, 1, 0.1, 1000, 1 - 1e-16, 9.9999999999996]
    distances, path = Distances(squareform(pairs), pd.Index(HOSTILE)), tmp_path / "matrix.tsv"
    write_distances(path, distances)
    theirs, ours = (
        skbio.DistanceMatrix.read(str(path), format="lsmat", verify=False),
        read_distances(path),
    )
    assert list(theirs.ids) == list(ours.sample_ids) == HOSTILE
    np.testing.assert_allclose(theirs.data, distances.values, 1e-12)
    np.testing.assert_allclose(ours.values, theirs.data, 1e-14)


def test_a_matrix_with_commas_is_told_to_use_tabs(tmp_path):
    with pytest.raises(InputError, match="separated by tabs"):
        imported(",a,b\na,0,1\nb,1,0\n", tmp_path).view(Distances)


def imported(text, folder):
    (folder / "matrix.tsv").write_bytes(text.encode())
    return qiime2.Artifact.import_data("DistanceMatrix", str(folder / "matrix.tsv"))


def test_comments_blank_lines_padding_and_crlf_are_read_as_scikit_bio_does(tmp_path):
    text = "# by hand\r\n\r\n\t#a\t b\r\n#a\t0\t 1.5 \r\n\r\nb \t1.5\t0\r\n\r\n"
    (tmp_path / "padded.tsv").write_bytes(text.encode())
    distances = read_distances(tmp_path / "padded.tsv")
    assert list(distances.sample_ids) == ["#a", "b"]
    assert_close(distances.values, [[0, 1.5], [1.5, 0]], 0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a\t0\t1\nb\t2\t0\n", "same both ways"),
        ("a\t0\tnan\nb\tnan\t0\n", "must be finite"),
        ("a\t0\t-1\nb\t-1\t0\n", "not negative"),
        ("a\t1\t1\nb\t1\t0\n", "to itself"),
        ("a\t0\t1\n", "must be square"),
        ("a\t0\t1\t1\nb\t0\n", "must be square"),
    ],
)
def test_a_matrix_that_is_not_of_distances_is_refused(rows, message, tmp_path):
    with pytest.raises(InputError, match=message):
        imported("\ta\tb\n" + rows, tmp_path).view(Distances)
