"""The fitted factors and their errors, as users read them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...runtime.findings import Finding, note, warning
from ...study.columns import is_labels
from ...study.design import Design
from .factors import ratio
from .fit import Fit

FACTOR, ERROR = "factor, ", "error, "
MOST_FEATURES_DRAWN, MOST_LEVELS_DRAWN = 25, 12


@dataclass(frozen=True, eq=False)
class Estimates:
    """Levels x modelled features, in natural logs. NaN is where nothing is known."""

    levels: list[str]  # As `run: A`, or as `age: per SD` for a numeric column.
    feature_ids: pd.Index
    abundances: np.ndarray
    logs: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, fit: Fit, design: Design, feature_ids: pd.Index) -> "Estimates":
        """Each level's factors get a geometric mean of 1."""
        levels = [
            f"{column.name}: {level}"
            for column in design.technical
            for level in (column.cat.categories if is_labels(column) else ["per SD"])
        ]
        logs = np.vstack([term.logs for term in fit.terms])
        variances = np.vstack([term.variances for term in fit.terms if term.variances is not None])
        known = (variances > 0) | (logs != 0)
        logs -= ratio(logs.sum(axis=1), known.sum(axis=1))[:, None]
        errors = np.sqrt(variances, out=variances)
        logs[~known] = errors[~known] = np.nan
        return cls(levels, feature_ids[fit.samples.modelled], fit.abundances, logs, errors)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "Estimates":
        levels = [name.removeprefix(FACTOR) for name in frame if name.startswith(FACTOR)]
        factors, errors = (
            frame[[start + level for level in levels]].to_numpy(float).T
            for start in (FACTOR, ERROR)
        )
        return cls(levels, frame.index, frame["abundance"].to_numpy(), np.log(factors), errors)

    def to_frame(self) -> pd.DataFrame:
        """A row for each feature: its mean proportion, and each level's factor and error."""
        columns = {"abundance": self.abundances}
        for level, logs, errors in zip(self.levels, self.logs, self.errors, strict=True):
            columns |= {FACTOR + level: np.exp(logs), ERROR + level: errors}
        return pd.DataFrame(columns, self.feature_ids.rename("feature-id"))

    def largest(self) -> "Estimates":
        """The most abundant features, in the levels whose factors matter most."""
        features = np.lexsort([self.feature_ids, -self.abundances])[:MOST_FEATURES_DRAWN]
        sizes = np.nan_to_num(np.abs(self.logs)) @ self.abundances
        levels = np.sort(np.argsort(-sizes, kind="stable")[:MOST_LEVELS_DRAWN])
        cells = np.ix_(levels, features)
        return Estimates(
            [self.levels[level] for level in levels],
            self.feature_ids[features],
            self.abundances[features],
            self.logs[cells],
            self.errors[cells],
        )


def account(fit: Fit, design: Design, estimates: Estimates, departing: int) -> list[Finding]:
    """What the fit did. `departing` kinds of sample got factors of their own."""
    batch, population = design.need("batch"), fit.population
    columns = {c.name: term.logs.any() for c, term in zip(design.technical, fit.terms, strict=True)}
    found = []
    if removed := [name for name, biased in columns.items() if biased]:
        drawn = estimates.largest().to_frame().reset_index()
        found += [
            note("bias-removed", columns=removed, features=fit.samples.width),
            note("bias-factors", table=drawn.to_dict("list")),
        ]
    if clean := [name for name, biased in columns.items() if not biased]:
        found.append(note("no-clear-bias", columns=clean, unchanged=not removed))
    if population and len(population.centres) > 1:
        kinds = [own.kind for own in population.sets]
        sizes = np.bincount(kinds, [len(own.rows) for own in population.sets]).astype(int)
        found.append(note("kinds-found", sizes=sorted(sizes.tolist())[::-1], departing=departing))
    if population and design.biological:
        found.append(note("make-up-allowed", columns=[c.name for c in design.biological]))
    linked = [population.compared()] if population else []
    for kind, specimens in (("bridges-used", fit.bridges), ("standards-used", fit.standards)):
        if specimens:
            linked.append(fit.terms[0].codes[specimens.groups >= 0])
            found.append(note(kind, specimens=len(specimens.noise)))
    if design.replicates is not None and not fit.bridges and not fit.standards:
        found.append(note("no-bridges", column=design.replicates.name))
    if len(alone := batch.cat.categories.delete(np.unique(np.concatenate(linked)))):
        found.append(warning("batches-not-compared", batches=list(alone)))
    return [*found, note("bias-model-is-new")]
