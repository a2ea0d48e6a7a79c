"""The error that users read, and help in wording it."""

from collections.abc import Iterable


class InputError(ValueError):
    """The input cannot give a sound result. The message names the cause and the way out."""


def name_some(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items and count the rest: `'a', 'b' and 3 more`."""
    names = [f"'{item}'" for item in items]
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """`1 sample`, `2,000 samples`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def require_at_most(parameter: str, asked: int, most: int, because: str) -> None:
    """Refuse more components or factors than the data allow."""
    if asked > most:
        raise InputError(
            f"`{parameter}` is {asked}, but the maximum is {max(most, 0)}, because {because}."
        )
