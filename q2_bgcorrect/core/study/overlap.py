"""The features that batches share, and those that only some of them have."""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from ..numerics.linear import membership
from ..numerics.sparse import Sparse
from ..numerics.sparse_rows import stack_rows
from ..runtime.commands import COLLAPSE
from ..runtime.errors import InputError, name_some
from ..runtime.findings import Finding, Severity, warning
from ..runtime.parallel import PRODUCT_CELLS, blocks, pmap, sum_over_rows
from .design import Design
from .encoding import codes, members
from .table import Table

# Two batches are comparable if this share of one's detections are of features that the other has.
LEAST_OVERLAP = 0.05
# A feature is a batch's own if it is common there, and all but absent from most other samples.
COMMON, ALL_BUT_ABSENT = 0.3, 0.02  # Shares of a batch's samples.
UNLIKELY = 0.05  # That chance would make any feature look like any batch's own.
NOTABLE_SHARE, MUCH_OF_A_BATCH = 0.02, 0.1  # Of a batch's reads.
FEATURES_NAMED = 3


def detections_by_batch(table: Table, batch: pd.Series) -> Sparse:
    """Batches x features: the number of samples in which each feature was detected."""

    def count(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        detected = table.values.detected(rows)
        features = np.flatnonzero(detected).astype(np.int32)
        return features, detected[features].astype(float)

    return Sparse(stack_rows(pmap(count, members(batch).values()), table.shape[1]))


def feature_overlap(by_batch: Sparse) -> np.ndarray:
    """Entry (a, b) is the share of batch a's detections that are of features seen in batch b."""

    def shared(part: slice) -> np.ndarray:
        detections = by_batch.feature_block(part)
        return detections @ (detections > 0).T

    overlap = sum_over_rows(by_batch.shape[::-1], shared, PRODUCT_CELLS)
    return overlap / np.maximum(by_batch.totals, 1)[:, None]


def disjoint_batches(overlap: np.ndarray, batch: pd.Series) -> Finding | None:
    """The batches that share almost no features with the rest, if any do."""
    from scipy.sparse.csgraph import connected_components

    n_groups, group = connected_components(overlap >= LEAST_OVERLAP, directed=False)
    if n_groups == 1:
        return None
    some, others = (list(batch.cat.categories[side]) for side in (group == 0, group != 0))
    return warning("disjoint-batches", column=batch.name, some=some, others=others)


def disjoint_message(column: str, some: list[str], others: list[str]) -> str:
    return (
        f"Batches in '{column}' share almost no features: {name_some(some, 3)} "
        f"against {name_some(others, 3)}. If these are ASVs, trim all reads alike and "
        f"denoise again, or {COLLAPSE}."
    )


def require_shared_features(table: Table, batch: pd.Series) -> Sparse:
    """Gives `detections_by_batch`."""
    by_batch = detections_by_batch(table, batch)
    if found := disjoint_batches(feature_overlap(by_batch), batch):
        raise InputError(disjoint_message(**found.figures))
    return by_batch


def _log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def _own_features(design: Design, by_batch: Sparse) -> np.ndarray:
    """Pairs of a batch and a feature that is its own, beyond chance among so many pairs."""
    batch, subjects = design.need("batch"), design.subjects
    sizes = np.bincount(codes(batch))
    people = sizes if subjects is None else subjects.groupby(codes(batch)).nunique().to_numpy()
    highest = by_batch.scaled(1 / sizes).stored.max(axis=0).toarray().ravel()
    candidates, own = np.flatnonzero(highest >= COMMON), [np.empty((0, 2), int)]
    for part in blocks(len(candidates), len(sizes), PRODUCT_CELLS):
        prevalences = by_batch.take_features(candidates[part]).dense() / sizes[:, None]
        lacking = sizes @ (prevalences <= ALL_BUT_ABSENT)
        batches, features = np.nonzero(
            (prevalences >= COMMON) & (lacking >= (len(batch) - sizes[:, None]) / 2)
        )
        carriers = np.rint(prevalences * people[:, None])
        # The chance of just this many is near enough to that of so many or more, this far out.
        here, everywhere = carriers[batches, features], carriers.sum(axis=0)[features]
        log_p = (
            _log_choose(people[batches], here)
            + _log_choose(people.sum() - people[batches], everywhere - here)
            - _log_choose(people.sum(), everywhere)
        )
        beyond = np.exp(log_p) < UNLIKELY / (len(sizes) * np.count_nonzero(highest))
        beyond &= prevalences[batches, features] > (people @ prevalences / people.sum())[features]
        own.append(np.column_stack([batches, candidates[part][features]])[beyond])
    return np.vstack(own)


def unshared_features(table: Table, design: Design, by_batch: Sparse) -> Finding | None:
    """The batch with the most reads in features that the others lack, if they are notable."""
    if not len(pairs := _own_features(design, by_batch)):
        return None
    sizes = np.bincount(codes(batch := design.need("batch")))
    found = pd.DataFrame(pairs, columns=["batch", "feature"])
    places, features = pd.factorize(pairs[:, 1])
    weights = membership(codes(batch), len(sizes)).multiply(1 / table.values.totals).tocsr()
    sums = (weights @ table.detections.take_features(features).stored)[pairs[:, 0], places]
    found["share"] = np.ravel(sums) / sizes[pairs[:, 0]]
    shares = found.groupby("batch")["share"].sum()
    if shares.max() < NOTABLE_SHARE:
        return None
    largest = found[found["batch"] == shares.idxmax()].sort_values("share", ascending=False)
    named = largest.head(FEATURES_NAMED)
    figures = {
        "batch": batch.cat.categories[shares.idxmax()],
        "share": float(shares.max()),
        "features": len(largest),
        "largest": dict(zip(table.feature_ids[named["feature"]], named["share"], strict=True)),
        "other_batches": int((shares >= NOTABLE_SHARE).sum()) - 1,
    }
    severity = Severity.WARNING if shares.max() >= MUCH_OF_A_BATCH else Severity.NOTE
    return Finding("unshared-features", severity, figures)
