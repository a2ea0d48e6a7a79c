"""Sentences and phrases that several reports use."""

import math


def p_value(p: float) -> str:
    if math.isnan(p):
        return "no test is possible"
    return "p < 1e-15" if p < 1e-15 else f"p = {p:.2g}"


def subsample_note(measured: int, total: int) -> str:
    if measured >= total:
        return f"Measured on all {total:,} samples."
    return f"Measured on a seeded subsample of {measured:,} of the {total:,} samples."
