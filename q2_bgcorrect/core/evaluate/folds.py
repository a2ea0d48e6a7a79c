"""Which samples are held out together, and which the model may then learn from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..runtime.errors import InputError
from ..runtime.findings import Finding, note, warning
from ..runtime.seeds import derived_seed
from ..study.columns import find_level, is_labels
from ..study.design import Design
from ..study.encoding import codes
from ..study.subsample import deal

LODO, CROSS_VALIDATION = "lodo", "cross-validation"
N_FOLDS = 5
FEWEST_TESTED, FEWEST_TRAINING = 3, 6


@dataclass(frozen=True, eq=False)
class Fold:
    name: str
    training: np.ndarray
    held_out: np.ndarray
    left_out: Finding | None  # Why it cannot be scored, if so.
    note: Finding | None  # On samples that are not trained on.


def _fold(name: str, held_out: np.ndarray, design: Design) -> Fold:
    phenotype, batch = design.need("phenotype"), design.need("batch")
    training, shared = ~held_out, np.zeros(len(held_out), bool)
    if (subjects := design.subjects) is not None:
        shared = training & subjects.isin(subjects[held_out]).to_numpy()
        training &= ~shared
    sizes = np.bincount(codes(batch), training)
    lone = training & (sizes[codes(batch)] == 1)
    training &= ~lone
    unused = {"of_held_out_subjects": int(shared.sum()), "alone": int(lone.sum())}

    left_out, classes = None, is_labels(phenotype)
    if not (phenotype[held_out].groupby(batch[held_out], observed=True).nunique() > 1).any():
        batches = batch[held_out].nunique()
        left_out = warning("fold-constant", column=phenotype.name, classes=classes, batches=batches)
    elif held_out.sum() < FEWEST_TESTED:
        left_out = warning("fold-too-small", samples=int(held_out.sum()))
    elif training.sum() < FEWEST_TRAINING or phenotype[training].nunique() < 2:
        left_out = warning(
            "fold-without-training", classes=classes, of_held_out_subjects=int(shared.sum())
        )
    remark = note("not-trained-on", **unused) if any(unused.values()) else None
    return Fold(name, np.flatnonzero(training), np.flatnonzero(held_out), left_out, remark)


def part_names(design: Design, scheme: str, repeats: int) -> list[str]:
    """The pieces of work: each batch, or each repeat of the cross-validation."""
    if scheme == LODO:
        return list(design.need("batch").cat.categories)
    return [str(number + 1) for number in range(repeats)]


def folds_of(part: str, design: Design, scheme: str, random_seed: int) -> list[Fold]:
    """Cross-validation is stratified by batch and class. Every sample must have a phenotype."""
    batch, phenotype = design.need("batch"), design.need("phenotype")
    if scheme == LODO:
        part = find_level(batch, part)
        return [_fold(part, (batch == part).to_numpy(), design)]
    if not part.isdecimal():
        raise InputError(f"For cross-validation, `part` is a repeat's number, and not '{part}'.")
    strata = codes(batch) * len(batch) + (codes(phenotype) if is_labels(phenotype) else 0)
    seed = derived_seed(random_seed, int(part))
    dealt = deal(pd.Index(batch.index), strata, N_FOLDS, seed, design.subjects)
    return [_fold(f"repeat {part}, fold {n + 1}", dealt == n, design) for n in range(N_FOLDS)]
