"""Blanks, standards and other odd samples neither harm the rest nor decide the advice."""

import numpy as np
import pandas as pd
import pytest
from every_action import (
    REGISTRATIONS,
    STUDIES,
    assert_same,
    contents,
    example,
    outcome,
    signature,
    tidy,
)
from helpers import artifact, assert_close, export, frame, headline_of, read_tsv, run, text_of

from q2_bgcorrect.core.runtime.errors import InputError

COUNTS, METADATA = STUDIES.table.to_frame(), STUDIES.metadata
DECLARED = {"sample_type": "type", "blanks": ["Blank"], "standards": ["mock"]}


def mocks(studies):
    """One even community of a few common features, with the bias of each of these studies."""
    common = np.isin(np.arange(COUNTS.shape[1]), np.argsort(-COUNTS.sum().to_numpy())[:6])
    reads = np.rint(1000 * common * np.exp(STUDIES.batch_effects[studies]))
    return pd.DataFrame(reads, columns=COUNTS.columns).rename(index="mock-{}".format)


CONTROLS = pd.concat(
    [mocks([0, 1, 2, 3]), mocks([0, 0]).mul([0, 1], axis=0).set_axis(["b1", "b2"])]
)
WITH_CONTROLS = pd.concat(
    [
        METADATA.assign(type="stool"),
        pd.DataFrame(
            {
                "type": ["mock"] * 4 + ["blank"] * 2,
                "study": [*METADATA["study"].unique(), "study-1", "not applicable"],
            },
            CONTROLS.index,
        ),
    ]
).rename_axis("sample-id")


def mixed_in(table, extra):
    """In the middle, so that the order of the output shows."""
    samples = frame(table)
    both = pd.concat([samples.iloc[:7], extra, samples.iloc[7:]])
    return artifact(both, table.type.fields[0].name)


@pytest.mark.parametrize(
    "action", [n for n in REGISTRATIONS if "metadata" in signature(n).parameters]
)
def test_declared_samples_take_no_part_and_pass_through(action):
    arguments = example(action) | DECLARED | {"metadata": WITH_CONTROLS}
    for name in {"table", "corrected_table"} & set(arguments):
        arguments[name] = mixed_in(arguments[name], CONTROLS)
    if "distance_matrix" in arguments:
        arguments |= {
            "distance_matrix": example(action, pd.concat([COUNTS, CONTROLS.drop("b1")]))[
                "distance_matrix"
            ]
        }
    found, expected = outcome(action, **arguments), dict(tidy(action))
    for name in set(found) & {"corrected_table", "pcoa"}:
        if name == "corrected_table" and action != "percentile_normalize":
            assert list(found[name].index) == list(frame(arguments["table"]).index)
            assert_close(found[name].loc[CONTROLS.index], CONTROLS, 0)
        found[name] = found[name].loc[COUNTS.index]
    for results in (found, expected):
        for name in ("summary", "repeated-controls.tsv"):
            results.pop(name, None)
        for name in set(results) & {"scores", "scores.tsv"}:
            results[name] = results[name].drop(columns="standard_distance", errors="ignore")
    assert_same(found, expected, True)


def test_blanks_come_back_unchanged_from_a_correction_that_moves_the_means():
    counts = mixed_in(artifact(COUNTS), CONTROLS.drop("b1"))
    arguments = example("ruv_s") | DECLARED | {"metadata": WITH_CONTROLS}
    corrected, _ = run("ruv-s", **arguments | {"table": run("clr", table=counts)[0]})
    restored = frame(run("to-frequency", table=corrected, reference=counts)[0])
    alone = run("ruv-s", **example("ruv_s")).corrected_table
    assert_close(restored.loc[CONTROLS.index.drop("b1")], CONTROLS.drop("b1"), 0)
    expected = run("to-frequency", table=alone, reference=artifact(COUNTS))[0]
    assert_close(restored.loc[COUNTS.index], frame(expected), 0)


def test_an_empty_blank_stays_empty_among_proportions():
    shares = mixed_in(artifact(COUNTS, "RelativeFrequency"), CONTROLS)
    arguments = {"table": shares, "metadata": WITH_CONTROLS, "batch": "study", **DECLARED}
    totals = frame(run("correct", **arguments).corrected_table).sum(axis=1)
    assert_close(totals, totals.index != "b1", 1e-12)


def mean_bray_curtis(counts):
    from scipy.spatial.distance import pdist

    return pdist(counts.div(counts.sum(axis=1), axis=0), "braycurtis").mean()


