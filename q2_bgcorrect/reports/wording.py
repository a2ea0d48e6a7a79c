"""Sentences and phrases that several reports use."""

from ..core.study.subsample import MOST_SAMPLES


def p_value(p: float) -> str:
    return "p < 1e-15" if p < 1e-15 else f"p = {p:.2g}"


def subsample_note(measured: int, total: int) -> str:
    if measured >= total:
        return f"Measured on all {total:,} samples."
    why = "" if measured > 0.9 * MOST_SAMPLES else ", to count each subject once in its batch"
    return f"Measured on a seeded subsample of {measured:,} of the {total:,} samples{why}."
