"""Saved corrections, and the stored files of each format version, which every release must read."""

import json
import shutil
import sys
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import qiime2
from helpers import FIXTURES, artifact, assert_close, frame, read_tsv, run
from qiime2.plugin import ValidationError

from q2_bgcorrect.core.methods.recipe import Recipe, recipe_names
from q2_bgcorrect.core.methods.saved import SavedCorrection, can_be_saved
from q2_bgcorrect.core.runtime.errors import InputError

VERSION_1, VERSION_2 = (FIXTURES / f"saved-corrections-v{version}" for version in (1, 2))
STORED = sorted(
    path for version in (VERSION_1, VERSION_2) for path in version.iterdir() if path.is_dir()
)
NEWEST = [path.name for path in STORED if path.parent == VERSION_2]
each_stored = pytest.mark.parametrize("folder", STORED, ids=lambda p: f"{p.parent.name}/{p.name}")


@pytest.fixture(scope="module")
def inputs(simulation):
    return {"table": artifact(simulation.table.to_frame()), "metadata": simulation.metadata}


@pytest.fixture(scope="module")
def correction(inputs):
    return run("fit-correction", batch="study", **inputs).correction


@pytest.mark.parametrize("recipe", recipe_names(can_be_saved))
def test_on_its_training_samples_it_gives_the_recipes_result(recipe, inputs, tmp_path):
    options = {"batch": "study", "recipe": recipe, "replicates": "subject", **inputs}
    saved = qiime2.Artifact.load(
        run("fit-correction", **options)[0].save(str(tmp_path / "fit.qza"))
    )
    applied = run("apply-correction", correction=saved, **inputs).corrected_table
    assert_close(frame(applied), frame(run("run-recipe", **options).corrected_table), 0)


def test_the_default_gives_the_recipes_result_for_any_subset(inputs, correction):
    whole = frame(run("run-recipe", batch="study", **inputs).corrected_table)
    part = frame(inputs["table"]).iloc[[9, 2], ::-1]
    shouted = inputs["metadata"].assign(study=inputs["metadata"]["study"].str.upper())
    applied = run("apply-correction", correction=correction, table=artifact(part), metadata=shouted)
    assert_close(frame(applied.corrected_table), whole.iloc[[9, 2], ::-1], 0)


def test_a_new_batch_is_corrected_with_missing_features_as_zero_and_extra_ones_unchanged(
    simulation,
):
    counts, metadata = simulation.table.to_frame(), simulation.metadata
    new, rare = metadata["study"] == "study-3", counts.sum().nsmallest(12).index[-2:]
    saved = run("fit-correction", table=artifact(counts[~new]), metadata=metadata, batch="study")[0]

    def applied(table):
        return run("apply-correction", correction=saved, table=artifact(table), metadata=metadata)

    results = applied(counts[new].drop(columns=rare).assign(extra=50.0))
    padded = frame(applied(counts[new].assign(**dict.fromkeys(rare, 0.0)))[0])
    assert_close(frame(results[0]), padded.drop(columns=rare).assign(extra=50), 0)
    summary = results.summary.view(pd.DataFrame).set_index("item")["value"]
    assert summary["new_batches"] == "study-3"
    assert summary["features_missing"].startswith("2 features")

    def gap(table):
        return (np.log1p(table).mean() - np.log1p(counts[~new]).mean()).std()

    assert gap(padded) < 0.6 * gap(counts[new])


def test_another_type_or_other_features_are_refused(inputs, correction):
    counts = frame(inputs["table"])
    for table, message in (
        (artifact(counts, "RelativeFrequency"), "on one type"),
        (artifact(counts.add_prefix("g__")), "hold 0% of this table"),
    ):
        with pytest.raises(InputError, match=message):
            run("apply-correction", correction=correction, table=table, metadata=inputs["metadata"])


def test_every_step_that_can_be_saved_has_a_stored_file():
    def steps(names):
        return {step.name for name in names for step in Recipe.named(name).steps}

    assert steps(NEWEST) == steps(recipe_names(can_be_saved))


def assert_gives_the_stored_counts(folder):
    """Of a known batch and a new one, as the release that wrote the file gave them."""
    saved = qiime2.Artifact.import_data("BatchCorrection", str(folder))
    samples = read_tsv(VERSION_1 / "samples.tsv")
    table = artifact(samples.drop(columns="study"))
    applied = run("apply-correction", correction=saved, table=table, metadata=samples[["study"]])
    assert_close(frame(applied[0]), read_tsv(folder.parent / "expected.tsv").loc[folder.name], 0)


