"""Prediction of held-out samples after a correction (Briscoe et al. 2022, Fig 4)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..methods.recipe import Recipe
from ..methods.training import MOST_TRAINING_SAMPLES, task_of
from ..numerics.learners import EXTRA_TREES, FOREST, LASSO, RIDGE, Learner, Task
from ..numerics.matrix import Matrix
from ..runtime.errors import InputError
from ..runtime.findings import Finding, warning
from ..study.columns import is_labels
from ..study.design import Design
from ..study.size import Size
from ..study.table import Scale, Table
from .folds import Fold

AUTOMATIC = "auto"
SCORE_PREFIX = "score:"
PREDICTION_COLUMNS = ["recipe", "held_out", "sample-id", "batch", "true", "predicted"]


@dataclass(frozen=True)
class Protocol:
    model: str = AUTOMATIC
    search: bool = False
    pooled: bool = False  # Correct all samples together, before the split.
    restore: bool = False  # Predict from proportions, and not from the recipe's own scale.
    min_prevalence: float = 0.0
    max_training_samples: int = MOST_TRAINING_SAMPLES
    random_seed: int = 0

    def learner(self, phenotype: pd.Series) -> Learner:
        usual = FOREST if is_labels(phenotype) else RIDGE
        return Learner(usual if self.model == AUTOMATIC else self.model, self.random_seed)


def require_unpooled(recipe: Recipe) -> None:
    """Refuse a recipe that cannot treat held-out samples from their features alone."""
    if not recipe.treats_new_batches:
        raise InputError(
            f"{recipe.name} cannot treat samples that it was not fitted on. Set `pooled` to "
            "correct all samples together, before the split."
        )


def prediction_memory(size: Size, recipe: Recipe, protocol: Protocol) -> float:
    """The peak bytes of `predict_fold`, for one table."""
    restored = protocol.restore and recipe.gives_abundances
    training = size.subsample(protocol.max_training_samples)
    dense = recipe.transform is not None and not restored
    model = 2 * (size.dense + training.dense) if dense else 3 * size.sparse + 4 * training.sparse
    if protocol.model in (LASSO, EXTRA_TREES):
        model += 3 * (training.dense + size.largest_batch * size.dense)
    return 2 * size.sparse + max(recipe.memory(size, restored), model + 48 * training.samples**2)


@dataclass(frozen=True, eq=False)
class _Candidate:
    """One table after the recipe, and the model for it."""

    training: Matrix
    held_out: Matrix
    learner: Learner
    components_removed: int | None


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The held-out samples' predictions and what was chosen for them, or why there are none."""

    predictions: pd.DataFrame
    choices: dict[str, object]
    left_out: Finding | None = None


def _prepare(
    name: str, table: Table, known: Design, n_training: int, task: Task, protocol: Protocol
) -> _Candidate:
    """`table` and `known` hold the training samples, then the held-out ones with no phenotype."""
    training, held_out = np.split(np.arange(table.shape[0]), [n_training])
    learner, fitted = protocol.learner(known.need("phenotype")), table.take(training)
    recipe = Recipe.named(name)
    if recipe.tuned_by_prediction:  # As in the paper, the model comes first.
        plain = replace(recipe, correction=None).fit_values(fitted, known.take(training))
        learner = learner.tuned(task, plain.values, protocol.search)
    recipe = Recipe.named(
        name,
        learner=learner,
        random_seed=protocol.random_seed,
        max_training_samples=protocol.max_training_samples,
    )

    restored = protocol.restore and recipe.gives_abundances
    fit = recipe.fit_abundances if restored else recipe.fit_values
    treat = recipe.abundances if restored else recipe.values
    if not recipe.steps:  # Each sample's proportions are of all its reads, seen before or not.
        parts = [fitted, table.take(held_out)]
    elif protocol.pooled:
        parts = list(map(fit(table, known).take, (training, held_out)))
    else:
        blind = known.blind().take(held_out)
        parts = [fit(fitted, known.take(training)), treat(table.take(held_out), blind)]
    parts = [part.proportions() if part.scale is Scale.COUNTS else part for part in parts]

    shares = pd.Series(fitted.prevalences, table.feature_ids).reindex(parts[0].feature_ids)
    used = ~((shares == 0) | (shares < protocol.min_prevalence)).to_numpy()
    if not used.any():
        raise InputError("No feature is as common as `min_prevalence` asks. Lower it.")
    values, others = (part.take_features(used).values for part in parts)
    if not recipe.tuned_by_prediction:
        learner = learner.tuned(task, values, protocol.search)
    removed = recipe.correction.components_removed if recipe.correction else None
    return _Candidate(values, others, learner, removed)


def _predict(
    name: str, tables: Sequence[Table], known: Design, n_training: int, protocol: Protocol
) -> tuple[np.ndarray, dict[str, object]]:
    task = task_of(known, protocol.random_seed, protocol.max_training_samples)
    candidates = [_prepare(name, table, known, n_training, task, protocol) for table in tables]
    best = 0
    if len(candidates) > 1:
        best = int(np.argmax([c.learner.validate(task, c.training) for c in candidates]))
    chosen = candidates[best]
    predicted = chosen.learner.predict(
        chosen.training.take(task.training), task.targets[task.training], chosen.held_out
    )
    return predicted, {
        "model": chosen.learner.describe(),
        "components_removed": str(chosen.components_removed or ""),
        "table": f"{best + 1} ({tables[best].shape[1]:,} features)" if tables[1:] else "",
        "training_samples": len(task.training),
    }


def predict_fold(
    name: str, tables: Sequence[Table], design: Design, fold: Fold, protocol: Protocol
) -> FoldResult:
    nothing = pd.DataFrame(columns=PREDICTION_COLUMNS)
    if fold.left_out:
        return FoldResult(nothing, {}, fold.left_out)

    phenotype = design.need("phenotype")
    # Samples go in the order of their IDs, so that the table's order cannot matter.
    rows = np.concatenate([p[phenotype.index[p].argsort()] for p in (fold.training, fold.held_out)])
    hidden = np.isin(np.arange(len(phenotype)), fold.held_out)
    known = replace(design, phenotype=phenotype.mask(hidden)).take(rows)
    try:
        scores, chosen = _predict(
            name, [t.take(rows) for t in tables], known, len(fold.training), protocol
        )
    except InputError as error:
        return FoldResult(nothing, {}, warning("refused", reason=str(error)))

    tested = rows[len(fold.training) :]
    frame = pd.DataFrame(
        {"recipe": name, "held_out": fold.name, "sample-id": phenotype.index[tested]}
    )
    frame["batch"] = design.need("batch").to_numpy(object)[tested]
    if is_labels(phenotype):
        learnt = known.need("phenotype").cat.categories
        frame["true"], frame["predicted"] = (
            phenotype.to_numpy(object)[tested],
            learnt[scores.argmax(1)],
        )
        by_class = pd.DataFrame(scores, columns=learnt)
        by_class = by_class.reindex(columns=phenotype.cat.categories, fill_value=0.0)
        frame = frame.join(by_class.add_prefix(SCORE_PREFIX))
    else:
        frame["true"], frame["predicted"] = phenotype.to_numpy(float)[tested], scores[:, 0]
    if design.subjects is not None:
        frame["subject"] = design.subjects.iloc[tested].str.strip().to_numpy(object)
    return FoldResult(frame, chosen)
