"""Help, citations, usage examples, Galaxy's limits, and what loading the plugin costs."""

import subprocess
import sys

import pandas as pd
import pytest
from every_action import REGISTRATIONS, example, outcome
from helpers import ROOT, plugin, run
from qiime2.sdk import usage

from q2_bgcorrect.core.evaluate import false_signal
from q2_bgcorrect.core.methods.recipe import recipe_names

# The parts of a type that Galaxy can show. It has no form for other predicates.
GALAXY_PREDICATES = {"Range", "Choices"}


def parts_of(node):
    yield node
    for child in [*node.get("members", []), *node.get("fields", []), node.get("predicate")]:
        if child:
            yield from parts_of(child)


def test_every_function_is_registered():
    assert plugin().actions.keys() == REGISTRATIONS.keys()


@pytest.mark.parametrize("name", REGISTRATIONS)
def test_help_citations_and_an_example_that_runs(name):
    action = plugin().actions[name]
    signature = action.signature
    described = {**signature.inputs, **signature.parameters, **signature.outputs}
    assert action.citations
    assert action.description.endswith(".")
    assert all(s.description.endswith(".") for n, s in described.items() if n != "visualization")
    (usage_example,) = action.examples.values()
    use = usage.ExecutionUsage()
    usage_example(use)
    assert set(signature.outputs) <= set(use.render())


@pytest.mark.parametrize("name", REGISTRATIONS)
def test_the_signature_is_within_galaxys_limits(name):
    action = plugin().actions[name]
    signature = action.signature
    specs = {**signature.inputs, **signature.parameters, **signature.outputs}
    for spec in specs.values():
        for part in parts_of(spec.qiime_type.to_ast()):
            assert part["type"] != "predicate" or part["name"] in GALAXY_PREDICATES
            if part["type"] == "union":
                assert not any(member.get("name") in ("List", "Set") for member in part["members"])
    # Descriptions are read as reStructuredText.
    texts = [
        action.description,
        *(spec.description for spec in specs.values() if spec.has_description()),
    ]
    assert not [text for text in texts if set(text) & set("`*|") or "_ " in text]


def test_loading_the_plugin_imports_nothing_slow():
    script = (
        "import sys, qiime2, q2_types.plugin_setup; before = set(sys.modules); "
        "import q2_bgcorrect.plugin_setup; print(*set(sys.modules) - before)"
    )
    added = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    slow = ("sklearn", "plotly", "matplotlib", "scipy.stats", "scipy.optimize", "scipy.interpolate")
    assert not [module for module in added if module.startswith(slow)]


def test_the_action_reference_is_up_to_date(tmp_path):
    script, written = ROOT / "scripts/write_reference.py", tmp_path / "actions.md"
    subprocess.run([sys.executable, script, written], check=True)
    assert written.read_text() == (ROOT / "docs/actions.md").read_text(), "Run `make docs`."


def test_only_the_pieces_of_pipelines_are_hidden():
    hidden = {name for name in plugin().actions if name.startswith("_")}
    assert hidden == {
        "_predict_held_out",
        "_prediction_report",
        "_score_predictions",
        "_score_recipes",
        "_scores_report",
    }
    assert "predict-held-out" not in (ROOT / "docs/actions.md").read_text()


def offered(action):
    parameters = plugin().actions[action].signature.parameters
    return [
        name
        for name in recipe_names()
        if (
            name in parameters["recipe"].qiime_type
            if "recipe" in parameters
            else [name] in parameters["recipes"].qiime_type
        )
    ]


def test_compare_runs_every_recipe_that_it_offers(monkeypatch):
    monkeypatch.setattr(false_signal, "PROTECTED_SHUFFLES", 1)
    arguments = example("compare") | {"phenotype": None, "recipes": offered("compare")}
    scores = run("compare", **arguments, replicates="subject", protect=["disease"]).scores
    assert scores.view(pd.DataFrame)["not_run"].tolist() == [""] * len(offered("compare"))


def test_titration_runs_every_recipe_that_it_offers():
    arguments = example("titration_curves") | {"recipes": offered("titration_curves"), "repeats": 1}
    found = outcome("titration_curves", **arguments, replicates="subject", protect=["disease"])
    assert set(found["kept.tsv"]["recipe"]) == set(offered("titration_curves"))