@each_stored
def test_each_format_version_still_gives_its_counts(folder):
    assert_gives_the_stored_counts(folder)


@each_stored
def test_tuning_a_method_changes_no_stored_correction(folder, monkeypatch):
    def tuned(value):
        if isinstance(value, tuple):
            return tuple(map(tuned, value))
        return value + 2 if isinstance(value, int) else value * 0.7

    for step in map(type, Recipe.named(folder.name).steps):
        constants = {name: tuned(value) for name, value in asdict(step.constants).items()}
        monkeypatch.setattr(step, "constants", replace(step.constants, **constants))
        module = sys.modules[step.__module__]
        for name, value in list(vars(module).items()):
            if name.isupper() and type(value) in (int, float):
                monkeypatch.setattr(module, name, tuned(value))
    assert_gives_the_stored_counts(folder)


@pytest.mark.parametrize("recipe", NEWEST)
def test_the_stored_form_is_that_of_the_newest_files(recipe, inputs):
    """If this fails, raise FORMAT_VERSION and migrate the older files."""

    def names(document):
        return [{part: set(step[part]) for part in step} for step in document["steps"]]

    saved = run("fit-correction", batch="study", recipe=recipe, replicates="subject", **inputs)[0]
    stored = json.loads((VERSION_2 / recipe / "correction.json").read_text())
    assert names(saved.view(SavedCorrection).to_parts()[0]) == names(stored)


def test_a_stored_index_that_points_outside_the_table_is_refused(tmp_path):
    folder = shutil.copytree(VERSION_2 / "quantile-match", tmp_path / "saved")
    arrays = dict(np.load(folder / "arrays.npz"))
    arrays["0.detected.columns"][-1] = 10**6
    np.savez(folder / "arrays.npz", **arrays)
    with pytest.raises(ValidationError, match="damaged"):
        qiime2.Artifact.import_data("BatchCorrection", str(folder))


def edit_record(change):
    def damage(folder):
        record = json.loads((folder / "correction.json").read_text())
        change(record)
        (folder / "correction.json").write_text(json.dumps(record))

    return damage


def edit_arrays(change):
    def damage(folder):
        arrays = dict(np.load(folder / "arrays.npz"))
        np.savez(folder / "arrays.npz", **arrays | {"1.gains": change(arrays["1.gains"])})

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit_record(lambda record: record.update(format_version=3)), "Upgrade"),
        (edit_record(lambda record: record.update(recipe="magic")), "damaged"),
        (edit_record(lambda record: record["feature_ids"].pop()), "damaged"),
        (edit_record(lambda record: record["steps"][1]["state"].update(fit=1)), "damaged"),
        (edit_record(lambda record: record["steps"][1]["arrays"].pop("centres")), "damaged"),
        (edit_record(lambda record: record["steps"][1]["constants"].pop("rounding")), "damaged"),
        (edit_record(lambda record: record["steps"][1]["settings"].pop("mean_only")), "damaged"),
        (edit_arrays(lambda array: array > 0), "damaged"),
        (edit_arrays(lambda array: array[:1]), "damaged"),
        (edit_arrays(lambda array: array * np.nan), "finite"),
        (edit_arrays(lambda array: array.astype(object)), "pickle"),
        (lambda folder: (folder / "correction.json").write_text("{"), "Expecting"),
    ],
)
def test_a_damaged_correction_is_refused_on_import(damage, message, tmp_path):
    damage(folder := shutil.copytree(VERSION_2 / "clr+combat", tmp_path / "saved"))
    with pytest.raises(ValidationError, match=message):
        qiime2.Artifact.import_data("BatchCorrection", str(folder))


def test_fractional_counts_with_an_extra_feature_keep_their_totals(inputs, correction):
    counts = frame(inputs["table"]).assign(extra=7.0) * 1.25
    applied = run(
        "apply-correction",
        correction=correction,
        table=artifact(counts),
        metadata=inputs["metadata"],
    )
    assert_close(frame(applied[0]).sum(axis=1), counts.sum(axis=1), 1e-6)
    assert set(frame(applied[0])["extra"]) == {8.75}
