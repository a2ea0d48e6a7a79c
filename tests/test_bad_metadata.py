"""Columns as real studies write them, for every action that reads them."""

import numpy as np
import pandas as pd
import pytest
from every_action import (
    REGISTRATIONS,
    STUDIES,
    actions_with,
    assert_same,
    example,
    outcome,
    signature,
    with_table,
)
from helpers import assert_close, frame, headline_of, run, text_of

from benchmarks.inputs import design_from
from q2_bgcorrect.core.evaluate.leak import check_leak
from q2_bgcorrect.core.runtime.errors import InputError

COUNTS, METADATA = STUDIES.table.to_frame(), STUDIES.metadata
PERSON = METADATA["subject"].str[-2:].astype(int)
ALWAYS_CLASSES = {"percentile_normalize", "titration_curves", "ordination_report"}


def having(*parameters):
    return [n for n in REGISTRATIONS if set(parameters) <= set(signature(n).parameters)]


def naming(action, role, column):
    """The example's arguments with this column in this role, and a recipe that heeds it."""
    arguments = example(action) | {role: column if role == "phenotype" else [column]}
    if role != "phenotype":
        arguments |= dict.fromkeys({"recipe"} & set(signature(action).parameters), "clr+dcc")
        arguments |= {name: ["clr+dcc"] for name in {"recipes"} & set(signature(action).parameters)}
    return arguments


TAKING_EITHER = [
    (action, role)
    for role in ("confounders", "protect", "phenotype")
    for action in having(role)
    if role != "phenotype" or action not in ALWAYS_CLASSES
]


@pytest.mark.parametrize(("action", "role"), TAKING_EITHER)
def test_whole_numbers_are_not_guessed(action, role):
    metadata = METADATA.assign(coded=np.array([1.0, 2, 4, 5])[PERSON % 4])
    assert {"as_labels", "as_numbers"} <= set(signature(action).parameters)
    with pytest.raises(InputError, match=r"'coded' holds whole numbers.*`as_labels`.*`as_numbers`"):
        run(action, **naming(action, role, "coded") | {"metadata": metadata})


@pytest.mark.parametrize("action", ["dcc", "ac_pcoa", "correct", "check_design", "rle"])
def test_declared_codes_are_labels_and_declared_ages_are_numbers(action):
    codes = np.array([1.0, 2, 4, 5])[np.arange(len(PERSON)) // 5 % 4]

    def result(values, **declared):
        arguments = naming(action, "confounders", "x") | {"metadata": METADATA.assign(x=values)}
        return outcome(action, **arguments, **declared)

    assert_same(result(codes, as_labels=["X"]), result([f"p{code}" for code in codes]), True)
    assert_same(result(codes, as_numbers=["X"]), result(codes + 0.5), True)


def test_coded_plates_are_removed_whole():
    numbered = METADATA.assign(study=METADATA["study"].map(lambda name: "1245"[int(name[-1]) - 1]))
    arguments = example("dcc") | {"metadata": numbered.astype({"study": float})}
    (result,) = run("dcc", **arguments | {"confounders": ["study"]}, as_labels=["study"])
    assert_close(frame(result).groupby(METADATA["study"]).mean().std(), 0, 1e-9)


def test_coded_diagnoses_get_the_advice_that_words_get():
    coded = np.where(METADATA["study"] == "study-1", 2.0, METADATA["disease"] == "case")
    arguments = example("check_design") | {"metadata": METADATA.assign(disease=coded)}
    report = run("check-design", **arguments, as_labels=["disease"]).visualization
    assert "batch and phenotype cannot be told apart" in headline_of(report)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"as_labels": ["age"], "as_numbers": ["AGE"]}, "in both"),
        ({"as_numbers": ["study"]}, "always read as labels"),
        ({"as_numbers": ["disease"]}, "must hold only finite numbers"),
        ({"as_labels": ["agee"]}, "Did you mean 'age'"),
        ({"blanks": ["case"]}, "Give them together"),
        ({"sample_type": "disease"}, "Give them together"),
        ({"sample_type": "disease", "blanks": ["cases"]}, "Did you mean 'case'"),
        ({"sample_type": "disease", "blanks": ["case"], "standards": ["case"]}, "in both"),
        ({"sample_type": "disease", "blanks": ["case", "control"]}, "none is left"),
        ({"subject": "study", "replicates": "subject"}, "not swapped"),
    ],
)
def test_declarations_that_cannot_hold_are_refused(declared, message):
    with pytest.raises(InputError, match=message):
        run("check-design", **example("check_design"), **declared)


@pytest.mark.parametrize(
    "action", ["pc_covariate_heatmap", "rle", "factor_contributions", "ordination_report"]
)
def test_a_report_that_scans_every_column_shows_whole_numbers_both_ways(action, tmp_path):
    arguments = example(action) | {"metadata": METADATA.assign(plate=PERSON % 4 * 1.0)}
    run(action, **arguments).visualization.export_data(str(tmp_path))
    page = (tmp_path / "index.html").read_text()
    assert "plate (as labels)" in page
    assert "plate (as numbers)" in page


@pytest.mark.parametrize("action", actions_with("batch"))
def test_a_word_for_no_value_is_no_batch(action):
    marked = METADATA.assign(study=METADATA["study"].mask(PERSON < 3, "Not Provided"))
    with pytest.raises(InputError, match=r"'study' is empty for 6 samples.*'Not Provided'"):
        run(action, **example(action) | {"metadata": marked})