@pytest.mark.parametrize("recipe", ["clr+limma", "mmuphin"])
def test_the_report_shows_how_each_repeated_control_agrees_with_itself(recipe, tmp_path):
    metadata = WITH_CONTROLS.assign(
        pool=WITH_CONTROLS["subject"].where(lambda s: s == "subject-01")
    )
    corrected, report = run(
        "correct",
        table=mixed_in(artifact(COUNTS), CONTROLS),
        metadata=metadata,
        batch="study",
        subject="subject",
        replicates="pool",
        recipe=recipe,
        **DECLARED,
    )
    shown = read_tsv(export(report, tmp_path) / "repeated-controls.tsv")
    pool, standard = shown.loc["replicates"], shown.loc["standard"]
    assert_close(pool["before"], mean_bray_curtis(COUNTS.iloc[:3]), 1e-9)
    assert_close(pool["after"], mean_bray_curtis(frame(corrected).iloc[:3]), 1e-9)
    assert_close(standard[["before", "after"]].astype(float), mean_bray_curtis(CONTROLS[:4]), 1e-9)
    assert standard["if corrected"] < 0.6 * standard["before"]


def test_standards_test_every_recipe_that_can_treat_them():
    arguments = {"table": mixed_in(artifact(COUNTS), CONTROLS), "metadata": WITH_CONTROLS}
    recipes = ["quantile-match", "combat-seq", "conqur", "clr+combat", "clr+plsda-batch", "dcc"]
    scores = run(
        "_score-recipes",
        batch="study",
        recipes=recipes,
        **arguments,
        **DECLARED,
    ).scores.view(pd.DataFrame)
    assert set(scores["not_run"]) == {""}
    assert scores["standard_distance"].between(0, 1).all()


STRAYS = {
    "mocks": (mocks([0] * 4), "control"),
    "an inoculum": (COUNTS.iloc[:4].rename(index="mock-{}".format), "donor"),
}


def with_strays(action, kind="mocks"):
    counts, group = STRAYS[kind]
    extra = pd.DataFrame({"study": "pilot", "disease": group, "age": 0.5}, counts.index)
    metadata = pd.concat([METADATA, extra]).rename_axis("sample-id")
    return example(action, pd.concat([COUNTS, counts]), metadata)


@pytest.mark.parametrize("kind", STRAYS)
@pytest.mark.parametrize(
    "action", ["check_design", "correct", "compare", "lodo_evaluate", "titration_curves"]
)
def test_a_few_undeclared_odd_samples_are_named_and_change_nothing(action, kind):
    results = run(action, **with_strays(action, kind))
    text, found = text_of(results.visualization), contents(results)
    assert "'pilot' holds only a few samples that are unlike the rest" in text
    assert "Declare them with `sample_type`" in text
    if action == "correct":
        assert_close(found["corrected_table"].iloc[-4:], STRAYS[kind][0], 0)
        found["corrected_table"] = found["corrected_table"].iloc[:-4]
    assert_same(found, tidy(action), True)


@pytest.mark.parametrize(
    "action",
    [
        "combat",
        "limma",
        "bmc",
        "plsda_batch",
        "quantile_match",
        "mmuphin",
        "combat_seq",
        "conqur",
        "fit_correction",
    ],
)
def test_an_action_with_no_report_refuses_them(action):
    with pytest.raises(InputError, match=r"'pilot' holds only a few.*'mock-0'.*`sample_type`"):
        run(action, **with_strays(action))


@pytest.mark.parametrize(
    ("action", "reference"),
    [
        ("combat", {"reference_batch": "pilot"}),
        ("conqur", {"reference_batch": "pilot"}),
        ("percentile_normalize", {"control": "donor"}),
        ("titration_curves", {"control": "donor"}),
    ],
)
def test_they_are_refused_as_a_reference(action, reference):
    arguments = with_strays(action, "an inoculum") | {
        "sample_type": "study",
        "standards": ["pilot"],
    }
    with pytest.raises(InputError, match="holds only blanks, standards or other samples"):
        run(action, **arguments | reference)


@pytest.mark.parametrize("fault", ["cannot be told apart", "share almost no features"])
def test_a_whole_small_study_is_not_taken_for_a_few_odd_samples(fault):
    small = pd.Series(METADATA.index < "sample-13", METADATA.index)
    counts, metadata = COUNTS, METADATA.assign(study=METADATA["study"].mask(small, "pilot"))
    if "features" in fault:
        counts = COUNTS.mul(~small, axis=0).join(COUNTS.mul(small, axis=0).add_prefix("other-"))
    else:
        metadata.loc[small, "disease"] = "another"
    with pytest.raises(InputError, match=fault):
        run("correct", **example("correct", counts, metadata))


def test_a_small_batch_of_ordinary_samples_is_corrected():
    metadata = METADATA.assign(study=METADATA["study"].mask(METADATA.index < "sample-05", "pilot"))
    corrected, report = run("correct", **example("correct") | {"metadata": metadata})
    assert "unlike the rest" not in headline_of(report)
    assert (frame(corrected) != COUNTS).iloc[:4].any(axis=1).all()
