"""What is known of each sample, by the part that it plays, and the matrices that encode it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from .columns import (
    align,
    as_labels,
    as_variable,
    diagnostic_column,
    find_column,
    find_level,
    is_labels,
    require_complete,
)
from .errors import InputError, name_some
from .linear import group_residuals

RANK_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Design:
    """Columns aligned with a table's samples. Labels are categorical, with no unused level."""

    batch: pd.Series | None = None
    replicates: pd.Series | None = None
    phenotype: pd.Series | None = None
    protect: pd.DataFrame | None = None
    confounders: pd.DataFrame | None = None

    @classmethod
    def from_metadata(
        cls,
        metadata: pd.DataFrame,
        sample_ids: pd.Index,
        *,
        batch: str | None = None,
        replicates: str | None = None,
        phenotype: str | None = None,
        protect: Sequence[str] | None = None,
        confounders: Sequence[str] | None = None,
    ) -> "Design":
        """Read the named columns, which must have no empty cell."""
        metadata = align(metadata, sample_ids)

        def one(name: str | None, read: Callable[[pd.Series], pd.Series]) -> pd.Series | None:
            return None if name is None else read(require_complete(find_column(metadata, name)))

        def several(names: Sequence[str] | None) -> pd.DataFrame | None:
            columns = [as_variable(require_complete(find_column(metadata, n))) for n in names or ()]
            return pd.DataFrame({column.name: column for column in columns}) if columns else None

        return cls(
            batch=one(batch, as_labels),
            replicates=one(replicates, as_labels),
            phenotype=one(phenotype, as_phenotype),
            protect=several(protect),
            confounders=several(confounders),
        )

    @classmethod
    def for_diagnostics(
        cls,
        metadata: pd.DataFrame,
        sample_ids: pd.Index,
        *,
        batch: str,
        phenotype: str | None = None,
        replicates: str | None = None,
        protect: Sequence[str] | None = None,
        confounders: Sequence[str] | None = None,
    ) -> "Design":
        """As `from_metadata`, but the phenotype may have empty cells."""
        design = cls.from_metadata(
            metadata,
            sample_ids,
            batch=batch,
            replicates=replicates,
            protect=protect,
            confounders=confounders,
        )
        if phenotype is None:
            return design
        samples = align(metadata, sample_ids)
        return replace(design, phenotype=diagnostic_column(samples, phenotype, as_outcome))

    def take(self, rows: np.ndarray) -> "Design":
        """The samples at these positions, or under this mask."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return Design(**{k: prune(v.iloc[rows]) for k, v in parts.items() if v is not None})

    def without_phenotype(self) -> "Design":
        return replace(self, phenotype=None)

    def blind(self) -> "Design":
        """Only what is known of a held-out sample: nothing of its biology."""
        return replace(self, phenotype=None, protect=None, replicates=None)

    def need(self, role: str) -> pd.Series | pd.DataFrame:
        """The column or columns in this role, which the caller cannot do without."""
        if (column := getattr(self, role)) is None:
            raise InputError(f"This method needs `{role}`, and none was given.")
        return column


def prune(part: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    """Drop the levels that no sample has."""
    if isinstance(part, pd.DataFrame):
        return pd.DataFrame({name: prune(part[name]) for name in part.columns}, part.index)
    return part.cat.remove_unused_categories() if is_labels(part) else part


def as_phenotype(column: pd.Series) -> pd.Series:
    """Two values are two classes, however they are written."""
    return as_labels(column) if column.nunique() <= 2 else as_variable(column)


def as_outcome(column: pd.Series) -> pd.Series:
    """As `as_phenotype`, but a score such as 0, 1, 2 stays a number."""
    return as_labels(column) if column.nunique() <= 2 else as_variable(column, allow_codes=False)


def control_mask(phenotype: pd.Series, control: str | None) -> np.ndarray:
    """Which samples are at the level that the user named as `control`."""
    labels = as_labels(phenotype)
    if control is None:
        raise InputError(
            f"Name the level of '{labels.name}' that marks the controls, with `control`. "
            f"It has {name_some(labels.cat.categories, 12)}."
        )
    return (labels == find_level(labels, control)).to_numpy()


def codes(labels: pd.Series) -> np.ndarray:
    """Each sample's position among the sorted levels."""
    return labels.cat.codes.to_numpy(np.intp)


def members(labels: pd.Series) -> dict[str, np.ndarray]:
    """Each level's sample positions."""
    positions = codes(labels)
    return {level: np.flatnonzero(positions == i) for i, level in enumerate(labels.cat.categories)}


