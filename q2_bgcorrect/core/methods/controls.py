"""Negative controls: features with unwanted variation and no biology (Fachrul et al. 2022)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..numerics.matrix import Matrix
from ..numerics.negative_binomial.library_sizes import library_sizes
from ..runtime.commands import COLLAPSE
from ..runtime.errors import InputError, counted, name_some, require_at_most
from ..study.columns import as_labels, is_labels, prune
from ..study.encoding import members
from ..study.size import Size
from ..study.table import Table, locate
from .differential import likelihood_ratio_tests

LEAST_ASSOCIATED, PERMUTATION = "least-associated", "permutation"
LEAST_PREVALENCE = 0.15
CONTROL_SHARE = 0.12  # The paper took 1,000 of 8,453 features.
FEWEST_WANTED, MOST_WANTED = 50, 1000
KEPT_PER_PERMUTATION = 0.75
KEPT_DESPITE_SPIKING = 0.85


def common_features(table: Table, least_prevalence: float = LEAST_PREVALENCE) -> np.ndarray:
    """Positions of the features seen often enough to say something of the samples."""
    shares = table.prevalences
    common = np.flatnonzero((shares >= least_prevalence) & (shares > 0))
    if len(common) < 4:
        raise InputError(
            f"Only {counted(len(common), 'feature is', 'features are')} present in "
            f"{least_prevalence:.0%} of the samples, which is too few. Analyse each body site or "
            f"habitat on its own, or {COLLAPSE}."
        )
    return common


def least_associated(statistics: np.ndarray, count: int | None = None) -> np.ndarray:
    """Mask of the `count` lowest statistics; by default, about an eighth of them."""
    size = len(statistics)
    if count is None:
        count = min(max(round(CONTROL_SHARE * size), min(FEWEST_WANTED, size // 2)), MOST_WANTED)
    require_at_most("n_controls", count, size, "only that many features are common enough")
    return statistics <= np.partition(statistics, count - 1)[count - 1]


def locate_controls(table: Table, controls: Sequence[str], what: str = "control") -> np.ndarray:
    way_out = "The IDs must be features of this table, from after any filtering."
    ids = pd.Index(controls, dtype=object)
    return np.sort(locate(ids, table.feature_ids, what, "the table", way_out))


def require_enough_controls(names: pd.Index, n_factors: int) -> None:
    if len(names) <= n_factors:
        raise InputError(
            f"{counted(n_factors, 'factor')} need more controls than that, and there are only "
            f"{len(names)} that vary: {name_some(names)}. Lower `n_factors` (the maximum is "
            f"{max(len(names) - 1, 0)}), or add controls with `select-controls`."
        )


def _balanced_halves(strata: pd.Series, rng: np.random.Generator) -> pd.Series:
    """Two random groups, each with half of every level, or of every stretch of a number's range."""
    shuffled = rng.permutation(len(strata))
    keys = strata.cat.codes if is_labels(strata) else strata
    ordered = shuffled[np.argsort(keys.to_numpy()[shuffled], kind="stable")]
    pairs = np.column_stack([flips := rng.integers(2, size=len(strata) // 2 + 1), 1 - flips])
    halves = np.empty(len(strata), int)
    halves[ordered] = pairs.ravel()[: len(strata)]
    return as_labels(pd.Series(halves, strata.index, name="a random half"))


def _unaffected_by_spiking(
    counts: Matrix, sizes: np.ndarray, phenotype: pd.Series, spiked: pd.Series
) -> np.ndarray:
    groups = members(phenotype).values() if is_labels(phenotype) else [np.arange(len(spiked))]
    both = [rows for rows in groups if len(rows) > 2 and spiked.iloc[rows].nunique() == 2]
    if spiked.nunique() != 2 or not both:
        raise InputError(
            f"Column '{spiked.name}' must have two values, spiked and not, and both must occur "
            f"among three or more samples of one level of '{phenotype.name}'."
        )
    kept = np.ones(counts.shape[1], bool)
    for rows in both:
        tests = likelihood_ratio_tests(counts.take(rows), sizes[rows], prune(spiked.iloc[rows]), [])
        kept &= least_associated(tests.statistics, round(KEPT_DESPITE_SPIKING * len(kept)))
    return kept


def selection_memory(size: Size) -> float:
    """The peak bytes of `select_controls`."""
    return 4 * size.sparse + size.per_feature(100)


def select_controls(
    table: Table,
    phenotype: pd.Series,
    *,
    batch: pd.Series | None = None,
    spiked: pd.Series | None = None,
    spike_ins: Sequence[str] = (),
    n_controls: int | None = None,
    permutations: int = 0,
    least_prevalence: float = LEAST_PREVALENCE,
    random_seed: int = 0,
) -> pd.DataFrame:
    """The controls, with their source and their test against the phenotype.

    With `permutations`, they are the features that never differ much between random halves.
    """
    added = locate_controls(table, spike_ins, "spike-in")
    candidates = np.union1d(common_features(table, least_prevalence), added)
    natural, tested = ~np.isin(candidates, added), table.values.take_features(candidates)
    counts = tested.take_features(np.flatnonzero(natural))
    given = [] if batch is None else [batch]
    sizes = library_sizes(counts)
    tests = likelihood_ratio_tests(tested, sizes, phenotype, given)

    kept = np.ones(counts.shape[1], bool)
    if not permutations or n_controls:
        kept = least_associated(tests.statistics[natural], n_controls)
    rng = np.random.default_rng(random_seed)
    by_id = table.sample_ids.argsort()
    for _ in range(permutations):
        halves = _balanced_halves(phenotype.iloc[by_id], rng).loc[phenotype.index]
        statistics = likelihood_ratio_tests(counts, sizes, halves, given).statistics
        kept &= least_associated(statistics, round(KEPT_PER_PERMUTATION * len(kept)))
    if spiked is not None:
        kept &= _unaffected_by_spiking(counts, sizes, phenotype, spiked)

    chosen = ~natural
    chosen[natural] = kept
    if not chosen.any():
        raise InputError("No feature passed every test. Raise `n_controls`, or permute less often.")
    columns = {
        "source": np.where(natural, "empirical", "spike-in").astype(object),
        "likelihood_ratio": tests.statistics,
        "p_value": tests.p_values,
    }
    return pd.DataFrame(columns, table.feature_ids[candidates].rename("feature-id"))[chosen]
