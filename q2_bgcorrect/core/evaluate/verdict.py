"""What got worse, and which recipe to recommend, from rows of the scorecard."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from .batch_accuracy import accuracy_margin
from .design_check import Advice
from .scorecard import DISTANCE_KEYS
from .variance import SIGNIFICANT

BATCH_MEASURES = {
    "batch_r2_braycurtis": "batch_r2_chance",
    "batch_r2_aitchison": "batch_r2_chance",
    "batch_accuracy": "batch_accuracy_chance",
}
LEAST_BIOLOGY_KEPT = 0.75  # Of the phenotype's variance against that which nothing explains.
LEAST_ASSOCIATIONS_KEPT = 0.6
TOLERATED_FALSE_RATE = 0.08  # The share of features with p < 0.05, where 0.05 is right.
POOLABLE_FALSE_RATE = 0.15
WORTHWHILE = 0.1  # The least share of the batch effect that a recommended recipe removes.
# Measures that should not fall, with their names and the fall that counts.
FALLS = {
    "lodo_auc": ("LODO AUC", 0.03),
    "lodo_pearson": ("LODO correlation", 0.05),
    "silhouette_replicates": ("the replicates' silhouette", 0.1),
    "omega_rle": ("Omega_RLE", 0.5),
    "pi0": ("pi0", 0.1),
}
WORTH_KEEPING = {"lodo_auc": 0.6, "lodo_pearson": 0.15}  # Below these, there was no prediction.


def _signal_to_noise(row: pd.Series, key: str) -> float:
    share, chance = row.get(key, np.nan), row.get("phenotype_r2_chance", np.nan)
    return (share - chance) / max(1 - share, 1e-9)


def _worse(before: pd.Series, after: pd.Series) -> Iterator[tuple[str, str]]:
    """A comparison with NaN is false, so a measure that is missing raises no flag."""

    def pair(key: str) -> tuple[float, float]:
        return before.get(key, np.nan), after.get(key, np.nan)

    for distance, suffix in DISTANCE_KEYS.items():
        old, new = pair(key := f"batch_r2_{suffix}")
        if new > 1.1 * max(old, before["batch_r2_chance"]) + 0.005:
            yield key, f"More batch effect on {distance}: R² rose from {old:.1%} to {new:.1%}."
        old, new = pair(key := f"phenotype_r2_{suffix}")
        signal, left = _signal_to_noise(before, key), _signal_to_noise(after, key)
        clear = (
            before.get("phenotype_p", 1) < SIGNIFICANT and old > 1.5 * before["phenotype_r2_chance"]
        )
        if clear and left < LEAST_BIOLOGY_KEPT * signal:
            harm = "erased" if left < signal / 2 else "weakened"
            yield (
                key,
                f"Biology {harm} on {distance}: phenotype R² fell from {old:.2%} to {new:.2%}.",
            )
    old, new = pair("batch_accuracy")
    if new > max(old, before["batch_accuracy_chance"]) + accuracy_margin(
        before["samples_measured"]
    ):
        yield "batch_accuracy", f"The batch is easier to name: {old:.0%} became {new:.0%}."
    old, new = pair("associations_kept")
    if new < min(LEAST_ASSOCIATIONS_KEPT * old, old - 4):
        yield "associations_kept", f"Associations lost: {new:.0f} remain, against {old:.0f}."
    for key, (name, fall) in FALLS.items():
        old, new = pair(key)
        if new < old - fall and old > WORTH_KEEPING.get(key, -np.inf):
            yield key, f"Worse by {name}: {old:.2f} became {new:.2f}."
    old, new = pair(key := "false_positive_rate")
    if manufactured := manufactured_signal(after):
        yield "false_positive_rate_protected", manufactured
    elif new > max(TOLERATED_FALSE_RATE, 1.25 * old):
        yield key, f"More false signal: {new:.0%} of null tests pass at 5%, against {old:.0%}."


def manufactured_signal(row: pd.Series) -> str | None:
    rate, blind = (
        row.get(f"false_positive_rate_{end}", np.nan) for end in ("protected", "unprotected")
    )
    if not rate > np.fmax(TOLERATED_FALSE_RATE, 1.25 * blind):
        return None
    against = "where 5% should" if np.isnan(blind) else f"against {blind:.0%} unprotected"
    return (
        f"Protecting '{row['shuffled_column']}' manufactures signal: with shuffled labels, "
        f"{rate:.0%} of features pass at p < 0.05, {against}."
    )


def flags(before: pd.Series, after: pd.Series) -> dict[str, str]:
    """A sentence for each measure that got worse by more than noise."""
    return dict(_worse(before, after))


def shares_removed(before: pd.Series, after: pd.Series) -> dict[str, float]:
    """The share of the way to chance, for each batch measure that was clearly above it."""
    return {
        key: float(np.clip((before[key] - after[key]) / (before[key] - before[chance]), -1, 1))
        for key, chance in BATCH_MEASURES.items()
        if before[key] > before[chance] + 0.2 * min(before[chance], 1 - before[chance])
    }


def batch_removed(before: pd.Series, after: pd.Series) -> float:
    return float(np.mean(list(shares_removed(before, after).values()) or [0.0]))


def judge(scores: pd.DataFrame) -> pd.DataFrame:
    """Add each row's flags and share of batch removed, and mark the recipe to recommend."""
    rows, before = [row for _, row in scores.iterrows()], scores.iloc[0]
    judged = scores.assign(
        batch_removed=[np.nan if row["not_run"] else batch_removed(before, row) for row in rows],
        flags=["" if row["not_run"] else " ".join(flags(before, row).values()) for row in rows],
    )
    sound = judged["batch_removed"].where(judged["flags"] == "", 0).fillna(0)
    allowed = Advice(before["advice"]) in (Advice.CORRECT, Advice.MODEL)
    best = sound.idxmax() if allowed and sound.max() >= WORTHWHILE else judged.index[0]
    return judged.assign(recommended=np.where(judged.index == best, "yes", "no"))
