"""A recipe is a transform and a correction, named by their actions: `clr+combat`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np

from ..runtime.errors import InputError, name_some
from ..study.design import Design
from ..study.table import ABUNDANCES, Scale, Table
from . import registry
from .restore import restore
from .step import Correction, Step, Transform

UNCORRECTED = "none"
LINEAR = "proportions"  # This transform goes unnamed: the recipe `bmc` is `proportions+bmc`.


@cache
def _catalogue() -> dict[str, tuple[str | None, str | None]]:
    logs = [name for name, step in registry.transforms().items() if step.log_base]
    recipes: dict[str, tuple[str | None, str | None]] = {UNCORRECTED: (None, None)}
    recipes.update({name: (name, None) for name in logs})
    for name, correction in registry.corrections().items():
        if Scale.UNCONSTRAINED not in correction.takes:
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

    @classmethod
    def named(cls, name: str, **settings: Any) -> "Recipe":
        """Each step takes those of `settings` that it has, such as `random_seed` or `control`."""

        def build(step: Any) -> Any:
            own = {field.name for field in fields(step)}
            return step(**{k: v for k, v in settings.items() if k in own and v is not None})

        transform, correction = _catalogue()[name]
        return cls(
            name,
            build(registry.transforms()[transform]) if transform else None,
            build(registry.corrections()[correction]) if correction else None,
        )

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

    def require_usable_table(self) -> None:
        if self.correction is None:
            raise InputError(f"{self.name} is only a transform, so it corrects nothing.")
        self._require_abundances()
        if not self.gives_usable_table:
            raise InputError(f"{self.name} is tuned on the phenotype; use it in `lodo-evaluate`.")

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

    def notes(self) -> list[str]:
        return [note for step in self.steps for note in step.notes()]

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
        self.observed_ = table.values.max(axis=0) > 0
        if self.transform:
            self.transform.fit(table.take_features(self.observed_), design)
        prepared = self._prepare(table)
        if self.correction:
            self.correction.fit(prepared, design)
        return prepared

    def _prepare(self, table: Table) -> Table:
        table = table.take_features(self.observed_)
        return self.transform.transform(table) if self.transform else table

    def _correct(self, prepared: Table, design: Design) -> Table:
        return self.correction.transform(prepared, design) if self.correction else prepared

    def _restore(self, table: Table, prepared: Table, design: Design) -> Table:
        if self.correction is None:
            return table
        corrected = self._correct(prepared, design)
        reference = table.take_features(self.observed_)
        if self.transform:
            corrected = restore(corrected, prepared.values, reference, self.transform.log_base)
        if reference is table:
            return corrected
        # Features unknown to the fit keep their values, and the others their joint share.
        values = np.array(table.values)
        values[:, self.observed_] = corrected.values
        if table.scale is Scale.PROPORTIONS:
            values[:, self.observed_] *= reference.values.sum(axis=1, keepdims=True)
        return table.with_values(values)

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
        raise InputError(f"`confounders` is ignored by {names}. Use a recipe such as clr+dcc.")
