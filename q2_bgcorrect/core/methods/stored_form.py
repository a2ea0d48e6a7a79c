"""How a fitted step is written down: under names of its own choosing, and with its constants."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

SPARSE_PARTS = ("values", "columns", "row_starts", "shape")
ARRAY_KINDS = {float: "f", int: "i", bool: "b"}


@dataclass(frozen=True)
class NoConstants:
    """For a step whose treatment of later samples depends on no tunable number."""


class Stored:
    """One learnt attribute: a plain value, a list of text, an array or a sparse matrix.

    Arrays name their axes, and the axes of one name must be equally long throughout a step.
    """

    def __init__(self, attribute: str, kind: type, *axes: str) -> None:
        self.attribute, self.kind, self.axes = attribute, kind, axes

    def write(self, name: str, value: Any) -> dict[str, Any]:
        if self.kind is csr_matrix:
            parts = value.data, value.indices, value.indptr, np.array(value.shape)
            return {
                f"{name}.{part}": array for part, array in zip(SPARSE_PARTS, parts, strict=True)
            }
        return {name: value if self.axes else self.kind(value)}

    def read(self, name: str, stored: dict[str, Any], lengths: dict[str, int]) -> Any:
        """Take the value out of `stored`, and check it. `lengths` learns of new axes."""
        if self.kind is csr_matrix:
            *layout, shape = (stored.pop(f"{name}.{part}") for part in SPARSE_PARTS)
            value = csr_matrix(tuple(layout), tuple(shape))
            value.check_format()
            sound = value.has_canonical_format and (value.data > 0).all()
        elif self.kind is str:
            value = stored.pop(name)
            sound = all(isinstance(text, str) for text in value)
        elif self.axes:
            value = stored.pop(name)
            sound = value.dtype.kind == ARRAY_KINDS[self.kind]
        else:
            value = self.kind(stored.pop(name))
            sound = np.isfinite(value)
        expected = [
            lengths.setdefault(*pair) for pair in zip(self.axes, np.shape(value), strict=True)
        ]
        if not sound or list(np.shape(value)) != expected:
            raise ValueError(f"'{name}' has the wrong type or shape")
        return value


BATCHES = {"batches": Stored("batches_", str, "batches")}


def write_step(step: Any, prefix: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A step's JSON record, and the arrays that it names."""
    state: dict[str, Any] = {}
    for name, stored in step.stored_form.items():
        state |= stored.write(name, getattr(step, stored.attribute))
    named = {key: f"{prefix}.{key}" for key, v in state.items() if isinstance(v, np.ndarray)}
    arrays = {name: state.pop(key) for key, name in named.items()}
    record = {"name": step.name, "settings": asdict(step), "constants": asdict(step.constants)}
    return record | {"state": state, "arrays": named}, arrays


def _complete(kind: Any, values: dict[str, Any]) -> Any:
    """A dataclass with every field given, so that none takes the default of a later release."""
    if values.keys() != {field.name for field in fields(kind)}:
        raise ValueError(f"it records {sorted(values)} for {kind.__name__}")
    return kind(**values)


def read_step(kind: Any, record: Any, arrays: dict[str, np.ndarray], feature_ids: pd.Index) -> Any:
    step = _complete(kind, record["settings"])
    step.constants = _complete(type(step.constants), record["constants"])
    step.feature_ids_ = feature_ids
    lengths = {"features": len(feature_ids)}
    state = record["state"] | {key: arrays[name] for key, name in record["arrays"].items()}
    for name, stored in step.stored_form.items():
        setattr(step, stored.attribute, stored.read(name, state, lengths))
    if state or record["name"] != step.name:
        raise ValueError(f"its record of {step.name} is not valid")
    return step
