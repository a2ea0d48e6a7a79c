"""A recipe is a transform and a correction, named by their actions: `clr+combat`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np

from ..runtime.errors import InputError, name_some
from ..runtime.findings import Finding
from ..study.design import Design
from ..study.size import Size
from ..study.table import ABUNDANCES, Scale, Table
from . import registry
from .abundances import held_to
from .restore import restore
from .step import Correction, LogScaleCorrection, Step, Transform

UNCORRECTED = "none"
LINEAR = "proportions"  # This transform goes unnamed: the recipe `bmc` is `proportions+bmc`.
# A pipeline gives these to every recipe, and those that have no use for them pass them over.
RUN_SETTINGS = frozenset({"random_seed", "control", "learner", "max_training_samples"})


@cache
def _catalogue() -> dict[str, tuple[str | None, str | None]]:
    logs = [name for name, step in registry.transforms().items() if step.log_base]
    recipes: dict[str, tuple[str | None, str | None]] = {UNCORRECTED: (None, None)}
    recipes.update({name: (name, None) for name in logs})
    for name, correction in registry.corrections().items():
        if not issubclass(correction, LogScaleCorrection):
            recipes[name] = (None, name)
            continue
        for transform in logs if correction.after is None else correction.after:
            recipes[name if transform == LINEAR else f"{transform}+{name}"] = (transform, name)
    return recipes


def recipe_names(condition: Callable[["Recipe"], bool] | None = None) -> list[str]:
    return [name for name in _catalogue() if condition is None or condition(Recipe.named(name))]


def with_baseline(names: Sequence[str]) -> list[str]:
    """The uncorrected table first, and then each recipe once."""
    return list(dict.fromkeys([UNCORRECTED, *names]))


@dataclass(eq=False)
class Recipe:
    """Fits on counts or proportions. Features that no fitted sample has take no part."""

    name: str
    transform: Transform | None
    correction: Correction | None
    keeps_totals: bool = True  # Even of a count model. Corrections saved in version 1 did not.

    @classmethod
    def named(cls, name: str, **settings: Any) -> "Recipe":
        """Each step takes those of `settings` that it has. One that is None keeps its default."""
        transform, correction = _catalogue()[name]
        kinds = (
            registry.transforms().get(transform or ""),
            registry.corrections().get(correction or ""),
        )
        known = {field.name for kind in kinds if kind for field in fields(kind)}
        if unknown := sorted(settings.keys() - known - RUN_SETTINGS):
            own = name_some(sorted(known), 30) or "none"
            raise InputError(f"{name} has no setting {name_some(unknown)}. It has {own}.")

        def build(kind: Any) -> Any:
            names = {field.name for field in fields(kind)} if kind else set()
            return kind and kind(
                **{k: v for k, v in settings.items() if k in names and v is not None}
            )

        return cls(name, *map(build, kinds))

    @property
    def steps(self) -> list[Step]:
        return [step for step in (self.transform, self.correction) if step is not None]

    @property
    def needs(self) -> frozenset[str]:
        return self.correction.needs if self.correction else frozenset()

    @property
    def gives_abundances(self) -> bool:
        """Whether the result can go back to counts or proportions."""
        return self.correction is None or self.correction.gives in (None, *ABUNDANCES)

    @property
    def uses_labels(self) -> bool:
        return bool(self.needs & {"phenotype", "protect"})

    @property
    def protects(self) -> bool:
        return self.correction is not None and self.correction.protects

    @property
    def treats_new_batches(self) -> bool:
        return self.correction is None or self.correction.treats_new_batches

    @property
    def gives_usable_table(self) -> bool:
        """Whether it gives corrected counts or proportions, with no sight of the phenotype."""
        return (
            self.correction is not None and self.gives_abundances and "phenotype" not in self.needs
        )

    @property
    def can_be_scored(self) -> bool:
        """Whether `compare` can run it: the uncorrected table, or a usable one."""
        return not self.steps or self.gives_usable_table

    @property
    def can_be_blind(self) -> bool:
        """Whether it can treat samples with no sight of their labels, pooled if need be."""
        return self.treats_new_batches or not self.uses_labels

    @property
    def keeps_features(self) -> bool:
        return self.correction is None or self.correction.keeps_features

    @property
    def tuned_by_prediction(self) -> bool:
        return self.correction is not None and self.correction.tuned_by_prediction

    def treats_later_samples(self, design: Design) -> bool:
        """Whether, once fitted under this design, it can treat samples that have no labels."""
        step = self.correction
        if step is None or not step.treats_new_samples:
            return step is None
        return design.protect is None or not step.protects or step.protects_by_batch

    def memory(self, size: Size, restored: bool = True) -> float:
        """The peak bytes of `fit_abundances`, or else of `fit_values`."""
        steps = sum(step.memory(size) for step in self.steps)
        if self.transform and self.correction:
            steps += size.sparse if restored else size.dense
        return steps + size.sparse * (not size.detected.all())

    def fresh(self) -> "Recipe":
        """The same settings, with nothing learnt."""
        steps = (
            self.transform and replace(self.transform),
            self.correction and replace(self.correction),
        )
        return Recipe(self.name, *steps)

    def check(self, table: Table, design: Design) -> None:
        """Refuse, with no heavy work, a table or design that the recipe cannot take."""
        if self.steps:
            self.steps[0].check_table(table)
        if self.correction:
            self.correction.check_design(table, design)

    def findings(self) -> list[Finding]:
        return [finding for step in self.steps for finding in step.findings()]

    def fit(self, table: Table, design: Design) -> "Recipe":
        self._fit(table, design)
        return self

    def fit_values(self, table: Table, design: Design) -> Table:
        """Fit, and give the table on the last step's own scale, less its all-zero features."""
        return self._correct(self._fit(table, design), design)

    def values(self, table: Table, design: Design) -> Table:
        """Treat other samples with the same features, as `fit_values` did."""
        return self._correct(self._prepare(table), design)

    def fit_abundances(self, table: Table, design: Design) -> Table:
        """Fit, and give counts or proportions like the input's."""
        self._require_abundances()
        return self._restore(table, self._fit(table, design), design)

    def abundances(self, table: Table, design: Design) -> Table:
        """Treat other samples with the same features, as `fit_abundances` did."""
        self._require_abundances()
        return self._restore(table, self._prepare(table), design)

    def _fit(self, table: Table, design: Design) -> Table:
        prepared = table.observed()
        self.feature_ids_ = prepared.feature_ids
        if self.transform:
            prepared = self.transform.fit_transform(prepared, design)
        if self.correction:
            self.correction.fit(prepared, design)
        return prepared

    def _known(self, table: Table) -> np.ndarray:
        """Positions of the features that took part in the fit."""
        if table.feature_ids is self.feature_ids_:
            return np.arange(table.shape[1])
        return np.flatnonzero(table.feature_ids.isin(self.feature_ids_))

    def _prepare(self, table: Table) -> Table:
        table = table.take_features(self._known(table))
        return self.transform.transform(table) if self.transform else table

    def _correct(self, prepared: Table, design: Design) -> Table:
        return self.correction.transform(prepared, design) if self.correction else prepared

    def _restore(self, table: Table, prepared: Table, design: Design) -> Table:
        if self.correction is None:
            return table
        known = self._known(table)
        if self.transform and isinstance(self.correction, LogScaleCorrection):
            reference, rule = table.take_features(known), self.correction.rule(prepared, design)
            corrected = restore(rule, prepared.values, reference, self.transform.log_base)
        else:
            reference, corrected = prepared, self._correct(prepared, design)
            if self.keeps_totals and not self.correction.is_bounded:
                corrected = corrected.with_values(held_to(corrected.detections, reference))
        if reference is table:
            return corrected
        # Features unknown to the fit keep their values, and the others their joint share.
        values = corrected.detections
        if table.scale is Scale.PROPORTIONS:
            values = values.scaled(reference.values.totals)
        return table.with_values(table.detections.with_features(known, values))

    def _require_abundances(self) -> None:
        if not self.gives_abundances:
            raise InputError(
                f"{self.name} does not give counts or proportions, so it has to be run and judged "
                "on its own, or with `titration-curves` or `lodo-evaluate`."
            )


def require_heeded(recipes: Sequence[Recipe], design: Design) -> None:
    """Refuse columns that every one of these recipes would silently ignore."""
    names = name_some(recipe.name for recipe in recipes)
    if design.protect is not None and not any(recipe.protects for recipe in recipes):
        raise InputError(f"`protect` is ignored by {names}. Leave it unset, or change the recipe.")
    removers = (r.correction and r.correction.removes_confounders for r in recipes)
    if design.confounders is not None and not any(removers):
        raise InputError(f"`confounders` is ignored by {names}. Use a recipe such as auto.")
