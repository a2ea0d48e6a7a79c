"""The numbers on which the treatment of later samples depends. Saved corrections keep theirs."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    # No factor is beyond 30 or 1/30, so nothing under 0.1% of a sample can reach half of it.
    largest_log: float = 3.4
    reach: float = 0.6  # Nor is a log factor beyond this, over its standard error.
    most_rounds: int = 30
    settled: float = 0.004  # The mean change in a sample's log factors that ends the rounds.
    sorting_round: int = 3  # Samples are sorted into kinds at the start, and again in this one.
    least_likeness: float = 0.5  # Of batches that are compared; 1 for samples of one population.
    linear_from: float = 0.004  # Averages are of logs below this proportion, and linear above.
    dominant_from: float = 0.3  # A feature counts as at most this much of its sample's size.
    caution: float = 1.3  # Variances are raised by this, since features do not vary independently.
    own_spread: float = 0.6  # The weight of a batch's own variance, beside that of all batches.
    few_carriers: float = 1.5  # A shortfall is chance where about this few were to be expected.
    scales: Sequence[float] = (0.02, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)  # Of a feature's log factors.
    prior_features: float = 3.0  # The weight of an even spread over the scales.
    importance_power: float = 0.5  # A feature's say in the prior is this power of its abundance,
    typical_power: float = 0.25  # and its say in which factor counts as 1 is this one.
    least_support: float = 0.5  # The log likelihood ratio from which `auto` accepts a bias.
    few_samples: float = 12.0  # These two raise it for tiny studies, and for many batches.
    many_levels: float = 0.3
