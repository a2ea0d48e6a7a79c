"""The layers, and what each may ask of the others."""

import ast
import importlib
import importlib.util
import inspect

import pytest
from helpers import ROOT

from q2_bgcorrect.core.methods import registry

# Imports point only towards the start of this list.
LAYERS = [
    *(f"core.{name}" for name in ("runtime", "numerics", "study", "methods", "evaluate")),
    *("artifacts", "reports", "actions", "plugin_setup"),
]
FRAMEWORK = {"qiime2", "rachis", "q2_types", "biom"}
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in sorted((ROOT / "q2_bgcorrect").rglob("*.py"))
    if path.stem != "__init__"
}


def layer_of(module):
    (layer,) = (layer for layer in LAYERS if f"{module}.".startswith(f"q2_bgcorrect.{layer}."))
    return layer


def imports_of(module):
    """Pairs of a module and a name, from inside functions too."""
    for node in ast.walk(ast.parse(SOURCES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            source = importlib.util.resolve_name(relative, module.rpartition(".")[0])
            yield from ((source, alias.name) for alias in node.names)


def imported_by(*layers):
    for module in SOURCES:
        if layer_of(module) in layers:
            yield from ((module, source, name) for source, name in imports_of(module))


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_only_down(layer):
    upward = [
        (module, source)
        for module, source, name in imported_by(layer)
        if source.startswith("q2_bgcorrect") and name != "__version__"
        if LAYERS.index(layer_of(f"{source}.{name}")) > LAYERS.index(layer)
    ]
    assert upward == []


def test_the_core_imports_no_framework():
    core = imported_by(*(layer for layer in LAYERS if layer.startswith("core")))
    assert [
        (module, source) for module, source, _ in core if source.split(".")[0] in FRAMEWORK
    ] == []


def test_nothing_private_is_imported_from_a_library():
    private = [
        (module, source, name)
        for module, source, name in imported_by(*LAYERS)
        if not source.startswith("q2_bgcorrect")
        if any(part.startswith("_") for part in (*source.split("."), name))
    ]
    assert private == []


def test_reports_import_results_and_nothing_that_computes_them():
    computing = (
        "q2_bgcorrect.core.evaluate",
        "q2_bgcorrect.core.methods",
        "q2_bgcorrect.core.numerics",
    )
    for module, source, name in imported_by("reports"):
        assert source.split(".")[0] not in ("scipy", "sklearn"), module
        if source.startswith(computing):
            imported = getattr(importlib.import_module(source), name)
            assert not (inspect.isfunction(imported) or inspect.ismodule(imported)), (module, name)


def test_no_measure_or_pipeline_imports_a_particular_correction():
    corrections = tuple(registry.corrections().values())
    for module, source, name in imported_by("core.evaluate", "reports"):
        if ".corrections." in source:
            assert getattr(importlib.import_module(source), name) not in corrections, module
