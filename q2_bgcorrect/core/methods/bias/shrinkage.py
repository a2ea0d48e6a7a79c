"""Shrink noisy log factors by a heavy-tailed prior, which is itself fitted to them.

A feature's log factors are normal about a mean of their own, with a standard deviation that is
the feature's scale times the level's. The features' scales come from a short list, in proportions
that are estimated, so a few features can be far off while the rest are left alone.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from ...runtime.parallel import blocks, imap, pmap
from .constants import Constants
from .factors import Evidence, Term, ratio

MIXTURE_STEPS = 30
FAR_OFF = 1.5  # A level whose scale is this many times the median has less say in the centre.


class Shrinkage:
    """Updates one term. Each update also refines the prior, so the two improve together."""

    def __init__(
        self,
        term: Term,
        abundances: np.ndarray,
        sizes: np.ndarray,
        constants: Constants,
        reference: int | None = None,
    ) -> None:
        """Factors are relative to the `reference` level, or else to the average sample's."""
        self.term, self.abundances, self.sizes = term, abundances, sizes
        self.constants, self.reference = constants, reference
        self.scales, self.level_scales = np.array(constants.scales), np.ones(len(sizes))
        self.reliabilities: np.ndarray | None = None
        self.support = 0.0  # The log likelihood ratio of the fitted prior against no bias.

    @property
    def is_clear(self) -> bool:
        """Chance gives more support where there are very few samples, or many levels."""
        samples, levels = self.sizes.sum(), len(self.sizes)
        doubt = self.constants.few_samples * levels / max(samples - levels, 1) ** 2
        doubt += self.constants.many_levels * max(levels - 2, 0)
        return self.support >= self.constants.least_support + doubt

    def update(self, evidence: Evidence) -> float:
        """Gives the mean change in a sample's log factors."""
        term, precisions = self.term, evidence.precisions
        estimates = self._aligned(term.logs + ratio(evidence.score, precisions), precisions)
        parts = blocks(estimates.shape[1], 4 * len(estimates))
        fits = np.hstack(pmap(lambda p: self._fits(estimates[:, p], precisions[:, p]), parts))
        importance = self._importance(precisions)
        mixture = self._mixture(fits, importance)
        self.support = (logsumexp(fits, axis=0, b=mixture[:, None]) - fits[0]) @ importance
        chances = softmax(fits + np.log(mixture)[:, None], axis=0)

        def posterior(part: slice) -> np.ndarray:
            return self._posterior(estimates[:, part], precisions[:, part], chances[:, part])

        logs, term.variances, self.reliabilities = (np.empty(estimates.shape) for _ in range(3))
        slopes = np.zeros((2, len(logs)))
        for part, own in zip(parts, imap(posterior, parts), strict=True):
            logs[:, part], term.variances[:, part], self.reliabilities[:, part] = own[:3]
            slopes += own[3:] @ importance[part]
        if len(logs) > 2:
            self._rescale_levels(*slopes)
        logs = bounded(logs, precisions, self.constants)
        change = self.sizes @ np.abs(logs - term.logs) @ self.abundances / self.sizes.sum()
        term.logs = logs
        return float(change)

    def _aligned(self, estimates: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """Proportions fix a level's factors only up to a constant: make the typical one 1."""
        weights = self.reliabilities
        if weights is None:
            weights = precisions / (1 + 0.1 * precisions)
        gaps = estimates - _mean(estimates, weights)
        weights = weights * self.abundances**self.constants.typical_power
        return estimates - ratio((weights * gaps).sum(axis=1), weights.sum(axis=1))[:, None]

    def _importance(self, precisions: np.ndarray) -> np.ndarray:
        """Bias in an abundant feature matters more. These sum to the effective count."""
        weights = self.abundances**self.constants.importance_power * precisions.any(axis=0)
        return weights * ratio(weights.sum(), weights @ weights)

    def _given(
        self, scale: float, estimates: np.ndarray, precisions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Prior variances, and the estimates' gaps from their mean, with those gaps' precisions."""
        prior = np.square(scale * self.level_scales)[:, None]
        weights = precisions / (1 + precisions * prior)
        return prior, estimates - _mean(estimates, weights), weights

    def _fits(self, estimates: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """Scales x features: the restricted log likelihood."""
        fits = np.empty((len(self.scales), estimates.shape[1]))
        for fit, scale in zip(fits, self.scales, strict=True):
            prior, gaps, weights = self._given(scale, estimates, precisions)
            fit[:] = (np.log1p(precisions * prior) + weights * gaps**2).sum(axis=0)
            if len(estimates) > 1:
                fit += np.log(np.maximum(weights.sum(axis=0), 1e-300))
        return -fits / 2

    def _mixture(self, fits: np.ndarray, importance: np.ndarray) -> np.ndarray:
        """The share of the features that has each scale, by expectation-maximisation."""
        likelihoods, mixture = np.exp(fits - fits.max(axis=0)), np.ones(len(fits))
        for _ in range(MIXTURE_STEPS):
            counts = mixture * (likelihoods @ (importance / (mixture @ likelihoods)))
            counts += self.constants.prior_features / len(fits)
            mixture = counts / counts.sum()
        return mixture

    def _centre(self, informed: np.ndarray) -> np.ndarray:
        """Each level's share in the average whose factors are 1."""
        far = np.maximum(self.level_scales / (FAR_OFF * np.median(self.level_scales)), 1)
        weights = self.sizes / far**2
        if self.reference is not None:
            weights = 1.0 * (np.arange(len(far)) == self.reference)
        return (len(far) > 1) * ratio(weights[:, None] * informed, weights @ informed)

    def _posterior(
        self, estimates: np.ndarray, precisions: np.ndarray, chances: np.ndarray
    ) -> np.ndarray:
        """Means, variances and the gaps' precisions; then the score and the information for the
        log of each level's squared scale."""
        means, squares, reliabilities, score, information = parts = np.zeros((5, *estimates.shape))
        shares = self._centre(informed := precisions > 0)
        for chance, scale in zip(chances, self.scales, strict=True):
            prior, gaps, weights = self._given(scale, estimates, precisions)
            kept, of_mean = prior * weights, (len(gaps) > 1) * ratio(1, weights.sum(axis=0))
            mean, own = kept * gaps, prior * (1 - kept)
            mean -= (shares * mean).sum(axis=0)
            variance = own * (1 - 2 * shares) + (shares**2 * own).sum(axis=0)
            variance += np.square(kept - (shares * kept).sum(axis=0)) * of_mean
            means += chance * mean
            squares += chance * (variance + mean**2)
            reliabilities += chance * weights
            score += chance * kept * (weights * (gaps**2 + of_mean) - 1)
            information += chance * kept**2
        squares[:] = np.maximum(squares - means**2, 1e-12) * informed
        means *= informed
        return parts

    def _rescale_levels(self, score: np.ndarray, information: np.ndarray) -> None:
        """One scoring step, so that a level that is far off does not pass for all of them."""
        logs, weight = 2 * np.log(self.level_scales), self.constants.prior_features
        logs += np.clip((score - weight * logs) / (information + weight), -1, 1)
        self.level_scales = np.exp((logs - logs.mean()) / 2)


def bounded(logs: np.ndarray, precisions: np.ndarray, constants: Constants) -> np.ndarray:
    """A large factor that is wrong does great harm, so it takes a precise estimate."""
    reach = np.minimum(constants.reach * np.sqrt(precisions), constants.largest_log)
    return np.clip(logs, -reach, reach, out=logs)


def _mean(estimates: np.ndarray, weights: np.ndarray) -> np.ndarray | float:
    """Of each feature, over the levels. A lone slope is measured from 0."""
    if len(estimates) == 1:
        return 0.0
    return ratio((weights * estimates).sum(axis=0), weights.sum(axis=0))
