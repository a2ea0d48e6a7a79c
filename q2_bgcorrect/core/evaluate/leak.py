"""Held-out samples keep their confounders, so those must not give the phenotype away."""

import numpy as np
from scipy.special import betainc

from ..methods.training import as_targets
from ..runtime.errors import InputError, name_some
from ..runtime.findings import Finding, warning
from ..study.design import Design
from ..study.encoding import RANK_TOLERANCE, groups_and_terms, unexplained

# Shares of a class's variance within batches that the confounders explain, beyond chance.
LEAKING, HINTING = 0.25, 0.05
UNLIKELY = 0.01  # That chance would explain as much of any class.


def _share_explained(design: Design) -> float:
    """Of the class that the confounders tell best, or 0 if an F test finds none."""
    batch, targets = design.need("batch"), as_targets(design.need("phenotype"))
    within, left = (
        np.square(unexplained(targets, given)).sum(axis=0) for given in ([batch], design.technical)
    )
    groups, terms = groups_and_terms(design.technical, len(batch))
    free, spare = len(batch) - batch.nunique(), len(batch) - groups.max() - 1 - terms.shape[1]
    varies = within > RANK_TOLERANCE * targets.var(axis=0)
    if not 0 < spare < free or not varies.any():
        return 0.0
    ratio = min((left[varies] / within[varies]).min(), 1)
    clear = betainc(spare / 2, (free - spare) / 2, ratio) < UNLIKELY / varies.sum()
    return float(1 - ratio * free / spare) if clear else 0.0


def check_leak(design: Design) -> list[Finding]:
    """Refuse confounders that spell out the phenotype, and warn of those that hint at it."""
    if design.confounders is None or (phenotype := design.phenotype) is None:
        return []
    share = _share_explained(design.take(phenotype.notna().to_numpy()))
    if share > LEAKING:
        raise InputError(
            f"The confounders ({name_some(design.confounders)}) explain {share:.0%} of "
            f"'{phenotype.name}' within batches, so they would leak the held-out labels. Leave "
            "such columns out of `confounders`."
        )
    hint = warning("confounders-hint", column=phenotype.name, share=share)
    return [hint] if share > HINTING else []
