"""Each action's usage example, as a starting point for tests that hold for all of them."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

import pandas as pd
import qiime2
import skbio
from helpers import artifact, frame, plugin, run

from q2_bgcorrect import actions
from q2_bgcorrect.actions import examples
from q2_bgcorrect.core.methods.distances import Distances
from q2_bgcorrect.core.methods.registry import modules_of
from q2_bgcorrect.core.methods.saved import SavedCorrection
from q2_bgcorrect.core.study.table import Table

REGISTRATIONS = {
    name: member.registration
    for module in modules_of(actions)
    for name, member in vars(module).items()
    if hasattr(member, "registration")
}
STUDIES = examples.simulation()


def actions_with(*arguments, unless=()):
    """Those whose example gives all of these arguments."""
    return [
        name
        for name, registration in REGISTRATIONS.items()
        if set(arguments) <= set(registration.example) and name not in unless
    ]


def example(action, counts=None, metadata=None):
    """The example's arguments, made from other counts or metadata if these are given."""
    studies = STUDIES if metadata is None else replace(STUDIES, metadata=metadata)
    if counts is not None:
        effects = pd.Series(studies.phenotype_effects, studies.table.feature_ids)
        studies = replace(
            studies,
            table=Table.from_frame(counts, studies.table.scale),
            phenotype_effects=effects.reindex(counts.columns, fill_value=1).to_numpy(),
        )
    with mock.patch.object(examples, "simulation", lambda: studies):
        return {name: examples.made(value) for name, value in REGISTRATIONS[action].example.items()}


def contents(results):
    """Every output, and every download of a report, as frames by name."""
    frames = {}
    for name, result in zip(results._fields, results, strict=True):
        kind = str(result.type)
        if kind == "Visualization":
            with tempfile.TemporaryDirectory() as folder:
                result.export_data(folder)
                frames |= {
                    path.name: pd.read_csv(path, sep="\t", converters={0: str, "batch": str})
                    for path in Path(folder).glob("*.tsv")
                }
        elif kind.startswith("FeatureTable"):
            frames[name] = result.view(Table).to_frame()
        elif kind == "DistanceMatrix":
            frames[name] = result.view(Distances).values
        elif kind == "PCoAResults":
            frames[name] = result.view(skbio.OrdinationResults).samples
        elif kind == "BatchCorrection":
            frames |= {k: v.ravel() for k, v in result.view(SavedCorrection).to_parts()[1].items()}
        else:
            frames[name] = result.view(pd.DataFrame)
    return {name: pd.DataFrame(frame) for name, frame in frames.items()}


def outcome(action, **arguments):
    return contents(run(action, **arguments))


def as_metadata(frame):
    return qiime2.Metadata(frame.rename_axis("sample-id"))


@cache
def tidy(action):
    return outcome(action, **example(action))


def signature(action):
    return plugin().actions[action].signature


def assert_same(actual, expected, numbers_only=False):
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        found = actual[name]
        if numbers_only:
            found, wanted = (
                pd.DataFrame(f.select_dtypes("number").values) for f in (found, wanted)
            )
        pd.testing.assert_frame_equal(found, wanted, rtol=1e-6, atol=1e-8, obj=name)


def with_table(action, change):
    """The example's arguments, with its table changed and imported again under the same type."""
    arguments = example(action)
    kind = arguments["table"].type.fields[0].name
    return arguments | {"table": artifact(change(frame(arguments["table"])), kind)}
