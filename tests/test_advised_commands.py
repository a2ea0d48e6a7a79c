"""Each command that a message advises, run as it stands on that kind of data."""

import ast
import gzip
import re
import shlex

import numpy as np
import pytest
import qiime2
from every_action import STUDIES, as_metadata, example
from helpers import ROOT, artifact, frame, plugin, qiime, run

from q2_bgcorrect.core.runtime.errors import InputError

COUNTS, METADATA = STUDIES.table.to_frame(), STUDIES.metadata
SHARES = COUNTS.div(COUNTS.sum(axis=1), axis=0)
TABLES = {
    "counts": (COUNTS, "Frequency"),
    "proportions": (0.9 * SHARES, "RelativeFrequency"),
    "fractions": (0.9 * SHARES, "Frequency"),
}


def advised(action, **arguments):
    with pytest.raises(InputError) as refusal:
        run(action, **arguments)
    return shlex.split(re.search(r"`qiime (.*\.qza)`", str(refusal.value))[1])


def follow(command, folder, metadata=None, **artifacts):
    """Run it among files of the names that it uses, and give its output."""
    plugin(command[0])
    for name, saved in artifacts.items():
        saved.save(str(folder / f"{name}.qza"))
    if metadata is not None:
        as_metadata(metadata).save(str(folder / "metadata.tsv"))
    qiime(*command, cwd=folder)
    return qiime2.Artifact.load(str(folder / command[-1]))


def advises(path):
    """Whether a string that is not a docstring holds a command."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
    constants = (n for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
    return any("`qiime " in str(node.value) for node in constants)


def test_every_advised_command_is_written_in_one_module():
    sources = (ROOT / "q2_bgcorrect").rglob("*.py")
    assert [path.name for path in sources if advises(path)] == ["commands.py"]


@pytest.mark.parametrize("kind", TABLES)
def test_only_the_empty_sample_is_removed(kind, tmp_path):
    values, type_name = TABLES[kind]
    values = values.assign(absent=0.0).mul(values.index != "sample-04", axis=0)
    table = artifact(values, type_name)
    filtered = follow(advised("clr", table=table), tmp_path, table=table)
    assert frame(filtered).equals(values.drop("sample-04").rename_axis(None))


FIRST = METADATA.index == "sample-01"
ODD_NAME = 'it\'s "$HOME" [a]; \\ !'
FAULTS = {
    "unlisted": METADATA[~FIRST],
    "empty cell": METADATA.assign(study=METADATA["study"].mask(FIRST)),
    "word for no value": METADATA.assign(study=METADATA["study"].mask(FIRST, "missing: it's lost")),
    "lone sample": METADATA.assign(study=METADATA["study"].mask(FIRST, ODD_NAME)),
    "lone number": METADATA.assign(study=METADATA["study"].str[-1].astype(float).mask(FIRST, 9)),
}


@pytest.mark.parametrize(
    ("fault", "kind"), [*((fault, "proportions") for fault in FAULTS), ("empty cell", "counts")]
)
def test_only_the_samples_at_fault_are_removed(fault, kind, tmp_path):
    column = ODD_NAME if fault == "lone sample" else "study"
    table, metadata = artifact(*TABLES[kind]), FAULTS[fault].rename(columns={"study": column})
    command = advised("mmuphin", table=table, metadata=metadata, batch=column)
    filtered = follow(command, tmp_path, metadata, table=table)
    corrected = run("mmuphin", table=filtered, metadata=metadata, batch=column)[0]
    assert list(frame(corrected).index) == list(COUNTS.index[1:])


def test_a_log_scale_table_is_filtered_before_its_transform(tmp_path):
    arguments = example("combat") | {"metadata": FAULTS["lone sample"]}
    command = advised("combat", **arguments)
    filtered = follow(command, tmp_path, FAULTS["lone sample"], counts=artifact(COUNTS))
    corrected = run("combat", **arguments | {"table": run("clr", table=filtered)[0]})[0]
    assert list(frame(corrected).index) == list(COUNTS.index[1:])


def test_distances_are_filtered_by_their_own_plugin(tmp_path):
    arguments = example("a_pcoa") | {"metadata": (metadata := FAULTS["lone sample"])}
    command = advised("a_pcoa", **arguments)
    assert as_metadata(metadata).get_ids(command[command.index("--p-where") + 1]) == {"sample-01"}
    filtered = follow(command, tmp_path, metadata, distances=arguments["distance_matrix"])
    assert run("a_pcoa", **arguments | {"distance_matrix": filtered})


@pytest.mark.parametrize("action", ["percentile_normalize", "mmuphin"])
def test_a_batch_with_no_controls_or_of_odd_samples_is_removed(action, tmp_path):
    pilot = METADATA.index < "sample-04"
    metadata = METADATA.assign(study=METADATA["study"].mask(pilot, "pilot"))
    metadata.loc[pilot, "disease"] = "case"
    counts = COUNTS.copy()
    if action == "mmuphin":
        counts.loc[pilot] = 100.0 * (np.arange(counts.shape[1]) < 3)
    arguments = example(action, counts, metadata)
    filtered = follow(advised(action, **arguments), tmp_path, metadata, table=arguments["table"])
    assert list(frame(run(action, **arguments | {"table": filtered})[0]).index) == list(
        COUNTS.index[3:]
    )


def test_a_table_with_samples_in_rows_is_transposed(tmp_path):
    arguments = example("mmuphin") | {"table": artifact(COUNTS.T)}
    turned = follow(advised("mmuphin", **arguments), tmp_path, table=arguments["table"])
    assert frame(turned).equals(frame(artifact(COUNTS)))


def test_batches_of_different_asvs_are_collapsed(tmp_path):
    first = METADATA["study"] == "study-1"
    apart = COUNTS.mul(first, axis=0).join(COUNTS.mul(~first, axis=0).add_prefix("other-"))
    lineages = apart.columns.to_series().str[-2:].map("k;p;c;o;f;g{};s".format).rename("Taxon")
    taxonomy = qiime2.Artifact.import_data(
        "FeatureData[Taxonomy]", lineages.rename_axis("Feature ID")
    )
    arguments = example("mmuphin") | {"table": artifact(apart)}
    command = advised("mmuphin", **arguments)
    collapsed = follow(command, tmp_path, counts=arguments["table"], taxonomy=taxonomy)
    assert frame(run("mmuphin", **arguments | {"table": collapsed})[0]).shape == COUNTS.shape


def test_a_sample_with_no_usable_read_is_removed(tmp_path):
    (folder := tmp_path / "reads").mkdir()
    for name, bases in (("good", "ACGTACGTAC"), ("bad", "NNNNNNNNNN")):
        record = f"@read\n{bases}\n+\n{'I' * 10}\n".encode()
        (folder / f"{name}_S1_L001_R1_001.fastq.gz").write_bytes(gzip.compress(record))
    reads = qiime2.Artifact.import_data(
        "SampleData[SequencesWithQuality]", str(folder), "CasavaOneEightSingleLanePerSampleDirFmt"
    )
    (tmp_path / "drop.tsv").write_text("id\nbad\n")
    filtered = follow(advised("count-kmers", sequences=reads), tmp_path, reads=reads)
    assert list(frame(run("count-kmers", sequences=filtered)[0]).index) == ["good"]
