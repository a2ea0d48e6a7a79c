"""A fitted recipe that can be stored, and applied to later samples."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..runtime.errors import InputError, counted, name_some
from ..runtime.parallel import blocks
from ..study.columns import as_labels
from ..study.design import Design
from ..study.table import Scale, Table
from .recipe import Recipe

FORMAT_VERSION = 1
LEAST_MATCHED = 0.5  # The share of a table's abundance that must be in features known to the fit.


def can_be_saved(recipe: Recipe) -> bool:
    return recipe.gives_usable_table and recipe.treats_new_batches and not recipe.uses_labels


@dataclass(frozen=True, eq=False)
class SavedCorrection:
    recipe: Recipe
    scale: Scale
    feature_ids: pd.Index  # Those that the fitted samples had.
    batch_column: str
    batches: list[str]

    @classmethod
    def fit(cls, recipe: Recipe, table: Table, design: Design) -> "SavedCorrection":
        batch = design.need("batch")
        ids = table.feature_ids[recipe.fit(table, design).observed_]
        return cls(recipe, table.scale, ids, batch.name, list(batch.cat.categories))

    def apply(self, table: Table, batch: pd.Series) -> tuple[Table, dict[str, object]]:
        """A fitted feature that the table lacks counts as zero, and one unknown to the fit keeps
        its share of each sample. Gives the table, and facts on how it matched."""
        if table.scale is not self.scale:
            raise InputError(
                f"The correction was fitted on a FeatureTable[{self.scale.value}], and this is a "
                f"FeatureTable[{table.scale.value}]. Fit and apply it on one type."
            )
        known = table.feature_ids.isin(self.feature_ids)
        shares = table.values @ known / table.values.sum(axis=1)
        if shares.mean() < LEAST_MATCHED or not shares.all():
            lowest = table.sample_ids[np.argsort(shares)[:3]]
            raise InputError(
                f"Features known to the correction hold {shares.mean():.0%} of this table, and "
                f"least in {name_some(lowest)} ({shares.min():.0%}). "
                f"It knows {name_some(self.feature_ids, 2)}, and not "
                f"{name_some(table.feature_ids[~known], 2)}. Process both tables alike, or remove "
                "those samples."
            )
        spelt = {name.casefold(): name for name in self.batches}
        batch = as_labels(batch.astype(object).map(lambda name: spelt.get(name.casefold(), name)))

        ids = self.feature_ids.append(table.feature_ids[~known])
        places = ids.get_indexer(table.feature_ids)
        values = np.zeros((table.shape[0], len(ids)))
        for rows in blocks(*table.shape):
            values[rows, places] = table.values[rows]
        self.recipe.observed_ = np.arange(len(ids)) < len(self.feature_ids)
        result = self.recipe.abundances(
            replace(table, values=values, feature_ids=ids), Design(batch)
        )
        values = result.values.take(places, axis=1)
        if not values.any(axis=1).all():
            raise InputError("The correction empties a sample, since the table lacks its features.")
        new = batch.cat.categories.difference(self.batches)
        sizes = ", ".join(
            f"{name} ({counted(int((batch == name).sum()), 'sample')})" for name in new
        )
        caution = (
            f"The effect of each new batch was estimated from its own samples: {sizes}. That takes "
            "its make-up, such as its share of cases, to be like the fitted samples'. If it is "
            "not, part of that difference was removed too."
        )
        return table.with_values(values), {
            **({"warning": caution} if len(new) else {}),
            "known_batches": ", ".join(batch.cat.categories.difference(new)) or "(none)",
            "new_batches": ", ".join(new) or "(none)",
            "features_matched": int(known.sum()),
            "features_missing": f"{counted(len(ids) - len(known), 'feature')}, taken as zero",
            "features_extra": f"{counted(int((~known).sum()), 'feature')}, left unchanged",
            "abundance_matched": float(shares.mean()),
        }

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A JSON document, and the arrays that it names."""
        steps = []
        arrays: dict[str, np.ndarray] = {}
        for number, step in enumerate(self.recipe.steps):
            state = step.state()
            named = {k: f"{number}.{k}" for k, v in state.items() if isinstance(v, np.ndarray)}
            arrays |= {name: state.pop(key) for key, name in named.items()}
            steps.append(
                {"name": step.name, "settings": asdict(step), "state": state, "arrays": named}
            )
        return {
            "format_version": FORMAT_VERSION,
            "recipe": self.recipe.name,
            "table_type": self.scale.value,
            "batch_column": self.batch_column,
            "batches": self.batches,
            "steps": steps,
            "feature_ids": list(self.feature_ids),
        }, arrays

    @classmethod
    def from_parts(cls, document: Any, arrays: dict[str, np.ndarray]) -> "SavedCorrection":
        """Refuses any that are incomplete or inconsistent."""
        try:
            if (version := document["format_version"]) != FORMAT_VERSION:
                raise InputError(
                    f"The correction has format version {version}, and this release reads version "
                    f"{FORMAT_VERSION}. Upgrade q2-bgcorrect."
                )
            saved = cls._rebuilt(document, arrays)
            saved._try_out()
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise InputError(f"The saved correction is damaged: {error!r}") from error
        return saved

    @classmethod
    def _rebuilt(cls, document: Any, arrays: dict[str, np.ndarray]) -> "SavedCorrection":
        recipe, ids = (
            Recipe.named(document["recipe"]),
            pd.Index(document["feature_ids"], dtype=object),
        )
        texts = [*ids, *document["batches"], document["batch_column"]]
        if (
            not can_be_saved(recipe)
            or ids.has_duplicates
            or not all(isinstance(t, str) for t in texts)
        ):
            raise ValueError("its recipe, feature IDs or batches are not valid")
        for step, stored in zip(recipe.steps, document["steps"], strict=True):
            learnt = stored["state"] | {key: arrays[name] for key, name in stored["arrays"].items()}
            strangers = [key for key in learnt if not key.endswith("_") or key.startswith("_")]
            if (
                stored["name"] != step.name
                or strangers
                or stored["settings"].keys() - asdict(step).keys()
            ):
                raise ValueError(f"its record of {step.name} is not valid")
            vars(step).update(stored["settings"] | learnt)
        if not all(
            array.dtype.kind in "bif" and np.isfinite(array).all() for array in arrays.values()
        ):
            raise ValueError("an array holds something other than finite numbers")
        return cls(
            recipe,
            Scale(document["table_type"]),
            ids,
            document["batch_column"],
            document["batches"],
        )

    def _try_out(self) -> None:
        """Treat made-up samples of a known and a new batch, which reads all that was stored."""
        names = pd.Series([self.batches[-1], *["\tnew"] * 3])
        counts = 1.0 + np.add.outer(np.arange(len(names)), np.arange(len(self.feature_ids))) % 5
        table = Table(counts, names.index, self.feature_ids, Scale.COUNTS)
        trial = table.proportions() if self.scale is Scale.PROPORTIONS else table
        if not np.isfinite(self.apply(trial, as_labels(names))[0].values).all():
            raise ValueError("it gives values that are not finite")
        self.recipe.notes()
