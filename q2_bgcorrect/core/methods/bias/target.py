"""What the fitted samples look like once corrected, so that a new batch can be brought to it."""

from dataclasses import dataclass, fields, replace

import numpy as np

from . import kinds
from .averages import Comparison, Damping, Sums, Typical
from .factors import Evidence, Samples, Term
from .fit import settle, updater
from .population import Population, groups_of
from .shrinkage import Shrinkage

NEW, FITTED = 0, 1  # The two levels that are compared.
FEWEST_SAMPLES = 3  # Of a set that is kept.
PER_SET = 1 + len(fields(Typical))  # Its caps, and then what is typical of it.


@dataclass(frozen=True, eq=False)
class Target:
    start: float
    abundances: np.ndarray
    deciding: np.ndarray
    centres: np.ndarray  # Kinds x deciding features.
    kinds: np.ndarray  # Of each set of like samples, the largest first.
    signatures: np.ndarray
    summaries: np.ndarray  # Sets x PER_SET x modelled features.

    @classmethod
    def of(cls, population: Population, samples: Samples, abundances: np.ndarray) -> "Target":
        sets = sorted(population.sets, key=lambda own: -len(own.rows))
        sets = sets[:1] + [own for own in sets[1:] if len(own.rows) >= FEWEST_SAMPLES]
        nothing = np.empty((len(population.batches), 0))
        summaries = [
            [own.damping.caps, *vars(typical).values()]
            for own, _, typical, *_ in population.summed(samples, sets, samples.terms[0], nothing)
        ]
        return cls(
            population.start,
            abundances,
            population.deciding,
            population.centres,
            np.array([own.kind for own in sets]),
            np.array([own.signature for own in sets]),
            np.array(summaries),
        )

    def kinds_of(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        return kinds.nearest(kinds.profiles_of(samples, rows, self.deciding), self.centres)

    def estimate(self, samples: Samples, rows: np.ndarray, cautious: bool) -> np.ndarray | None:
        """A new batch's log factors, or None if its samples are like none of the fitted ones."""
        term = Term(np.full(samples.detections.shape[0], NEW), np.zeros((2, samples.width)))
        term.present = samples.detections.detected(rows)[None, samples.modelled] > 0
        samples = replace(samples, terms=[term, *samples.terms[1:]])
        matched: dict[int, np.ndarray] = {}  # Its samples, by the fitted set that they are like.

        def sort() -> None:
            matched.clear()
            profiles = kinds.profiles_of(samples, rows, self.deciding)
            kind = kinds.nearest(profiles, self.centres)
            for own in groups_of(kind):
                signature = kinds.signatures(profiles[own], np.zeros(len(own), np.intp))[0]
                alike = self.signatures @ signature >= samples.constants.least_likeness
                if (alike := alike & (self.kinds == kind[own[0]])).any():
                    matched[alike.argmax()] = rows[own]

        def evidence() -> Evidence:
            comparison = Comparison(samples, term)
            for place, own in matched.items():
                caps, *parts = self.summaries[place]
                damping, typical = Damping(self.start, caps), Typical(*parts)
                weights, nothing = np.ones(len(own)), np.empty((len(own), 0))
                sums = Sums.of(samples, own, term, damping, weights, nothing)
                comparison.add_levels(sums, typical, typical.means, stored_as=FITTED)
            return comparison.evidence()

        sort()
        sizes = np.array([len(rows), len(rows)])
        prior = Shrinkage(term, self.abundances, sizes, samples.constants, FITTED)
        settle([updater(prior, evidence, cautious)], samples.constants, sort)
        return term.logs[NEW] if matched else None
