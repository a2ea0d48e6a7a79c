"""What a fit or a check has to tell the user, as data. `reports/findings.py` words each kind."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any


class Severity(Enum):
    NOTE = "note"
    WARNING = "warning"  # It speaks against using the result.


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    figures: Mapping[str, Any]  # Numbers, names, and lists of either.


def note(kind: str, **figures: Any) -> Finding:
    return Finding(kind, Severity.NOTE, figures)


def warning(kind: str, **figures: Any) -> Finding:
    return Finding(kind, Severity.WARNING, figures)
