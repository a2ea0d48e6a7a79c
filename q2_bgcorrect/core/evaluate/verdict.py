"""What got worse, and which recipe to recommend, from rows of the scorecard."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..runtime.findings import Finding, note, warning
from .design_check import Advice
from .measures import TECHNICAL_TERMS, Share
from .permutation import SIGNIFICANT

LEAST_BIOLOGY_KEPT = 0.75  # Of the phenotype's variance against that which nothing explains.
LEAST_ASSOCIATIONS_KEPT = 0.6
TOLERATED_FALSE_RATE = 0.08  # The share of features with p < 0.05, where 0.05 is right.
POOLABLE_FALSE_RATE = 0.15
WORTHWHILE = 0.1  # The least share of the batch effect that a recommended recipe removes.
# Measures that should not fall, with the fall that counts.
FALLS = {
    "lodo_auc": 0.03,
    "lodo_pearson": 0.05,
    "silhouette_replicates": 0.1,
    "omega_rle": 0.5,
    "pi0": 0.1,
}
# A distance that should not grow has grown if it is over both this share and this amount larger.
GROWN_BY, LEAST_GROWTH = 0.1, 0.01
LEAST_BLOOM_KEPT = 0.6
TOLERATED_LOSS = 0.01  # Of the detections.
TOO_ALIKE = 0.35  # Of the batch's R-squared by chance, as the mean over the distances.
CLEAR_GAIN = 0.5  # A recipe that goes this far to the truth is worth some over-correction.
WORTH_KEEPING = {"lodo_auc": 0.6, "lodo_pearson": 0.15}  # Below these, there was no prediction.


def _signal_to_noise(row: pd.Series, share: Share) -> float:
    value = row.get(share.key, np.nan)
    return (value - row.get(share.chance, np.nan)) / max(1 - value, 1e-9)


def _surely(row: pd.Series, key: str) -> float:
    """A rate over shuffles, less two of its standard errors."""
    return row.get(key, np.nan) - 2 * np.nan_to_num(row.get(f"{key}_error", 0))


def harms(before: pd.Series, after: pd.Series) -> Iterator[tuple[str, Finding]]:
    """What happened to the samples themselves."""
    for key, kind in (
        ("truth_distance", "further-from-truth"),
        ("left_out_distance", "bridges-apart"),
    ):
        old, new = before.get(key, np.nan), after.get(key, np.nan)
        if new > old + max(GROWN_BY * old, LEAST_GROWTH):
            yield key, warning(kind, before=float(old), after=float(new))
    if (kept := after.get("bloom_kept", np.nan)) < LEAST_BLOOM_KEPT:
        yield "bloom_kept", warning("bloom-flattened", kept=float(kept))
    if (thrown := after.get("samples_thrown", 0)) > 0:
        figures = {"samples": int(thrown), "worst": after["most_moved"]}
        yield "samples_thrown", warning("samples-thrown", **figures)
    if (lost := after.get("detections_lost", 0)) > TOLERATED_LOSS:
        yield "detections_lost", warning("detections-deleted", share=lost)


def truth_gained(before: pd.Series, after: pd.Series) -> float:
    """The share of the way to the truth in the harm trial; 0 with no trial, or no real change."""
    old, new = (row.get("truth_distance", np.nan) for row in (before, after))
    return 1 - new / old if old - new > LEAST_GROWTH and after.get("move_largest") else 0.0


def _over_corrected(before: pd.Series, after: pd.Series) -> Finding | None:
    shares = Share.among(before.index, "batch")
    old, new = (
        np.mean([row[share.key] / max(before[share.chance], 1e-9) for share in shares])
        for row in (before, after)
    )
    return warning("over-corrected", share=float(new)) if new < TOO_ALIKE * min(old, 1) else None


def _biology_lost(before: pd.Series, after: pd.Series) -> Iterator[tuple[str, Finding]]:
    """Removing a true bias changes which features a distance weighs most. So a smaller loss counts
    only if it shows on every distance."""
    kept = {
        share: _signal_to_noise(after, share) / _signal_to_noise(before, share)
        for share in Share.among(before.index, "phenotype")
        if before.get("phenotype_p", 1) < SIGNIFICANT
        and before[share.key] > 1.5 * before[share.chance]
    }
    for share, own in kept.items():
        if own < 0.5 or max(kept.values()) < LEAST_BIOLOGY_KEPT:
            figures = {"before": before[share.key], "after": after[share.key]}
            kind = "biology-erased" if own < 0.5 else "biology-weakened"
            yield share.key, warning(kind, distance=share.distance, **figures)


def _worse(before: pd.Series, after: pd.Series) -> Iterator[tuple[str, Finding]]:
    """A comparison with NaN is false, so a measure that is missing raises no flag."""

    def pair(key: str) -> tuple[float, float]:
        return before.get(key, np.nan), after.get(key, np.nan)

    yield from harms(before, after)
    for share in Share.among(before.index, *TECHNICAL_TERMS):
        old, new = pair(share.key)
        # A confounder's share grows by itself when the batch's part of the variance goes.
        batch, scale = pair(Share("batch", share.distance).key), 1.0
        if share.column:
            scale = max((1 - batch[1]) / max(1 - batch[0], 1e-9), 1)
        if new > 1.1 * scale * max(old, before[share.chance]) + 0.005:
            figures = {"distance": share.distance, "column": share.column}
            yield share.key, warning("more-batch", **figures, before=old, after=new)
    yield from _biology_lost(before, after)
    if (alike := _over_corrected(before, after)) and truth_gained(before, after) < CLEAR_GAIN:
        yield from ((share.key, alike) for share in Share.among(before.index, "batch"))
    old, new = pair("batch_accuracy")
    if new > max(old, before["batch_accuracy_chance"]) + before["batch_accuracy_margin"]:
        yield "batch_accuracy", warning("easier-to-name", before=old, after=new)
    old, new = pair("associations_kept")
    if new < min(LEAST_ASSOCIATIONS_KEPT * old, old - 4):
        yield "associations_kept", warning("associations-lost", before=old, after=new)
    for key, fall in FALLS.items():
        old, new = pair(key)
        in_noise = key in WORTH_KEEPING and after.get("lodo_change_high", np.nan) >= 0
        if new < old - fall and old > WORTH_KEEPING.get(key, -np.inf) and not in_noise:
            yield key, warning("measure-fell", measure=key, before=old, after=new)
    old, new = pair(key := "false_positive_rate")
    if manufactured := manufactured_signal(after):
        yield "false_positive_rate_protected", manufactured
    elif _surely(after, key) > max(TOLERATED_FALSE_RATE, 1.25 * old):
        yield key, warning("more-false-signal", before=old, after=new)


def manufactured_signal(row: pd.Series) -> Finding | None:
    rate, blind = (
        row.get(f"false_positive_rate_{end}", np.nan) for end in ("protected", "unprotected")
    )
    if not _surely(row, "false_positive_rate_protected") > np.fmax(
        TOLERATED_FALSE_RATE, 1.25 * blind
    ):
        return None
    unprotected = None if np.isnan(blind) else float(blind)
    return warning(
        "manufactured-signal",
        column=row["shuffled_column"],
        rate=float(rate),
        unprotected=unprotected,
    )


def _shares_removed(before: pd.Series, after: pd.Series) -> dict[str, float]:
    """The share of the way to chance, for each batch measure that was clearly above it."""
    return {
        key: float(np.clip((before[key] - after[key]) / (before[key] - before[chance]), -1, 1))
        for key, chance in Share.chances(before.index, *TECHNICAL_TERMS).items()
        if before[key] > before[chance] + 0.2 * min(before[chance], 1 - before[chance])
    }


def _caveat(before: pd.Series, after: pd.Series) -> Finding | None:
    if _surely(after, "false_positive_rate") > POOLABLE_FALSE_RATE:
        return warning("not-poolable", rate=after["false_positive_rate"])
    if truth_gained(before, after) >= CLEAR_GAIN and (alike := _over_corrected(before, after)):
        return alike
    if pd.isna(after.get("truth_distance", 0)):
        return note("harm-unchecked")
    return None if pd.notna(after.get("associations_kept")) else note("biology-unchecked")


@dataclass(frozen=True, eq=False)
class Verdict:
    """On one row of the scorecard, against that of the uncorrected table."""

    measures: pd.Series
    flags: dict[str, Finding]  # By the measure that got worse by more than noise.
    removed: float  # The mean share of the way to chance, over the batch measures.
    least_removed: float
    gained: float  # See `truth_gained`.
    caveat: Finding | None  # What the measures leave open.

    @property
    def worthwhile(self) -> bool:
        """Batches of different make-up stay apart even when every sample is put right."""
        return max(self.removed, self.gained) >= WORTHWHILE

    @classmethod
    def of(cls, before: pd.Series, after: pd.Series) -> "Verdict":
        shares = list(_shares_removed(before, after).values()) or [0.0]
        flags, removed = dict(_worse(before, after)), float(np.mean(shares))
        gained, caveat = truth_gained(before, after), _caveat(before, after)
        return cls(after, flags, removed, min(shares), gained, caveat)


@dataclass(frozen=True, eq=False)
class Comparison:
    scores: pd.DataFrame  # By recipe, the uncorrected table first.
    verdicts: dict[str, Verdict]  # Of the recipes that ran.
    advice: Advice
    recommended: str
    level_with: list[str]  # The other sound recipes that are within noise of the best.
    findings: list[Finding]  # See `DesignCheck.findings`.


def _closest_to_truth(sound: dict[str, Verdict]) -> list[str]:
    """Those that are level with the best in the harm trial, if any was tried."""
    distances = pd.Series({name: v.measures.get("truth_distance") for name, v in sound.items()})
    distances = distances.astype(float).sort_values(kind="stable")
    return list(distances.index[distances <= distances.min() * (1 + GROWN_BY)])


def _within_noise(sound: dict[str, Verdict], before: pd.Series) -> list[str]:
    """Those that only the forest's noise parts from the best, by what they remove without it."""
    shares = {name: _shares_removed(before, verdict.measures) for name, verdict in sound.items()}
    measured, noise = next(iter(shares.values())), 0.0
    if "batch_accuracy" in measured:
        span = before["batch_accuracy"] - before["batch_accuracy_chance"]
        noise = before["batch_accuracy_margin"] / span / len(measured)
    best = max(verdict.removed for verdict in sound.values())
    return sorted(
        (name for name, verdict in sound.items() if verdict.removed >= best - noise),
        key=lambda name: shares[name].get("batch_accuracy", 0) - sum(shares[name].values()),
    )


def judge(scores: pd.DataFrame, findings: list[Finding]) -> Comparison:
    """Of the recipes with no flag, recommend the one that ends closest to the truth or, where that
    was not tried, removes the most batch. If there is none, recommend the first."""
    scores = scores.set_index("recipe")
    before = scores.iloc[0]
    verdicts = {
        name: Verdict.of(before, row) for name, row in scores.iterrows() if not row["not_run"]
    }
    sound = {name: v for name, v in verdicts.items() if not v.flags and v.worthwhile}
    advice = Advice(before["advice_kind"])
    helps = sound and advice in (Advice.CORRECT, Advice.MODEL)
    ranked = helps and (_closest_to_truth(sound) or _within_noise(sound, before))
    best, *others = ranked or [before.name]
    return Comparison(scores, verdicts, advice, best, others, findings)
