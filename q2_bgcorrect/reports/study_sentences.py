"""The sentences on how a study was read, and on what its design does to a correction."""

from collections.abc import Sequence

from ..core.runtime.errors import counted, name_some
from ..core.study.odd_samples import odd_message


def column_read(
    column: str,
    role: str,
    empty: int,
    marked: int,
    words: list[str],
    levels: int | None = None,
    examples: Sequence[str] = (),
    lowest: float = 0,
    highest: float = 0,
) -> str:
    kind = f"numbers, from {lowest:.10g} to {highest:.10g}"
    if levels is not None:
        more = f" and {levels - len(examples):,} more" * (levels > len(examples))
        kind = counted(levels, "label") + f": {name_some(examples)}{more}" * bool(levels)
    text = f"'{column}'{f' ({role})' * bool(role)} was read as {kind}."
    if empty:
        text += f" It is empty for {counted(empty, 'sample')}"
        text += f", counting {marked:,} marked {name_some(words)}" * bool(marked)
        alone = role in ("replicates", "subject")
        text += ". Each of those stands on its own." if alone else ". Only the others count for it."
    return text


def samples_declared(role: str, column: str, levels: list[str], samples: int) -> str:
    return (
        f"'{column}' marks {counted(samples, role)}, as {name_some(levels)}. They take no part in "
        "any fit or measure of the samples, and no correction changes them."
    )


def odd_samples(column: str, batches: list[str], samples: list[str]) -> str:
    return (
        f"{odd_message(column, batches, samples)} They take no part in any fit or measure, and no "
        "correction changes them. Declare them with `sample_type` and `blanks` or `standards`, or "
        "remove them from the table."
    )


def columns_determined(factor: str, columns: list[str]) -> str:
    effect = "its effect" if len(columns) == 1 else "their effects"
    return (
        f"'{factor}' determines {name_some(columns, 12)}, so a correction for it removes {effect} "
        "too."
    )


def named_shares(shares: dict[str, float]) -> str:
    return ", ".join(f"'{name}' ({share:.1%})" for name, share in shares.items())


def unshared_features(
    batch: str, share: float, features: int, largest: dict[str, float], other_batches: int
) -> str:
    return (
        f"{share:.0%} of '{batch}' is in {counted(features, 'common feature')} that most other "
        f"samples' batches lack{', led by' if features > len(largest) else ':'} "
        f"{named_shares(largest)}."
    ) + f" The like holds for {counted(other_batches, 'more batch', 'more batches')}." * bool(
        other_batches
    )


def standards_if_corrected(distances: dict[str, float]) -> str:
    listed = ", ".join(f"{distance:.3f} for '{name}'" for name, distance in distances.items())
    return (
        "The standards are unchanged. Had they been corrected, their mean Bray-Curtis distance "
        f"between batches would be {listed}."
    )
