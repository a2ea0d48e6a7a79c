"""A fitted recipe that can be stored, and applied to later samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.sparse import Sparse
from ..runtime.errors import InputError, name_some
from ..runtime.findings import Finding, note, warning
from ..study.columns import as_labels
from ..study.confounding import require_told_apart
from ..study.design import Design
from ..study.size import Size
from ..study.table import Scale, Table
from .batch_profiles import BatchProfiles
from .recipe import Recipe, require_heeded
from .saved_version_1 import from_version_1
from .step import NewBatch
from .stored_form import read_step, write_step

FORMAT_VERSION = 2
PROFILES = "profiles."  # Starts the names of their arrays.
LEAST_MATCHED = 0.5  # The share of a table's abundance that must be in features known to the fit.


def can_be_saved(recipe: Recipe) -> bool:
    return recipe.gives_usable_table and recipe.treats_new_batches and not recipe.uses_labels


def require_savable(recipe: Recipe, design: Design) -> None:
    """Later samples have no labels, so a saved fit may use them only for each batch's make-up."""
    if not recipe.treats_later_samples(design):
        raise InputError(
            f"A saved {recipe.name} cannot heed `protect`. Leave it unset, or use the recipe auto."
        )
    require_heeded([recipe], design)
    require_told_apart(design)


@dataclass(frozen=True, eq=False)
class SavedCorrection:
    recipe: Recipe
    scale: Scale
    feature_ids: pd.Index  # Those that the fitted samples had.
    batch_column: str
    batches: list[str]
    profiles: BatchProfiles | None  # Format version 1 has none.

    @classmethod
    def fit(cls, recipe: Recipe, table: Table, design: Design) -> "SavedCorrection":
        batch = design.need("batch")
        ids = recipe.fit(table, design).feature_ids_
        profiles = BatchProfiles.of(table.observed(), batch)
        return cls(recipe, table.scale, ids, batch.name, list(batch.cat.categories), profiles)

    def memory(self, size: Size) -> float:
        """The peak bytes of `apply`."""
        return self.recipe.memory(size) + 3 * size.sparse

    def apply(self, table: Table, batch: pd.Series) -> tuple[Table, "Matching"]:
        """A fitted feature that the table lacks counts as zero, and one unknown to the fit keeps
        its share of each sample. Gives the table, and how it matched."""
        if table.scale is not self.scale:
            raise InputError(
                f"The correction was fitted on a FeatureTable[{self.scale.value}], and this is a "
                f"FeatureTable[{table.scale.value}]. Fit and apply it on one type."
            )
        known = table.feature_ids.isin(self.feature_ids)
        shares = table.values.times(1.0 * known[:, None])[:, 0] / table.values.totals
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
        padded = replace(table, values=table.detections.placed(places, len(ids)), feature_ids=ids)
        values = self.recipe.abundances(padded, Design(batch)).detections.take_features(places)
        if not values.lengths.all():
            raise InputError("The correction empties a sample, since the table lacks its features.")
        new = batch.cat.categories.difference(self.batches)
        became = vars(self.recipe.correction).get("new_batches_", {})
        return table.with_values(values), Matching(
            known_batches=list(batch.cat.categories.difference(new)),
            new_batches={name: int((batch == name).sum()) for name in new},
            outcomes={name: became.get(name, NewBatch.NOT_MODELLED) for name in new},
            misfits=self.profiles.misfits(padded, batch, self.batches) if self.profiles else [],
            features_matched=int(known.sum()),
            features_missing=len(ids) - len(known),
            features_extra=int((~known).sum()),
            abundance_matched=float(shares.mean()),
        )

    def to_parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A JSON document, and the arrays that it names."""
        written = [write_step(step, str(number)) for number, step in enumerate(self.recipe.steps)]
        arrays = {name: array for _, own in written for name, array in own.items()}
        if self.profiles:
            arrays |= {PROFILES + name: array for name, array in vars(self.profiles).items()}
        return {
            "format_version": FORMAT_VERSION,
            "recipe": self.recipe.name,
            "keeps_totals": self.recipe.keeps_totals,
            "table_type": self.scale.value,
            "batch_column": self.batch_column,
            "batches": self.batches,
            "steps": [record for record, _ in written],
            "feature_ids": list(self.feature_ids),
        }, arrays

    @classmethod
    def from_parts(cls, document: Any, arrays: dict[str, np.ndarray]) -> "SavedCorrection":
        """Refuses any that are incomplete or inconsistent."""
        try:
            if not all(a.dtype.kind in "bif" and np.isfinite(a).all() for a in arrays.values()):
                raise ValueError("an array holds something other than finite numbers")
            if document["format_version"] == 1:
                document, arrays = from_version_1(document, arrays)
            if (version := document["format_version"]) != FORMAT_VERSION:
                raise InputError(
                    f"The correction has format version {version}, and this release reads up to "
                    f"version {FORMAT_VERSION}. Upgrade q2-bgcorrect."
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
        records = zip(recipe.steps, document["steps"], strict=True)
        steps = [read_step(type(step), record, arrays, ids) for step, record in records]
        transform = steps[0] if recipe.transform else None
        recipe = Recipe(recipe.name, transform, steps[-1], bool(document["keeps_totals"]))
        recipe.feature_ids_ = ids
        profiles = {
            k.removeprefix(PROFILES): v for k, v in arrays.items() if k.startswith(PROFILES)
        }
        return cls(
            recipe,
            Scale(document["table_type"]),
            ids,
            document["batch_column"],
            document["batches"],
            BatchProfiles(**profiles) if profiles else None,
        )

    def _try_out(self) -> None:
        """Treat made-up samples of a known and a new batch, which reads all that was stored."""
        names = pd.Series([self.batches[-1], "\tnew"] * 3)
        counts = 1.0 + np.add.outer(np.arange(len(names)), np.arange(len(self.feature_ids))) % 5
        table = Table(Sparse.of(counts), names.index, self.feature_ids, Scale.COUNTS)
        trial = table.proportions() if self.scale is Scale.PROPORTIONS else table
        if not np.isfinite(self.apply(trial, as_labels(names))[0].values.totals).all():
            raise ValueError("it gives values that are not finite")
        self.recipe.findings()


@dataclass(frozen=True)
class Matching:
    """How a later table met a saved correction."""

    known_batches: list[str]
    new_batches: dict[str, int]  # With their numbers of samples.
    outcomes: dict[str, NewBatch]
    misfits: list[Finding]  # Of the known batches.
    features_matched: int
    features_missing: int
    features_extra: int
    abundance_matched: float

    def findings(self) -> list[Finding]:
        found = []
        for outcome in NewBatch:
            sizes = {
                name: n for name, n in self.new_batches.items() if self.outcomes[name] is outcome
            }
            kind = note if outcome is NewBatch.UNBIASED else warning
            found += [kind(outcome.value, sizes=sizes)] * bool(sizes)
        return found + self.misfits
