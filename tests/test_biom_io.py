"""Our BIOM reader and writer, against the biom-format package."""

from pathlib import Path

import biom
import h5py
import numpy as np
import pandas as pd
import pytest
from biom.cli.table_validator import _validate_table
from helpers import HOSTILE, artifact
from q2_types.feature_table import BIOMV210DirFmt

from q2_bgcorrect.artifacts import biom_io
from q2_bgcorrect.artifacts.biom_io import StoredTable
from q2_bgcorrect.core.study.table import Scale, Table


def random_frame(seed, zeros):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2)
    values = rng.normal(size=shape) * (rng.random(shape) >= zeros)
    return pd.DataFrame(values).rename(index="s{}".format, columns="f{}".format)


@pytest.mark.parametrize("scale", [Scale.COUNTS, Scale.UNCONSTRAINED])
@pytest.mark.parametrize("zeros", [0, 0.5, 0.98, 1])
@pytest.mark.parametrize("seed", range(4))
def test_each_side_reads_what_the_other_writes(seed, zeros, scale, tmp_path, monkeypatch):
    monkeypatch.setattr(biom_io, "TRANSPOSED_CELLS", 50)
    monkeypatch.setattr(biom_io, "BLOCK_CELLS", 50)
    expected, ours, theirs = random_frame(seed, zeros), tmp_path / "ours", tmp_path / "theirs"
    biom_io.write_biom(ours, Table.from_frame(expected, scale))
    assert _validate_table(str(ours))[0]
    with h5py.File(ours) as file:
        for axis in ("sample", "observation"):  # BIOM stores the matrix once for each.
            table = biom.Table.from_hdf5(file, axis=axis)
            assert table.to_dataframe(dense=True).T.astype(float).equals(expected)
    with h5py.File(theirs, "w") as file:
        table.to_hdf5(file, "test")
    assert StoredTable.at(theirs, scale).read().to_frame().equals(expected)


def test_ids_stay_text(tmp_path):
    expected = pd.DataFrame(np.eye(len(HOSTILE)), HOSTILE, HOSTILE)
    biom_io.write_biom(tmp_path / "table", Table.from_frame(expected, Scale.COUNTS))
    assert StoredTable.at(tmp_path / "table", Scale.COUNTS).read().to_frame().equals(expected)


def test_stored_zeros_repeats_and_unsorted_cells_are_tidied(tmp_path):
    frame = pd.DataFrame([[1.0, 2, 3, 4]], ["s"], list("abcd"))
    biom_io.write_biom(path := tmp_path / "table", Table.from_frame(frame, Scale.COUNTS))
    with h5py.File(path, "r+") as file:
        file["sample/matrix/indices"][:] = [3, 0, 0, 1]
        file["sample/matrix/data"][:] = [5, 1, 2, 0]
    stored = StoredTable.at(path, Scale.COUNTS).read().detections.stored
    assert (list(stored.indices), list(stored.data)) == ([0, 3], [3, 5])


@pytest.mark.parametrize("kind", [scale.value for scale in Scale])
def test_a_tables_type_comes_from_its_artifact_and_not_from_the_files_around_it(kind):
    table = artifact(pd.DataFrame([[40.0, 60], [10, 90]], ["s", "t"], ["a", "b"]), kind)
    record = table.view(BIOMV210DirFmt).path.parent / "metadata.yaml"
    hidden = Path(record).rename(record.parent / "elsewhere")
    try:
        assert table.view(Table).scale.value == kind
    finally:
        hidden.rename(record)
