"""The features that batches share, and those that only some of them have."""

import numpy as np
import pandas as pd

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
UNLIKELY = 1e-4  # That chance would put all of a feature's carriers in the one batch.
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


def require_shared_features(table: Table, batch: pd.Series) -> None:
    if found := disjoint_batches(feature_overlap(detections_by_batch(table, batch)), batch):
        raise InputError(disjoint_message(**found.figures))


def unshared_features(table: Table, design: Design, by_batch: Sparse) -> Finding | None:
    """The batch with the most reads in features that the others lack, if they are notable."""
    batch, subjects = design.need("batch"), design.subjects
    sizes = np.bincount(codes(batch))
    carriers = sizes if subjects is None else subjects.groupby(codes(batch)).nunique().to_numpy()
    candidates = np.flatnonzero(
        by_batch.scaled(1 / sizes).stored.max(axis=0).toarray().ravel() >= COMMON
    )
    own = [np.empty((0, 2), int)]
    for part in blocks(len(candidates), len(sizes), PRODUCT_CELLS):
        prevalences = by_batch.take_features(candidates[part]).dense() / sizes[:, None]
        lacking = prevalences <= ALL_BUT_ABSENT
        odds = carriers[:, None] / (carriers[:, None] + carriers @ lacking)
        batches, features = np.nonzero(
            (prevalences >= COMMON)
            & (sizes @ lacking >= (len(batch) - sizes[:, None]) / 2)
            & (odds ** (prevalences * carriers[:, None]) < UNLIKELY)
        )
        own.append(np.column_stack([batches, candidates[part][features]]))
    if not len(pairs := np.vstack(own)):
        return None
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
