"""The parameters that give metadata columns their roles. Each has one meaning in every action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Roles:
    """Names of columns and levels, as the user typed them."""

    batch: str | None = None
    confounders: Sequence[str] = ()
    phenotype: str | None = None
    protect: Sequence[str] = ()
    replicates: str | None = None
    subject: str | None = None
    sample_type: str | None = None
    blanks: Sequence[str] = ()
    standards: Sequence[str] = ()
    as_labels: Sequence[str] = ()
    as_numbers: Sequence[str] = ()

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Roles":
        """Those of an action's arguments that are roles."""
        names = (field.name for field in fields(cls))
        return cls(**{name: arguments[name] for name in names if arguments.get(name) is not None})


@dataclass(frozen=True)
class Demands:
    """What an action asks of the columns."""

    may_be_empty: frozenset[str] = frozenset()  # Roles. Replicates and subjects always may.
    classes: bool = False  # The phenotype is labels, however it is written.
    only_labelled: bool = False  # Samples with no phenotype take no part.
    excused: tuple[str, ...] = ()  # Standards, which have no biology to protect.


FOR_MODELS = Demands()
FOR_RECIPES = Demands(frozenset({"phenotype"}))  # The phenotype serves only their measures.
FOR_DIAGNOSTICS = Demands(frozenset({"phenotype", "protect", "confounders"}))
