"""The `summary` output of a fit: its facts, and its findings in words and as data."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ..artifacts.summaries import SUMMARY_COLUMNS
from ..core.methods.saved import Matching
from ..core.runtime.errors import counted
from ..core.runtime.findings import Finding
from .findings import sentence

# Findings whose row has a name of its own. The others are named by their severity.
ITEMS = {"protected": "protected", "protection-checked": "protection", "column-read": "column"}


def summary_frame(
    findings: Iterable[Finding], citations: Iterable[str] = (), **facts: object
) -> pd.DataFrame:
    rows: list[tuple[str, ...]] = [
        (item, f"{value:.4g}" if isinstance(value, float) else str(value), "", "", "")
        for item, value in facts.items()
    ]
    for found in findings:
        severity, figures = found.severity.value, json.dumps(rounded(found.figures))
        rows.append(
            (ITEMS.get(found.kind, severity), sentence(found), found.kind, severity, figures)
        )
    rows += [("citation", citation, "", "", "") for citation in citations]
    return pd.DataFrame(rows, columns=SUMMARY_COLUMNS)


def rounded(figure: Any) -> Any:
    """To six digits, past which a figure is only rounding error."""
    if isinstance(figure, Mapping):
        return {name: rounded(value) for name, value in figure.items()}
    if isinstance(figure, list):
        return list(map(rounded, figure))
    return float(f"{figure:.6g}") if isinstance(figure, float) else figure


def matching_facts(matching: Matching) -> dict[str, object]:
    return {
        "known_batches": ", ".join(matching.known_batches) or "(none)",
        "new_batches": ", ".join(matching.new_batches) or "(none)",
        "features_matched": matching.features_matched,
        "features_missing": f"{counted(matching.features_missing, 'feature')}, taken as zero",
        "features_extra": f"{counted(matching.features_extra, 'feature')}, left unchanged",
        "abundance_matched": matching.abundance_matched,
    }
