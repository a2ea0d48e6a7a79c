"""What users really bring, for every action that it can apply to."""

import re

import numpy as np
import pandas as pd
import pytest
import qiime2
from every_action import (
    REGISTRATIONS,
    STUDIES,
    actions_with,
    as_metadata,
    assert_same,
    example,
    outcome,
    signature,
    tidy,
    with_table,
)
from helpers import artifact, assert_close, frame, headline_of, run, text_of

from q2_bgcorrect.core.runtime.errors import InputError

COUNTS, METADATA = STUDIES.table.to_frame(), STUDIES.metadata
COLUMNS = ("batch", "phenotype", "replicates", "subject", "protect", "confounders")
WITH_METADATA, WITH_TABLE = actions_with("metadata"), actions_with("table")
BY_STUDY = actions_with("batch") + actions_with("confounders")
DIAGNOSTICS = {
    "ordination_report",
    "check_design",
    "correction_report",
    "_score_recipes",
    "compare",
}
EVALUATIONS = {"titration_curves", "lodo_evaluate", "_predict_held_out"}
CORRECTIONS = [name for name in BY_STUDY if name not in DIAGNOSTICS | EVALUATIONS]
COUNT_MODELS = {
    "vst",
    "ruv_iii_nb",
    "combat_seq",
    "conqur",
    "select_controls",
    "factor_contributions",
}


def retyped(arguments, change):
    """The arguments, with each name of a column or level typed another way."""
    return arguments | {
        name: [change(v) for v in value] if isinstance(value, list) else change(value)
        for name, value in arguments.items()
        if name in (*COLUMNS, "control", "part")
    }


@pytest.mark.parametrize("action", WITH_METADATA)
def test_metadata_as_a_spreadsheet_saves_it_and_names_in_another_case(action, tmp_path):
    extra = METADATA.iloc[:3].rename(index="extra-{}".format).assign(study="elsewhere")
    messy = pd.concat([METADATA, extra]).sample(frac=1, random_state=0).assign(unused="")
    rows = [f" {line} ".replace("\t", " \t ") for line in messy.to_csv(sep="\t").splitlines()]
    rows.insert(5, "\t" * messy.shape[1])
    (tmp_path / "messy.tsv").write_bytes("\r\n".join([*rows, "", ""]).encode())
    arguments = retyped(example(action), str.upper)
    arguments["metadata"] = qiime2.Metadata.load(str(tmp_path / "messy.tsv"))
    threads = {"threads": 3} if "threads" in signature(action).parameters else {}
    assert_same(outcome(action, **arguments, **threads), tidy(action))


def test_a_byte_order_mark_is_read_or_refused_by_qiime(tmp_path):
    (tmp_path / "marked.tsv").write_text(METADATA.to_csv(sep="\t"), encoding="utf-8-sig")
    try:
        metadata = qiime2.Metadata.load(str(tmp_path / "marked.tsv"))
    except qiime2.metadata.MetadataFileError as error:
        assert "ID column name" in str(error)
    else:
        assert_same(outcome("combat", **example("combat") | {"metadata": metadata}), tidy("combat"))


@pytest.mark.parametrize("action", actions_with("table", unless=["fit_correction"]))
def test_the_order_of_samples_is_irrelevant_and_kept(action):
    shuffled = COUNTS.sample(frac=1, random_state=1)
    for name, found in outcome(action, **example(action, counts=shuffled)).items():
        wanted = tidy(action)[name]
        if found.index.isin(COUNTS.index).all():
            assert list(found.index) == list(shuffled.index)
            found = found.loc[wanted.index]
        elif "sample-id" in found:
            found, wanted = (
                f.sort_values("sample-id", kind="stable", ignore_index=True)
                for f in (found, wanted)
            )
        elif name == "distance_matrix":
            order = shuffled.index.get_indexer(COUNTS.index)
            found = pd.DataFrame(found.to_numpy()[np.ix_(order, order)])
        pd.testing.assert_frame_equal(found, wanted, rtol=1e-5, atol=1e-6, obj=name)


@pytest.mark.parametrize("action", WITH_METADATA)
def test_samples_missing_from_the_metadata_are_named(action):
    with pytest.raises(InputError, match="2 samples, 'sample-01', 'sample-02'"):
        run(action, **example(action) | {"metadata": METADATA.iloc[2:]})


