"""Whether the transform that a user names can have made a table.

A correction leaves each feature's mean about where it was. A wrong transform, base or pseudocount
moves or stretches all of the means.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from ..runtime.errors import InputError
from ..study.table import Table
from . import registry
from .step import Transform

# Of the means' distance from the named transform's, in standard deviations of its values.
CLOSE, FAR = 0.02, 0.75
MOST_STRETCH = 0.25  # Natural logs taken for base 2, or the reverse, give 0.31 or more.
FAR_BETTER = 3
USUAL_PSEUDOCOUNTS = (1.0, 0.5, 1e-5, 1e-6)


def _usual_transforms() -> Iterator[Transform]:
    for kind in registry.transforms().values():
        settings: list[dict[str, Any]] = [{}] * bool(kind.log_base)
        if "pseudocount" in (field.name for field in fields(kind)):
            settings += [{"pseudocount": value} for value in USUAL_PSEUDOCOUNTS]
        yield from (kind(**each) for each in settings)


def _described(transform: Transform) -> str:
    added = asdict(transform).get("pseudocount")
    return transform.name + (f" with a pseudocount of {added:g}" if added is not None else "")


def _stretch(means: np.ndarray, expected: np.ndarray) -> float:
    """How far the slope of one on the other is from 1, beyond twice its standard error."""
    across, up = expected - expected.mean(), means - means.mean()
    if len(means) < 3 or not (spread := across @ across):
        return 0.0
    slope = across @ up / spread
    error = np.sqrt(np.square(up - slope * across).sum() / (len(means) - 2) / spread)
    return abs(slope - 1) - 2 * error


def require_fitting_transform(
    table: Table, transformed: Table, named: Transform, reference: Table
) -> None:
    """`transformed` is what the named transform makes of the table's part of the reference."""
    means, expected = table.values.means(), transformed.values.means()
    centre = np.full(len(means), expected.mean())
    deviation = np.sqrt(transformed.values.squares_about(centre).mean() / table.shape[0])

    def distance(others: np.ndarray) -> float:
        return float(np.sqrt(np.square(means - others).mean()))

    if (misfit := distance(expected)) <= CLOSE * deviation:
        return
    rivals, columns = {}, reference.feature_ids.get_indexer(table.feature_ids)
    for rival in _usual_transforms():
        with suppress(InputError):  # It does not take this kind of reference.
            values = rival.fit_transform(reference).select(table.sample_ids, "the reference").values
            rivals[_described(rival)] = distance(values.means()[columns])
    best = min(rivals, key=rivals.__getitem__)
    outdone = FAR_BETTER * rivals[best] < misfit
    if outdone or misfit > FAR * deviation or _stretch(means, expected) > MOST_STRETCH:
        raise InputError(
            f"The table's values do not fit {_described(named)}: its features' means are "
            f"{misfit:.2g} from those that this makes of the reference. "
            + f"They do fit {best}. "
            * outdone
            + "Name the `transform` and `pseudocount` that made the table, and give the counts "
            "that it was made from. Logarithms must be natural for clr and log."
        )
