"""What every transform, correction and recipe in the registry must do."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close

from benchmarks.inputs import design_from
from q2_bgcorrect.core.methods import registry
from q2_bgcorrect.core.methods.recipe import Recipe, recipe_names
from q2_bgcorrect.core.runtime.errors import InputError
from q2_bgcorrect.core.runtime.parallel import using_threads
from q2_bgcorrect.core.study.table import ABUNDANCES, Scale
from q2_bgcorrect.reports.findings import sentence

STEPS = {**registry.transforms(), **registry.corrections()}
# Each transform alone, and each correction in one recipe.
RECIPES = sorted(
    {
        recipe.steps[-1].name: recipe.name
        for recipe in map(Recipe.named, reversed(recipe_names()))
        if recipe.steps
    }.values()
)


def build(name):
    return Recipe.named(name, control="control", random_seed=0)


def recipes(condition):
    return [name for name in RECIPES if condition(build(name))]


def design_of(simulation, recipe, **roles):
    roles = {"batch": "study", "replicates": "subject", "phenotype": "disease"} | roles
    if "protect" in recipe.needs:
        roles.setdefault("protect", ["disease"])
    return design_from(simulation.metadata, simulation.table.sample_ids, **roles)


def awkward(simulation):
    """Adds a constant feature, one seen in a single batch, and one with a single read."""
    frame = simulation.table.to_frame()
    first_batch = simulation.metadata["study"] == "study-1"
    frame = frame.assign(constant=7.0, local=first_batch * frame.iloc[:, :9].max(axis=1), lone=0.0)
    frame.iloc[5, -1] = 4
    return simulation.table.from_frame(frame, Scale.COUNTS)


@pytest.mark.parametrize("name", STEPS)
def test_settings_have_defaults_and_nothing_is_learnt_before_the_fit(name):
    step = STEPS[name]()
    assert is_dataclass(step)
    assert not [name for name in vars(step) if name.endswith("_")]
    assert not any(field.name.endswith("_") for field in fields(step))


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_gives_finite_values_for_the_same_samples(name, simulation):
    recipe, table = build(name), simulation.table
    before = table.values.dense()
    result = recipe.fit_values(table, design_of(simulation, recipe))
    assert result.sample_ids.equals(table.sample_ids)
    assert result.values.shape == result.shape
    assert np.isfinite(result.values.dense()).all()
    assert (table.values.dense() == before).all()
    assert all(sentence(finding).endswith(".") for finding in recipe.findings())


@pytest.mark.parametrize("name", RECIPES)
def test_threads_and_repeats_do_not_change_the_result(name, simulation):
    results = []
    for threads in (1, 3):
        recipe = build(name)
        with using_threads(threads):
            results.append(recipe.fit_values(simulation.table, design_of(simulation, recipe)))
    np.testing.assert_array_equal(results[0].values.dense(), results[1].values.dense())


@pytest.mark.parametrize("protect", [None, ["disease", "age"]])
@pytest.mark.parametrize("name", recipes(lambda recipe: recipe.gives_abundances))
def test_counts_stay_whole_bounded_and_absent_where_absent(name, protect, simulation):
    recipe, table = build(name), awkward(simulation)
    design = design_of(simulation, recipe, **({"protect": protect} if protect else {}))
    result = recipe.fit_abundances(table, design)
    assert result.scale is Scale.COUNTS
    assert result.feature_ids.equals(table.feature_ids)
    counts = result.detections.dense()
    assert (counts == np.rint(counts)).all()
    assert counts.min() >= 0
    assert counts.max() < 10 * table.values.totals.max()
    assert counts[:, -1].max() < 400
    if recipe.correction is None or recipe.correction.keeps_zeros:
        assert not counts[table.values.dense() == 0].any()


@pytest.mark.parametrize("name", recipes(lambda recipe: recipe.gives_abundances))
def test_an_all_zero_feature_harms_no_other(name, simulation):
    recipe, table = build(name), simulation.table
    design = design_of(simulation, recipe)
    padded = table.from_frame(table.to_frame().assign(absent=0.0), Scale.COUNTS)
    result = recipe.fit_abundances(padded, design).values.dense()
    assert not result[:, -1].any()
    np.testing.assert_array_equal(
        result[:, :-1], build(name).fit_abundances(table, design).values.dense()
    )


@pytest.mark.parametrize("name", recipes(lambda recipe: recipe.gives_abundances))
def test_proportions_give_proportions_or_a_refusal_from_a_count_model(name, simulation):
    recipe, table = build(name), simulation.table.proportions()
    design = design_of(simulation, recipe)
    first = recipe.steps[0]
    if first.models_counts or not first.takes >= ABUNDANCES:
        with pytest.raises(InputError, match=r"counts|RelativeFrequency"):
            recipe.fit_abundances(table, design)
    else:
        assert_close(recipe.fit_abundances(table, design).values.totals, 1, 1e-9)


REUSABLE = recipes(lambda r: r.correction is None or r.correction.treats_new_samples)


@pytest.mark.parametrize("name", REUSABLE)
def test_any_fitted_sample_is_treated_again_without_labels(name, simulation):
    recipe, table = build(name), simulation.table
    design = design_of(simulation, recipe)
    whole, rows = recipe.fit_values(table, design).values.dense(), np.array([40, 3, 17])
    part = recipe.values(table.take(rows), design.blind().take(rows))
    assert_close(part.values.dense(), whole[rows], 1e-7)


@pytest.mark.parametrize(
    ("features", "message"),
    [(slice(None, None, -1), "in another order"), (slice(1, None), "'feature-01'")],
)
@pytest.mark.parametrize("name", RECIPES)
def test_other_features_or_another_order_are_refused(name, features, message, simulation):
    recipe, table = build(name), simulation.table
    recipe.fit(table, design := design_of(simulation, recipe))
    prepared = recipe.transform.transform(table) if len(recipe.steps) > 1 else table
    for treat, fitted in ((recipe.values, table), (recipe.steps[-1].transform, prepared)):
        with pytest.raises(InputError, match=message):
            treat(fitted.take_features(features), design)


def test_a_misspelt_setting_is_refused_with_those_that_exist():
    with pytest.raises(
        InputError, match=r"no setting 'mean_onyl'. It has 'mean_only'.*'pseudocount'"
    ):
        Recipe.named("clr+combat", mean_onyl=True)
    assert Recipe.named("clr+combat", mean_only=True, random_seed=3).correction.mean_only


@pytest.mark.parametrize(
    "name", recipes(lambda r: r.correction and r.correction.treats_new_batches)
)
def test_a_new_batch_is_treated_without_labels(name, simulation):
    recipe, table = build(name), simulation.table
    design = design_of(simulation, recipe)
    new = (design.batch == "study-3").to_numpy()
    recipe.fit(table.take(~new), design.take(~new))
    result = recipe.values(table.take(new), design.blind().take(new))
    assert result.values.shape[0] == new.sum()
    assert np.isfinite(result.values.dense()).all()


@pytest.mark.parametrize("name", recipes(lambda recipe: "batch" in recipe.needs))
def test_batch_corrections_refuse_what_cannot_be_corrected(name, simulation):
    recipe, table = build(name), simulation.table
    design = design_of(simulation, recipe)

    single = pd.Series("only", table.sample_ids, "category", "study")
    with pytest.raises(InputError, match="only one batch"):
        recipe.fit(table, replace(design, batch=single))

    first = (design.batch == "study-1").to_numpy()[:, None]
    apart = pd.DataFrame(
        np.hstack([table.values.dense() * side for side in (first, ~first)]), table.sample_ids
    )
    with pytest.raises(InputError, match="share almost no features"):
        recipe.fit(table.from_frame(apart.rename(columns=str), Scale.COUNTS), design)

    if recipe.correction.protects:
        with pytest.raises(InputError, match="cannot be told apart"):
            recipe.fit(table, replace(design, protect=design.batch.to_frame("site")))