@pytest.mark.parametrize(
    ("action", "role"),
    [(name, role) for role in (*COLUMNS, "control") for name in actions_with(role)],
)
def test_a_misspelt_column_or_level_gets_the_nearest_and_the_rest(action, role):
    arguments = example(action)
    meant = np.ravel(arguments[role])[0]
    arguments |= retyped({role: arguments[role]}, lambda name: name + "x")
    with pytest.raises(InputError, match=f"Did you mean '{meant}'\\? It has '.*', '"):
        run(action, **arguments)


@pytest.mark.parametrize("action", [name for name in BY_STUDY if name not in EVALUATIONS])
def test_batches_written_as_numbers_are_labels(action):
    numbered = METADATA.assign(study=METADATA["study"].str[-1].astype(float))
    arguments = example(action) | {"metadata": numbered}
    declared = {"as_labels": ["study"]} if "confounders" in arguments else {}
    assert_same(outcome(action, **arguments, **declared), tidy(action), True)


@pytest.mark.parametrize("action", BY_STUDY)
def test_levels_that_differ_only_in_case_are_both_named(action):
    clashing = METADATA.replace({"study-2": "Study-1"})
    with pytest.raises(InputError, match="'Study-1', 'study-1'"):
        run(action, **example(action) | {"metadata": clashing})


@pytest.mark.parametrize("action", [name for name in BY_STUDY if name != "ordination_report"])
def test_an_empty_batch_cell_is_named(action):
    holed = METADATA.assign(study=METADATA["study"].mask(METADATA.index == "sample-07"))
    with pytest.raises(InputError, match="'study' is empty for 1 sample: 'sample-07'"):
        run(action, **example(action) | {"metadata": holed})


@pytest.mark.parametrize("action", actions_with("phenotype"))
def test_empty_phenotype_cells_stop_a_model_and_not_a_diagnostic(action):
    holed = METADATA.assign(disease=METADATA["disease"].mask(METADATA.index < "sample-07"))
    arguments = example(action) | {"metadata": holed}
    if action in ("percentile_normalize", "select_controls"):
        with pytest.raises(InputError, match="'disease' is empty for 6 samples"):
            run(action, **arguments)
    else:
        assert outcome(action, **arguments).keys() == tidy(action).keys()


def takes_proportions(action):
    accepted = str(signature(action).inputs["table"].qiime_type)
    return "RelativeFrequency" in accepted and action != "apply_correction"


@pytest.mark.parametrize("action", list(filter(takes_proportions, WITH_TABLE)))
def test_percentages_and_unclosed_proportions_give_the_same_result(action):
    shares = COUNTS.div(COUNTS.sum(axis=1), axis=0)
    # Powers of two, so that the closed proportions are the same to the last digit.
    scaled = shares.mul(2.0 ** np.resize([7, -1, 0], len(shares)), axis=0)
    results = [
        outcome(action, **example(action) | {"table": artifact(values, "RelativeFrequency")})
        for values in (shares, scaled)
    ]
    assert_same(*results)


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
@pytest.mark.parametrize("action", WITH_TABLE)
def test_negative_or_undefined_values_are_named(action, value):
    arguments = with_table(
        action, lambda t: t.assign(bad=np.where(t.index == "sample-03", value, 1))
    )
    if value != -1 or "Unconstrained" not in str(arguments["table"].type):
        with pytest.raises(InputError, match="values in 1 sample: 'sample-03'"):
            run(action, **arguments)


ON_COUNTS = [n for n in WITH_TABLE if REGISTRATIONS[n].example["table"].name == "table"]


@pytest.mark.parametrize("action", ON_COUNTS)
def test_fractional_counts_are_refused_only_by_count_models(action):
    arguments = with_table(action, lambda table: table * 1.5)
    if action in COUNT_MODELS:
        with pytest.raises(InputError, match="fractional values"):
            run(action, **arguments)
    else:
        assert outcome(action, **arguments).keys() == tidy(action).keys()


@pytest.mark.parametrize("action", ON_COUNTS)
def test_an_empty_sample_is_named_with_the_filter_command(action):
    with pytest.raises(InputError, match=r"'sample-04'.*filter-samples"):
        run(
            action,
            **with_table(action, lambda table: table.mul(table.index != "sample-04", axis=0)),
        )


