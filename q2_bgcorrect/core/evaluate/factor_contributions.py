"""How much each unwanted factor explains of each feature (Fachrul et al. 2022, Fig 5)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..methods.corrections.ruv_iii_nb import FOLLOWS_GROUPS
from ..numerics.negative_binomial.dispersion import Profiles, maximise, profile_features
from ..numerics.negative_binomial.glm import Model
from ..runtime.errors import InputError, name_some
from ..runtime.findings import Finding, warning
from ..runtime.progress import Progress
from ..study.association import Associations, associations
from ..study.encoding import independent_columns
from ..study.scan import usable_columns
from ..study.study import Study
from ..study.subsample import MOST_SAMPLES, seeded_rows
from ..study.table import Table

DETECTIONS_PER_TERM = 3  # With fewer, a model of the factors fits anything.
UNASSIGNED, OTHERS = "Unassigned", "Others"
MOST_TAXA = 11
NOTABLE = 0.1  # R-squared, beyond chance.


@dataclass(frozen=True, eq=False)
class Contributions:
    pseudo_r_squared: pd.DataFrame  # Features x factors.
    n_samples: int


def veall_zimmermann(log_likelihood: np.ndarray, null: np.ndarray, n_samples: int) -> np.ndarray:
    ratio = np.maximum(2 * (log_likelihood - null), 0)
    return ratio / (ratio + n_samples) * (1 - n_samples / (2 * null))


def factor_contributions(table: Table, factors: pd.DataFrame, random_seed: int) -> Contributions:
    """The gain in pseudo-R² as each factor joins a negative binomial model of those before it."""
    rows = seeded_rows(table.sample_ids, MOST_SAMPLES, random_seed)
    matrix, counts = factors.to_numpy(float)[rows], table.values.take(rows)
    if len(idle := factors.columns[~independent_columns(matrix)]):
        raise InputError(f"Factor {name_some(idle)} is constant, or repeats the others.")
    common = counts.detected() >= DETECTIONS_PER_TERM * (matrix.shape[1] + 1)
    if not common.any():
        raise InputError(
            f"No feature is present in enough samples to fit {matrix.shape[1]} factors. Each "
            f"needs {DETECTIONS_PER_TERM} detections for every factor, and for the intercept."
        )
    counts, heights, progress = (
        counts.take_features(np.flatnonzero(common)),
        [],
        Progress("Fitting factors"),
    )
    earlier = None
    for count in range(matrix.shape[1] + 1):
        model = Model.of(np.ones(len(rows)), None, matrix[:, :count])
        rough = profile_features(model, counts, earlier, adjust=False)
        found = profile_features(model, counts, rough, adjust=False)
        heights.append(maximise(found.values)[1])
        earlier = Profiles(np.pad(found.coefficients, ((0, 1), (0, 0))), found.values)
        progress.update(f"{count} of {matrix.shape[1]}")
    cumulative = veall_zimmermann(np.maximum.accumulate(heights), heights[0], len(rows))
    ids = table.feature_ids[common].rename("feature-id")
    return Contributions(
        pd.DataFrame(np.diff(cumulative, axis=0).T, ids, factors.columns), len(rows)
    )


def taxa_at_level(lineages: pd.Series, level: int) -> pd.Series:
    """The name at one level of each lineage, whose ranks are split by semicolons or bars."""
    ranks = lineages.fillna("").str.split(r"\s*[;|]\s*", regex=True)
    names = ranks.map(lambda names: names[level - 1].strip() if len(names) >= level else "")
    return names.mask((names == "") | names.str.endswith("__"), UNASSIGNED)


def taxon_counts(affected: dict[str, pd.Index], taxa: pd.Series) -> pd.DataFrame:
    """Factors x taxa: how many of each factor's most affected features each taxon holds."""
    counts = pd.DataFrame({name: taxa[ids].value_counts() for name, ids in affected.items()})
    totals = counts.fillna(0).sum(axis=1).sort_index().sort_values(ascending=False, kind="stable")
    shown = counts.loc[totals.index[:MOST_TAXA]].fillna(0).T
    if len(totals) > MOST_TAXA:
        shown[OTHERS] = counts.loc[totals.index[MOST_TAXA:]].sum()
    return shown


@dataclass(frozen=True, eq=False)
class FactorSurvey:
    """What the factors follow, and which features they affect."""

    factors: pd.DataFrame
    columns: pd.DataFrame
    column_notes: list[Finding]
    associations: Associations
    followed: dict[str, str]  # The column that a factor follows most, if it does so notably.
    biological: Finding | None  # The factors that follow the replicate groups.
    contributions: Contributions
    n_affected: int
    gains: pd.Series  # Each factor's mean gain in its most affected features.
    reads: pd.DataFrame  # Samples x factors: the share of the reads in those features.
    taxa: pd.Series | None
    taxon_counts: pd.DataFrame | None

    @property
    def median_reads(self) -> pd.Series:
        return self.reads.median()


def survey_factors(
    table: Table,
    factors: pd.DataFrame,
    study: Study,
    taxa: pd.Series | None,
    n_affected: int,
    random_seed: int,
) -> FactorSurvey:
    contributions = factor_contributions(table, factors, random_seed)
    (columns, notes), groups = usable_columns(study, table.depths), study.design.replicates
    found = associations(factors, columns, study.design.groupings)
    excess, biological = found.excess_r_squared, None
    if groups is not None and len(risky := excess.index[excess[groups.name] > FOLLOWS_GROUPS]):
        biological = warning("factors-hold-biology", factors=list(risky))

    shares = contributions.pseudo_r_squared
    affected = {name: shares[name].sort_index().nlargest(n_affected).index for name in shares}
    chosen = np.column_stack([1.0 * table.feature_ids.isin(ids) for ids in affected.values()])
    reads = table.values.times(chosen) / table.values.totals[:, None]
    return FactorSurvey(
        factors,
        columns,
        notes,
        found,
        dict(excess.idxmax(axis=1)[excess.max(axis=1) > NOTABLE]),
        biological,
        contributions,
        min(n_affected, len(shares)),
        pd.Series({name: shares.loc[ids, name].mean() for name, ids in affected.items()}),
        pd.DataFrame(reads, table.sample_ids.rename("sample-id"), shares.columns),
        taxa,
        None if taxa is None else taxon_counts(affected, taxa),
    )
