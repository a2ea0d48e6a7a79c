"""Ways to make inputs and read outputs as a user would."""

import html
import os
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import biom
import numpy as np
import pandas as pd
import pytest
import qiime2
import qiime2.sdk
from scipy.linalg import subspace_angles

from q2_bgcorrect.core.evaluate.rank_tests import RankTest
from q2_bgcorrect.core.study.exchange import strata_of

ROOT = Path(__file__).parent.parent
FIXTURES = Path(__file__).parent / "data"
SHARED = Path(os.environ.get("BGCORRECT_SHARED", ROOT.parent / "shared"))

HOSTILE = [
    "<script>window.hacked=1</script>",
    "<img src=x onerror=window.hacked=1>",
    "=1+1",
    'say "hi" it\'s <b>',
    "001",
    "1e5",
    "NA",
    "Zoë 北京",
]


def plugin(name="bgcorrect"):
    plugins = qiime2.sdk.PluginManager().plugins
    if name not in plugins:
        pytest.skip(f"q2-{name} is not installed in this environment")
    return plugins[name]


def run(action, **arguments):
    """Call one of our actions through the Artifact API. A frame as `metadata` becomes Metadata."""
    for name in ("metadata", "controls"):
        if isinstance(arguments.get(name), pd.DataFrame):
            arguments[name] = qiime2.Metadata(arguments[name])
    return plugin().actions[action.replace("-", "_")](**arguments)


def qiime(*arguments, cwd=None, check=True):
    """Run this environment's `qiime` command."""
    command = [str(Path(sys.executable).with_name("qiime")), *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stderr
    return result


def artifact(frame, kind="Frequency"):
    """Import a samples x features frame with the stock transformer, which checks nothing."""
    table = biom.Table(frame.to_numpy(float).T, list(frame.columns), list(frame.index))
    return qiime2.Artifact.import_data(f"FeatureTable[{kind}]", table)


def frame(table_artifact):
    """Read a table with the stock reader, as other plugins do."""
    return table_artifact.view(biom.Table).to_dataframe(dense=True).T


def export(visualization, folder):
    visualization.export_data(folder)
    return Path(folder)


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"public data not found: set BGCORRECT_SHARED to the folder with {relative}")
    return path


def read_tsv(path):
    """A TSV whose first column is text IDs."""
    return pd.read_csv(path, sep="\t", index_col=0, converters={0: str}).rename(index=str)


@cache
def shared_frame(relative):
    """A public table, stored with features in rows, as samples x features."""
    return read_tsv(shared(relative)).T.astype(float).rename_axis(columns=None)


def shared_metadata(relative):
    return qiime2.Metadata.load(str(shared(relative))).to_dataframe()


def reference_table(name):
    """An R tool's output on the `stool` fixture."""
    return shared_frame(f"reference/tables/{name}.tsv.gz")


def canonical_correlations(first, second):
    centred = (np.asarray(matrix) - np.asarray(matrix).mean(axis=0) for matrix in (first, second))
    return np.sort(np.cos(subspace_angles(*centred)))[::-1]


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=0, atol=tolerance)


def assert_same_axes(actual, expected, tolerance):
    """Columns agree up to sign."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert_close(actual * np.sign((actual * expected).sum(axis=0)), expected, tolerance)


def rank_test(values, phenotype, given=(), groupings=()):
    """Each feature's p-value."""
    return RankTest(values, strata_of(phenotype, groupings, given), given).p_values(phenotype)


def text_of(visualization):
    """A report's words."""
    with tempfile.TemporaryDirectory() as folder:
        page = (export(visualization, folder) / "index.html").read_text()
    return " ".join(html.unescape(re.sub(r"(?s)<script.*?</script>|<[^>]*>", " ", page)).split())


def headline_of(visualization):
    with tempfile.TemporaryDirectory() as folder:
        page = (export(visualization, folder) / "index.html").read_text()
    return html.unescape(re.search(r'(?s)<p class="finding \w+">(.*?)</p>', page)[1])
