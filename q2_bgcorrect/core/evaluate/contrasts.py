"""What a stratum can show of a column, once other columns are allowed for."""

import numpy as np

from ..study.encoding import orthonormal_span
from ..study.exchange import MOSTLY_BETWEEN, Stratum


def mostly_between(stratum: Stratum, basis: np.ndarray) -> np.ndarray:
    """Those combinations of orthonormal columns that differ mostly between its units."""
    means = stratum.means(basis)
    shares, directions = np.linalg.eigh(means.T * stratum.sizes @ means)
    return basis @ directions[:, shares > MOSTLY_BETWEEN]


def contrasts(
    stratum: Stratum, tested: np.ndarray, given: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal columns, by unit, for what is given; and the tested columns less those.

    Both come as orthonormal columns by sample. What is given may differ only slightly between
    subjects, in more ways than there are subjects, so the slightest ways are passed over.
    """
    scale = np.sqrt(stratum.sizes.mean())
    directions, strengths = orthonormal_span(scale * stratum.centred(given))
    if scale > 1:
        directions = directions[
            :, (strengths**2 > MOSTLY_BETWEEN) | (np.arange(len(strengths)) < stratum.degrees // 2)
        ]
    own = scale * stratum.centred(tested)
    return directions, own - directions @ (directions.T @ own)