@pytest.mark.parametrize(
    ("action", "role"),
    [(action, role) for role in ("replicates", "subject") for action in having(role)],
)
def test_a_sample_with_no_group_stands_on_its_own(action, role):
    def result(others):
        metadata = METADATA.assign(group=METADATA["subject"].where(PERSON <= 15, others))
        arguments = {k: v for k, v in example(action).items() if k not in ("replicates", "subject")}
        found = outcome(action, **arguments | {"metadata": metadata, role: "group"})
        # These tell how the column itself was read, or relate it to the data.
        told = ("summary", "correlations.tsv", "p-values.tsv")
        return {
            k: v for k, v in found.items() if k not in told and (k, action) != ("scores.tsv", "rle")
        }

    assert_same(result("not applicable"), result(METADATA.index.to_series()), True)


def reading_of(results):
    return " ".join(
        text_of(result)
        if str(result.type) == "Visualization"
        else " ".join(result.view(pd.DataFrame).astype(str).to_numpy().ravel())
        for result in results
        if str(result.type) == "Visualization" or str(result.type).endswith("Summary")
    )


@pytest.mark.parametrize(
    "action",
    [
        name
        for name in actions_with("metadata")
        if any(
            str(output.qiime_type).endswith(("Visualization", "Summary"))
            for output in signature(name).outputs.values()
        )
    ],
)
def test_every_report_and_summary_says_how_each_column_was_read(action):
    arguments = example(action)
    text = reading_of(run(action, **arguments))
    roles = {"batch", "phenotype", "replicates", "subject", "protect", "confounders"}
    for role in roles & set(arguments):
        assert f"'{np.ravel(arguments[role])[0]}' ({role}) was read as" in text
    assert "was read as" in text


def test_a_report_counts_the_words_for_no_value():
    marked = METADATA.assign(age=METADATA["age"].astype(str).mask(PERSON < 3, "not collected"))
    arguments = example("check_design") | {"metadata": marked, "confounders": ["age"]}
    text = text_of(run("check-design", **arguments).visualization)
    assert "'age' (confounders) was read as numbers" in text
    assert "empty for 6 samples, counting 6 marked 'not collected'" in text


@pytest.mark.parametrize("action", ["check_design", "correct", "correction_report", "compare"])
def test_the_headline_names_each_column_that_the_batch_determines(action):
    run_number = METADATA["study"].str[-1].astype(float)
    metadata = METADATA.assign(
        week=4 * run_number,
        day=28 * run_number + PERSON % 3,
        site=np.where(run_number < 3, "north", "south"),
        rare=np.where(METADATA.index == "sample-01", "yes", "no"),
    )
    report = run(action, **example(action) | {"metadata": metadata}).visualization
    assert "'study' determines 'week', 'day', 'site', so" in headline_of(report)


@pytest.mark.parametrize("errors", [0, 15])
@pytest.mark.parametrize("action", ["compare", "lodo_evaluate", "_predict_held_out"])
def test_a_confounder_that_copies_the_phenotype_is_refused(action, errors):
    copy = (METADATA["disease"] == "case") ^ (np.arange(len(METADATA)) < errors)
    arguments = naming(action, "confounders", "copy") | {
        "metadata": METADATA.assign(copy=1.0 * copy)
    }
    with pytest.raises(InputError, match="leak the held-out labels"):
        run(action, **arguments)


@pytest.mark.parametrize("action", ["compare", "lodo_evaluate"])
def test_a_confounder_that_hints_at_the_phenotype_is_in_the_headline(action):
    hint = (METADATA["disease"] == "case") ^ (np.arange(len(METADATA)) < 28)
    arguments = naming(action, "confounders", "hint") | {
        "metadata": METADATA.assign(hint=1.0 * hint)
    }
    assert "The confounders alone explain" in headline_of(run(action, **arguments).visualization)


def test_unrelated_confounders_of_many_levels_are_no_leak():
    rng = np.random.default_rng(0)
    for _ in range(20):
        columns = {name: rng.choice(list("abcdefgh"), len(METADATA)) for name in ("site", "plate")}
        roles = {"batch": "study", "phenotype": "site", "confounders": ["plate"]}
        assert check_leak(design_from(METADATA.assign(**columns), METADATA.index, **roles)) == []


RENAMINGS = {
    "suffix": "{}_Abundance".format,
    "quotes": '"{}"'.format,
    "space": "{} ".format,
    "punctuation": lambda name: name.replace("-", "."),
}


@pytest.mark.parametrize("renaming", RENAMINGS.values(), ids=RENAMINGS)
@pytest.mark.parametrize("action", actions_with("table", "metadata"))
def test_when_no_id_matches_the_nearest_pair_is_shown(action, renaming):
    arguments = with_table(action, lambda table: table.rename(index=renaming))
    with pytest.raises(InputError, match=r"No ID matches.*in the metadata is 'sample-01'"):
        run(action, **arguments)


@pytest.mark.parametrize("action", actions_with("table", "metadata"))
def test_samples_in_rows_are_named_as_the_cause(action):
    with pytest.raises(InputError, match="has its samples in rows"):
        run(action, **with_table(action, lambda table: table.T))
