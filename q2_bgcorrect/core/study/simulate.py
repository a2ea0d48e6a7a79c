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

BLOOM, RARE, MARKER = 0.55, 2e-4, 1e-3  # Proportions.


@dataclass(frozen=True, eq=False)
class Simulation:
    """`metadata` has the columns study, disease (case or control), age, subject and noise, and
    site if there are two."""

    table: Table
    metadata: pd.DataFrame
    batch_effects: np.ndarray  # Batches x features, in natural logs.
    phenotype_effects: np.ndarray  # Features: case less control, and 0 for most.
    truth: np.ndarray | None = None  # Each sample's proportions with no bias, if asked for.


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
    site_shares: Sequence[float] | None = None,
    bridges: int = 0,
    blooms: int = 0,
    marker: bool = False,
    with_truth: bool = False,
) -> Simulation:
    """Poisson reads of log-normal abundances, in which a subject carries only some features.

    A batch multiplies each feature by its own bias (log SD `batch_effect`) and has its own depth,
    so it also changes what is detected. Cases differ by +/- `phenotype_effect` in a share
    `affected` of the features. About a share `zeros` of the cells are zero. With `replicates`
    above 1, each subject is sequenced that many times, in successive batches.

    `site_shares` gives each batch a share of samples from a second body site. The first `bridges`
    subjects are sequenced in every batch. With `blooms`, the first feature is rare, but takes over
    that many subjects of the first batch. With `marker`, the second is found only in cases. No
    batch biases those two.
    """
    rng = np.random.default_rng(seed)
    batch = np.arange(n_samples) % n_batches
    bridged = np.repeat(np.arange(bridges), n_batches)
    subject = np.append(bridged, bridges + np.arange(n_samples - len(bridged)) // replicates)
    n_subjects = subject[-1] + 1
    home = batch[np.searchsorted(subject, np.arange(n_subjects))]
    is_case = _chosen(home, case_shares or [0.5] * n_batches, rng)
    elsewhere = _chosen(home, site_shares or [], rng)
    in_bloom = np.isin(np.arange(n_subjects), np.flatnonzero(home == 0)[::-1][:blooms])

    baseline = rng.normal(0, 1.5, n_features)
    commonness = baseline + rng.normal(0, 1, n_features)
    batch_effects = rng.normal(0, batch_effect, (n_batches, n_features))
    batch_effects -= batch_effects.mean(axis=0)
    batch_effects[:, :2] *= [not blooms, not marker][:n_features]
    phenotype_effects = np.zeros(n_features)
    chosen = rng.choice(n_features, round(affected * n_features), replace=False)
    phenotype_effects[chosen] = phenotype_effect * rng.choice([-1, 1], len(chosen))
    depths = depth * np.exp(
        rng.normal(0, 0.4 * batch_effect, n_batches)[batch] + rng.normal(0, 0.3, n_samples)
    )

    truth = np.empty((n_samples * with_truth, n_features))

    def sequence(people: slice, offset: float, rng: np.random.Generator) -> np.ndarray:
        rows = slice(*np.searchsorted(subject, [people.start, people.stop]))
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
        abundance[elsewhere[people]] = abundance[elsewhere[people], ::-1]
        if blooms:
            shares = np.where(in_bloom[people], BLOOM, rng.lognormal(0, 0.5, shape[0]) * RARE)
            abundance[:, 0] = abundance[:, 1:].sum(axis=1) * shares / (1 - shares)
        if marker:
            shares = is_case[people] * rng.lognormal(0, 0.7, shape[0]) * MARKER
            abundance[:, 1] = abundance.sum(axis=1) * shares
        measured = abundance[subject[rows] - people.start] * np.exp(batch_effects)[batch[rows]]
        present = measured > 0
        measured[present] *= rng.lognormal(0, 0.2, present.sum())
        if with_truth:
            truth[rows] = measured / np.exp(batch_effects)[batch[rows]]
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
    if site_shares:
        metadata["site"] = np.where(elsewhere[subject], "tongue", "stool").astype(object)
    table = Table(counts, sample_ids, _names("feature", n_features), Scale.COUNTS)
    truth /= truth.sum(axis=1, keepdims=True)
    known = truth if with_truth else None
    return Simulation(table, metadata, batch_effects, phenotype_effects, known)


def _chosen(home: np.ndarray, shares: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    """A mask of this share of each batch's subjects."""
    chosen = np.zeros(len(home), bool)
    for code, share in enumerate(shares):
        residents = rng.permutation(np.flatnonzero(home == code))
        chosen[residents[: round(share * len(residents))]] = True
    return chosen


def _names(stem: str, count: int) -> pd.Index:
    width = len(str(count))
    return pd.Index([f"{stem}-{number:0{width}}" for number in range(1, count + 1)], dtype=object)
