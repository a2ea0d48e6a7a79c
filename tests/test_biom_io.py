"""Our BIOM reader and writer, against the biom-format package."""

import biom
import h5py
import numpy as np
import pandas as pd
import pytest
from biom.cli.table_validator import _validate_table
from helpers import HOSTILE

from q2_bgcorrect.artifacts import biom_io
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.study.table import Scale, Table


def random_frame(seed, zeros):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2)
    values = rng.normal(size=shape) * (rng.random(shape) >= zeros)
    return pd.DataFrame(values).rename(index="s{}".format, columns="f{}".format)


@pytest.mark.parametrize("zeros", [0, 0.5, 0.98, 1])
@pytest.mark.parametrize("seed", range(4))
def test_each_side_reads_what_the_other_writes(seed, zeros, tmp_path, monkeypatch):
    monkeypatch.setattr(biom_io, "BLOCK_CELLS", 50)
    expected, ours, theirs = random_frame(seed, zeros), tmp_path / "ours", tmp_path / "theirs"
    biom_io.write_biom(ours, Table.from_frame(expected, Scale.UNCONSTRAINED))
    assert _validate_table(str(ours))[0]
    with h5py.File(ours) as file:
        for axis in ("sample", "observation"):  # BIOM stores the matrix once for each.
            table = biom.Table.from_hdf5(file, axis=axis)
            assert table.to_dataframe(dense=True).T.astype(float).equals(expected)
    with h5py.File(theirs, "w") as file:
        table.to_hdf5(file, "test")
    assert biom_io.read_biom(theirs, Scale.UNCONSTRAINED).to_frame().equals(expected)


def test_ids_stay_text(tmp_path):
    expected = pd.DataFrame(np.eye(len(HOSTILE)), HOSTILE, HOSTILE)
    biom_io.write_biom(tmp_path / "table", Table.from_frame(expected, Scale.COUNTS))
    assert biom_io.read_biom(tmp_path / "table", Scale.COUNTS).to_frame().equals(expected)


def test_a_table_too_large_to_hold_is_refused_before_its_values_are_read(tmp_path):
    with h5py.File(tmp_path / "table", "w") as file:
        file.create_dataset("sample/ids", (2_000_000,), "S1")
        file.create_dataset("observation/ids", (500_000,), "S1")
    with pytest.raises(InputError, match=r"16,000.0 GB.*filter-features"):
        biom_io.read_biom(tmp_path / "table", Scale.COUNTS)
