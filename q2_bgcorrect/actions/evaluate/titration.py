"""Does a correction stop false biomarkers?"""

from dataclasses import replace
from functools import partial

from qiime2 import Metadata
from qiime2.plugin import Bool, List, Str

from ...artifacts.biom_io import StoredTable
from ...core.evaluate.titration import Draw, draw_samples, titrate, titration_memory
from ...core.methods.recipe import UNCORRECTED, Recipe, require_heeded, with_baseline
from ...core.runtime.errors import InputError
from ...core.runtime.findings import Finding, note
from ...core.study.columns import control_mask
from ...core.study.design_checks import require_classes
from ...core.study.roles import FOR_RECIPES
from ...core.study.study import Study
from ...reports.titration import titration_report
from .. import examples, signatures
from ..inputs import opened, read_batches
from ..registration import action
from .lodo import DEFAULT_RECIPES


def _draws(
    study: Study, control: str, case: str | None, repeats: int, random_seed: int
) -> tuple[list[Draw], list[Finding]]:
    study.require_taking_part("phenotype", control, "control")
    labels = require_classes(study.design.need("phenotype"))
    is_control = control_mask(labels, control)
    is_case = control_mask(labels, case) if case else ~is_control & labels.notna().to_numpy()
    if (is_case & is_control).any():
        raise InputError("`case` and `control` name the same level.")
    draws, notes = draw_samples(study.design, is_case, is_control, repeats, random_seed)
    sizes = {"controls": is_control.sum(), "cases": is_case.sum(), "unknown": labels.isna().sum()}
    notes.append(note("cases-and-controls", column=labels.name, samples=len(labels), **sizes))
    if (subjects := study.design.subjects) is not None:
        notes.append(note("subjects-drawn-once", column=subjects.name))
    return draws, notes


@action(
    "visualizer",
    "Count false associations as controls are swapped between studies",
    inputs={"table": signatures.ABUNDANCES_INPUT},
    parameters={
        "recipes": (
            List[signatures.recipe_choices(lambda recipe: recipe.keeps_features)],
            f"The recipes to test beside {UNCORRECTED}. {signatures.RECIPE_HELP} If unset: "
            f"{', '.join(DEFAULT_RECIPES)}.",
        ),
        "case": (Str, "The level that marks the cases. If unset, every level but the control."),
        "replicates": signatures.REPEATED_SAMPLES,
        "confounders": signatures.RECIPE_CONFOUNDERS,
        "repeats": (signatures.POSITIVE_INT, "How many draws to make for each pair of studies."),
        "restore": (Bool, "Test proportions with their zeros kept, and not log-scale values."),
    },
    cite=["briscoe2022", "gibbons2018"],
    example={**examples.BY_DISEASE, "control": "control"},
)
def titration_curves(
    output_dir: str,
    table: StoredTable,
    metadata: Metadata,
    batch: str,
    phenotype: str,
    control: str,
    recipes: list = None,
    case: str = None,
    protect: list = None,
    replicates: str = None,
    confounders: list = None,
    repeats: int = 5,
    restore: bool = True,
    random_seed: int = 0,
    threads: int = 0,
    subject: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> None:
    """Test one study's cases against its controls, while replacing more and more of those with
    another study's. Associations that appear come from the batch effect. A good correction adds
    few, and keeps those that the study shows by itself."""
    study = read_batches(table, locals(), replace(FOR_RECIPES, classes=True))
    names = with_baseline(recipes or DEFAULT_RECIPES)
    steps = [Recipe.named(name, control=control, random_seed=random_seed) for name in names]
    require_heeded(steps, study.design)
    need = partial(titration_memory, recipes=steps, restore=restore)
    with opened(table, "titration-curves", need, threads, study) as split:
        design = split.design
        draws, notes = _draws(split.study, control, case, repeats, random_seed)
        found = titrate(split.table, design, steps, draws, restore)
    protected = design.protect is not None and design.need("phenotype").name in design.protect
    notes += [
        note("given-labels", recipe=recipe.name)
        for recipe in steps
        if recipe.uses_labels or (recipe.protects and protected)
    ]
    titration_report(found, split.study.findings() + notes).write(output_dir)