@pytest.mark.parametrize("action", WITH_TABLE)
def test_zero_constant_local_and_lone_features_give_finite_bounded_results(action):
    local = (METADATA["study"] == "study-1") * np.arange(len(COUNTS))
    odd = COUNTS.assign(
        zero=0.0, constant=7.0, local=local, lone=4.0 * (COUNTS.index == "sample-09")
    )
    arguments = example(action, counts=odd)
    if "protect" in signature(action).parameters and action != "run_recipe":
        arguments["protect"] = ["disease", "noise"]
    results = run(action, **arguments)
    if str(results[0].type) == "FeatureTable[Frequency]":
        counts = frame(results[0])
        assert list(counts.columns) == list(odd.columns)
        assert not counts["zero"].any()
        assert not counts["local"][local == 0].any()
        assert counts["lone"].max() < 100
    elif str(results[0].type).startswith("FeatureTable"):
        assert np.abs(frame(results[0]).to_numpy()).max() <= 100
    else:
        assert outcome(action, **arguments).keys() == tidy(action).keys()


@pytest.mark.parametrize("action", BY_STUDY)
def test_a_single_batch_is_named(action):
    with pytest.raises(InputError, match=r"'study' has (only one batch, 'same'|one value only)"):
        run(action, **example(action) | {"metadata": METADATA.assign(study="same")})


@pytest.mark.parametrize("action", BY_STUDY)
def test_a_batch_of_one_sample_stops_a_correction_and_not_a_diagnostic(action):
    lone = METADATA.assign(study=METADATA["study"].mask(METADATA.index == "sample-05", "solo"))
    arguments = example(action) | {"metadata": lone}
    if action in (*CORRECTIONS, "titration_curves"):
        with pytest.raises(InputError, match=r"single sample .*'solo'.*qiime \S+ filter-"):
            run(action, **arguments)
    else:
        assert outcome(action, **arguments).keys() == tidy(action).keys()


@pytest.mark.parametrize("action", [n for n in CORRECTIONS if "protect" in signature(n).parameters])
def test_a_protected_column_that_batch_determines_gets_the_cross_table(action):
    metadata = METADATA.assign(site=np.where(METADATA["study"] < "study-3", "north", "south"))
    with pytest.raises(InputError, match=r"(?s)cannot be told apart.*north\s+south.*study-1"):
        run(action, **example(action) | {"metadata": metadata, "protect": ["site"]})


@pytest.mark.parametrize("action", [name for name in BY_STUDY if name in WITH_TABLE])
def test_batches_with_no_features_in_common(action, tmp_path):
    first = METADATA["study"] == "study-1"
    apart = COUNTS.mul(first, axis=0).join(COUNTS.mul(~first, axis=0).add_prefix("other-"))
    if action == "correction_report":
        arguments = example(action) | dict.fromkeys(["table", "corrected_table"], artifact(apart))
    else:
        arguments = example(action, counts=apart)
    if action in DIAGNOSTICS - {"_score_recipes"}:
        run(action, **arguments).visualization.export_data(str(tmp_path))
        assert "share almost no features" in (tmp_path / "index.html").read_text()
    elif action not in ("_score_recipes", "_predict_held_out"):
        with pytest.raises(InputError, match=r"share almost no features.*taxa collapse"):
            run(action, **arguments)


@pytest.mark.parametrize("action", actions_with("replicates"))
def test_replicate_groups_of_one_are_refused(action):
    with pytest.raises(InputError, match="no replicates"):
        run(action, **example(action) | {"metadata": METADATA.assign(subject=METADATA.index)})


@pytest.mark.parametrize(
    ("action", "parameter"),
    [
        (name, parameter)
        for name in REGISTRATIONS
        for parameter in ("n_components", "n_factors", "n_controls")
        if parameter in signature(name).parameters
    ],
)
def test_too_many_components_gets_a_maximum(action, parameter):
    with pytest.raises(InputError, match=r"maximum is \d+") as refusal:
        run(action, **example(action) | {parameter: 500})
    assert 0 < int(re.search(r"maximum is (\d+)", str(refusal.value))[1]) < 90


def test_the_default_number_of_components_shrinks_in_a_diagnostic():
    found = outcome("pc_covariate_heatmap", **example("pc_covariate_heatmap", COUNTS.iloc[:8]))
    assert len(found["correlations.tsv"]) == 7


@pytest.mark.parametrize("action", actions_with("distance_matrix") + ON_COUNTS)
def test_duplicate_samples_work(action):
    counts = COUNTS.copy()
    counts.iloc[[1, 4]] = counts.iloc[0].to_numpy()
    assert outcome(action, **example(action, counts=counts)).keys() == tidy(action).keys()


