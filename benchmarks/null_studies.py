"""Studies in which neither the batch nor the phenotype has any effect, but other things do."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from q2_bgcorrect.core.study.matching import Samples
from q2_bgcorrect.core.study.roles import Roles
from q2_bgcorrect.core.study.split import Split
from q2_bgcorrect.core.study.study import Study
from q2_bgcorrect.core.study.table import Scale, Table

N_FEATURES = 40


@dataclass(frozen=True)
class Layout:
    columns: dict[str, np.ndarray]  # With a `batch` and a `phenotype`.
    effects: tuple[str, ...] = ()  # The columns that do shift the features.
    roles: tuple[str, ...] = ()  # The columns that have the role of their name.


def _coins(rng: np.random.Generator, groups: np.ndarray) -> np.ndarray:
    """A random half of the groups."""
    return (rng.permutation(groups.max() + 1) % 2)[groups]


def _independent(rng: np.random.Generator) -> Layout:
    samples = np.arange(72)
    return Layout({"batch": samples % 3, "phenotype": _coins(rng, samples)})


def _subjects_within(rng: np.random.Generator) -> Layout:
    subject = np.repeat(np.arange(30), rng.integers(1, 7, 30))
    columns = {"batch": subject % 3, "phenotype": _coins(rng, subject), "subject": subject}
    return Layout(columns, ("subject",), ("subject",))


def _subjects_across(rng: np.random.Generator) -> Layout:
    """Most subjects span batches, unevenly, and some do not."""
    subject = np.repeat(np.arange(30), rng.integers(2, 6, 30))
    batch = (subject + (rng.random(len(subject)) < 0.5) * rng.integers(3, size=len(subject))) % 3
    columns = {"batch": batch, "phenotype": _coins(rng, subject), "subject": subject}
    return Layout(columns, ("subject",), ("subject",))


def _plates(rng: np.random.Generator, batch: str, other: str) -> Layout:
    """Each plate has its own share of cases."""
    plate = np.repeat(np.arange(15), 8)
    factors = {"plate": plate, "study": plate % 3}
    phenotype = rng.random(len(plate)) < rng.uniform(0.2, 0.8, 15)[plate]
    columns = {"batch": factors[batch], "confounders": factors[other], "phenotype": phenotype}
    return Layout(columns, ("confounders",), ("confounders",))


LAYOUTS: dict[str, Callable[[np.random.Generator], Layout]] = {
    "independent": _independent,
    "subjects within batches": _subjects_within,
    "subjects across batches": _subjects_across,
    "plates within studies that differ": lambda rng: _plates(rng, "plate", "study"),
    "studies of plates that differ": lambda rng: _plates(rng, "study", "plate"),
}


def null_study(name: str, seed: int) -> Split:
    rng = np.random.default_rng(seed)
    layout = LAYOUTS[name](rng)
    size = len(layout.columns["batch"])
    logs = rng.normal(0, 1.5, N_FEATURES) + rng.normal(0, 0.7, (size, N_FEATURES))
    for groups in map(layout.columns.__getitem__, layout.effects):
        logs += rng.normal(0, 1, (groups.max() + 1, N_FEATURES))[groups]
    shares = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    ids = pd.Index([f"sample-{number}" for number in range(size)])
    counts = pd.DataFrame(rng.poisson(2000 * shares), ids).add_prefix("feature-")
    roles = {role: [role] if role == "confounders" else role for role in layout.roles}
    study = Study.read(
        pd.DataFrame(layout.columns, ids).astype(str),
        Samples(ids, Scale.COUNTS),
        Roles.among({"batch": "batch", "phenotype": "phenotype", **roles}),
    )
    return Split.of(Table.from_frame(counts, Scale.COUNTS), study)