def indicators(labels: pd.Series) -> np.ndarray:
    """Samples x levels, one-hot."""
    return (codes(labels)[:, None] == np.arange(len(labels.cat.categories))).astype(float)


def encode(variables: pd.DataFrame) -> np.ndarray:
    """Model columns with no intercept: numbers as they are, and all levels but the first."""
    parts = [
        indicators(column)[:, 1:] if is_labels(column) else column.to_numpy(float)[:, None]
        for _, column in variables.items()
    ]
    return np.hstack(parts)


def independent_columns(matrix: np.ndarray, within: np.ndarray | None = None) -> np.ndarray:
    """Mask of the columns that add something to the ones before them, and to an intercept or to
    the groups whose codes are `within`."""
    centred = matrix - matrix.mean(axis=0) if within is None else group_residuals(matrix, within)
    lengths = np.linalg.norm(centred, axis=0)
    keep = lengths > RANK_TOLERANCE * np.linalg.norm(matrix, axis=0)
    basis = np.empty((min(matrix.shape), len(matrix)))
    rank = 0
    for index in np.flatnonzero(keep):
        rest = centred[:, index] / lengths[index]
        for _ in range(2):
            rest = rest - (basis[:rank] @ rest) @ basis[:rank]
        keep[index] = (length := np.linalg.norm(rest)) > RANK_TOLERANCE
        if keep[index]:
            basis[rank] = rest / length
            rank += 1
    return keep


def model_matrix(variables: pd.DataFrame | None, n_samples: int) -> np.ndarray:
    """`encode`, less any column that is constant or repeats what the others say."""
    if variables is None:
        return np.empty((n_samples, 0))
    matrix = encode(variables)
    return matrix[:, independent_columns(matrix)]


def centred_basis(variables: pd.DataFrame) -> np.ndarray:
    """Orthonormal columns that span the variables and are orthogonal to the intercept."""
    matrix = model_matrix(variables, len(variables))
    return np.linalg.qr(matrix - matrix.mean(axis=0))[0] if matrix.size else matrix


def groups_and_terms(variables: Sequence[pd.Series], size: int) -> tuple[np.ndarray, np.ndarray]:
    """The codes of the column with the most levels, and model columns for what the others add.

    Groups cost nothing to fit, so a column may have thousands of levels.
    """
    widest = max(filter(is_labels, variables), key=pd.Series.nunique, default=None)
    groups = np.zeros(size, np.intp) if widest is None else codes(widest)
    others = [column for column in variables if column is not widest]
    matrix = encode(pd.DataFrame(dict(enumerate(others)))) if others else np.empty((size, 0))
    return groups, matrix[:, independent_columns(matrix, groups)]


def explained_squares(values: np.ndarray, variables: pd.DataFrame) -> tuple[np.ndarray, int]:
    """Each column's sum of squares that the variables explain, and their degrees of freedom."""
    groups, terms = groups_and_terms([c for _, c in prune(variables).items()], len(values))
    left, within = group_residuals(values, groups), group_residuals(terms, groups)
    left -= within @ np.linalg.lstsq(within, left, rcond=None)[0]
    explained = np.square(values - values.mean(axis=0) - left).sum(axis=0)
    return explained, int(groups.max()) + terms.shape[1]


def require_separable(unwanted: pd.DataFrame, protect: pd.DataFrame | None) -> None:
    """Refuse protected columns that the unwanted ones determine, in whole or in one contrast."""
    if protect is None:
        return
    removed = model_matrix(unwanted, len(unwanted))

    def confounded(names: list[str]) -> bool:
        both = np.hstack([removed, model_matrix(protect[names], len(protect))])
        return not independent_columns(both).all()

    everything = list(protect.columns)
    if not confounded(everything):
        return
    names = next(([name] for name in everything if confounded([name])), everything)
    counts = pd.crosstab(_joined(unwanted), _joined(protect[names]))
    raise InputError(
        f"Protected {name_some(names)} cannot be told apart from {name_some(unwanted.columns)}: "
        "no correction can remove one and keep the other. Leave it out of `protect`, or keep "
        "only batches that hold several of its values.\n\n"
        f"{counts.to_string(max_rows=12, max_cols=8)}"
    )


def _joined(variables: pd.DataFrame) -> pd.Series:
    return variables.astype(str).agg(" / ".join, axis=1).rename(" / ".join(variables.columns))


def require_replicates(replicates: pd.Series) -> None:
    if replicates.value_counts().max() < 2:
        raise InputError(
            f"Every group in column '{replicates.name}' has a single sample, so there are no "
            "replicates to learn from. Name a column in which samples of the same material, "
            "such as one donor's, share a value."
        )
