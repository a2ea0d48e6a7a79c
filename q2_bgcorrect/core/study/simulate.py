"""Seeded multi-study counts with known batch and phenotype effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import expit

from ..numerics.sparse import Sparse
from ..runtime.parallel import blocks
from .table import Scale, Table


@dataclass(frozen=True, eq=False)
class Simulation:
    """`metadata` has the columns study, disease (case or control), age, subject and noise."""

    table: Table
    metadata: pd.DataFrame
    batch_effects: np.ndarray  # Batches x features, in natural logs.
    phenotype_effects: np.ndarray  # Features: case less control, and 0 for most.


def simulate_studies(
    n_samples: int = 120,
    n_features: int = 80,
    n_batches: int = 4,
    *,
    zeros: float = 0.5,
    batch_effect: float = 1.0,
    phenotype_effect: float = 1.0,
    affected: float = 0.2,
    case_shares: Sequence[float] | None = None,
    replicates: int = 1,
    depth: float = 20_000,
    seed: int = 0,
) -> Simulation:
    """Poisson reads of log-normal abundances, in which a subject carries only some features.

    A batch multiplies each feature by its own bias (log SD `batch_effect`) and has its own depth,
    so it also changes what is detected. Cases differ by +/- `phenotype_effect` in a share
    `affected` of the features. About a share `zeros` of the cells are zero. With `replicates`
    above 1, each subject is sequenced that many times, in successive batches.
    """
    rng = np.random.default_rng(seed)
    batch = np.arange(n_samples) % n_batches
    subject = np.arange(n_samples) // replicates
    n_subjects = subject[-1] + 1
    home = batch[::replicates]
    is_case = np.zeros(n_subjects, bool)
    for code, share in enumerate(case_shares or [0.5] * n_batches):
        residents = rng.permutation(np.flatnonzero(home == code))
        is_case[residents[: round(share * len(residents))]] = True

    baseline = rng.normal(0, 1.5, n_features)
    commonness = baseline + rng.normal(0, 1, n_features)
    batch_effects = rng.normal(0, batch_effect, (n_batches, n_features))
    batch_effects -= batch_effects.mean(axis=0)
    phenotype_effects = np.zeros(n_features)
    chosen = rng.choice(n_features, round(affected * n_features), replace=False)
    phenotype_effects[chosen] = phenotype_effect * rng.choice([-1, 1], len(chosen))
    depths = depth * np.exp(
        rng.normal(0, 0.4 * batch_effect, n_batches)[batch] + rng.normal(0, 0.3, n_samples)
    )

    def sequence(people: slice, offset: float, rng: np.random.Generator) -> np.ndarray:
        rows = slice(people.start * replicates, people.stop * replicates)
        shape = (people.stop - people.start, n_features)
        carried = rng.random(shape) < expit(commonness + offset)
        carried[:, commonness.argmax()] = True
        person, feature = np.nonzero(carried)
        abundance = np.zeros(shape)
        abundance[carried] = np.exp(
            baseline[feature]
            + rng.normal(0, 1, len(feature))
            + is_case[people][person] * phenotype_effects[feature]
        )
        measured = abundance[subject[rows] - people.start] * np.exp(batch_effects)[batch[rows]]
        present = measured > 0
        measured[present] *= rng.lognormal(0, 0.2, present.sum())
        shares = measured / measured.sum(axis=1, keepdims=True)
        measured[present] = rng.poisson((shares * depths[rows, None])[present])
        return measured

    # Set how common features are by bisection, on a pilot of a few subjects.
    low, high = -15.0, 15.0
    for _ in range(12):
        offset = (low + high) / 2
        pilot = sequence(slice(0, min(n_subjects, 24)), offset, np.random.default_rng(seed))
        low, high = (offset, high) if (pilot == 0).mean() > zeros else (low, offset)

    parts = blocks(n_subjects, n_features * replicates, 1 << 22)
    pieces = [Sparse.of(sequence(people, offset, rng)).stored for people in parts]
    counts = Sparse(scipy.sparse.vstack(pieces, "csr"))

    sample_ids = _names("sample", n_samples).rename("sample-id")
    metadata = pd.DataFrame(
        {
            "study": _names("study", n_batches)[batch],
            "disease": np.where(is_case[subject], "case", "control").astype(object),
            "age": rng.uniform(20, 80, n_subjects).round(1)[subject],
            "subject": _names("subject", n_subjects)[subject],
            "noise": rng.normal(size=n_samples).round(3),
        },
        index=sample_ids,
    )
    table = Table(counts, sample_ids, _names("feature", n_features), Scale.COUNTS)
    return Simulation(table, metadata, batch_effects, phenotype_effects)


def _names(stem: str, count: int) -> pd.Index:
    width = len(str(count))
    return pd.Index([f"{stem}-{number:0{width}}" for number in range(1, count + 1)], dtype=object)