def test_a_reference_batch_may_be_typed_as_a_number():
    numbered = as_metadata(METADATA.assign(study=METADATA["study"].str[-1].astype(float)))
    for action in ("combat", "conqur"):
        expected = outcome(action, **example(action), reference_batch="STUDY-2")
        for typed in ("2", "2.0"):
            arguments = example(action) | {"metadata": numbered, "reference_batch": typed}
            assert_same(outcome(action, **arguments), expected, True)


GIVING_ABUNDANCES = ["correct", "run_recipe", "quantile_match", "mmuphin"]


@pytest.mark.parametrize("total", [1, 100, 1e6])
@pytest.mark.parametrize(
    ("action", "recipe"), [*((name, None) for name in GIVING_ABUNDANCES), ("run_recipe", "bmc")]
)
def test_fractions_typed_frequency_give_what_proportions_give(action, recipe, total):
    shares = COUNTS.div(COUNTS.sum(axis=1), axis=0)
    arguments = example(action) | ({"recipe": recipe} if recipe else {})
    expected = run(action, **arguments | {"table": artifact(shares, "RelativeFrequency")})[0]
    found = run(action, **arguments | {"table": artifact(total * shares)})[0]
    assert_close(frame(found) / total, frame(expected), 1e-9)


def test_percentages_typed_frequency_come_back_from_the_log_scale_unrounded():
    percentages = artifact(100 * COUNTS.div(COUNTS.sum(axis=1), axis=0))
    (back,) = run("to-frequency", table=run("clr", table=percentages)[0], reference=percentages)
    assert_close(frame(back), frame(percentages), 1e-9)
    with pytest.raises(InputError, match="holds percentages"):
        run("log-cpm", table=percentages)


def with_genera(table, separator="|"):
    species = table.set_axis([f"g{n // 6}{separator}s{n}" for n in range(table.shape[1])], axis=1)
    by_genus = species.T.groupby(species.columns.str.partition(separator).get_level_values(0))
    return species.join((by_genus.sum() if (table >= 0).all(axis=None) else by_genus.max()).T)


@pytest.mark.parametrize("action", WITH_TABLE)
def test_several_levels_in_one_table_are_refused_with_a_parent_and_its_child(action):
    with pytest.raises(InputError, match=r"'g0' includes 'g0\|s0'. Keep the rows of one level"):
        run(action, **with_table(action, with_genera))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: with_genera(table, "; "), "'g0' includes 'g0; s0'"),
        (lambda table: table.assign(UNMAPPED=1e5), "HUMAnN's 'UNMAPPED'"),
    ],
)
def test_other_tables_that_count_what_they_should_not_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        run("clr", table=artifact(change(COUNTS)))


def test_a_short_lineage_for_unclassified_reads_is_a_feature_like_any_other():
    lineages = [f"g{n // 6}" + f";s{n}" * bool(n % 6) for n in range(COUNTS.shape[1])]
    (logs,) = run("clr", table=artifact(COUNTS.set_axis(lineages, axis=1)))
    assert_close(frame(logs), tidy("clr")["transformed_table"], 1e-12)


def unshared(kind):
    later = METADATA["study"] >= "study-3"
    if kind == "contaminant":
        return COUNTS.assign(new=(METADATA["study"] == "study-3") * COUNTS.sum(axis=1) // 4), "new"
    renamed = COUNTS.iloc[:, ::2]
    counts = COUNTS.assign(**renamed.mul(~later, axis=0))
    largest = renamed.div(COUNTS.sum(axis=1), axis=0).groupby(METADATA["study"]).mean()
    worst = largest.sum(axis=1).idxmax()
    return counts.join(renamed.mul(later, axis=0).add_prefix("new-")), largest.loc[worst].idxmax()


@pytest.mark.parametrize("kind", ["contaminant", "renamed"])
@pytest.mark.parametrize("action", ["check_design", "correct", "compare"])
def test_much_of_a_batch_in_features_that_the_others_lack(action, kind):
    counts, largest = unshared(kind)
    report = run(action, **example(action, counts=counts)).visualization
    assert f"{largest}' (" in headline_of(report)
    assert "Advice: do not correct yet" in text_of(report)
    assert "rename them alike" in text_of(report)
