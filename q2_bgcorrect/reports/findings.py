"""Each kind of finding, as a sentence."""

from collections.abc import Callable, Iterable
from math import isnan
from string import Formatter
from typing import Any

from ..core.evaluate.design_check import Advice
from ..core.runtime.commands import COLLAPSE
from ..core.runtime.errors import counted, name_some
from ..core.runtime.findings import Finding, Severity, note
from ..core.study.overlap import disjoint_message
from . import fit_sentences as fits
from . import study_sentences as study
from .page import Tone

ADVICE = {
    Advice.DISJOINT: "do not correct: the batches share almost no features",
    Advice.CONFOUNDED: "do not correct: batch and phenotype cannot be told apart",
    Advice.PROTECTED: "do not correct all samples together: a protected column follows the batch",
    Advice.UNSHARED: "do not correct yet: much of a batch is in features that the others lack",
    Advice.NO_EFFECT: "do not correct: there is no detectable batch effect",
    Advice.NEGLIGIBLE: "do not correct: the batch effect is detectable, but negligible",
    Advice.TOO_FEW: "put batch in the model: there are too few samples to test it",
    Advice.MODEL: "put batch in the model",
    Advice.CORRECT: "correct",
}
EXPLANATIONS = {
    Advice.DISJOINT: "No method can align features that the batches do not share.",
    Advice.CONFOUNDED: "A correction would remove the biology with the batch or, if the phenotype "
    "is protected, pass the batch off as biology. Only samples that mix the two can settle it; "
    "until then, compare only groups that share a batch.",
    Advice.PROTECTED: "No correction can remove one and keep the other. Check and correct each of "
    "that column's groups on its own, or put the batch in the model.",
    Advice.UNSHARED: "No correction can align features that only some batches have. If they are "
    "the same taxa under other names, rename them alike, or profile all samples with one database. "
    f"If they are ASVs, trim all reads alike, or {COLLAPSE}. If they are contaminants, filter them "
    "out. If they are real, the batches hold different communities, which a correction would blur.",
    Advice.NO_EFFECT: "A correction would only add noise.",
    Advice.NEGLIGIBLE: "A correction would add about as much noise as it removes. The batch can "
    "still be a term in the formula of a test.",
    Advice.TOO_FEW: "Each subject counts once. Even a large batch effect can miss significance "
    "here, and no correction could be checked.",
    Advice.MODEL: "The batches, or a confounder's levels, differ much in their phenotypes. So a "
    "correction removes some of the biology, and protecting it can invent differences. For tests, "
    "use the uncorrected table with the batch as a term in the formula. A corrected one, if its "
    "report flags nothing, serves for plots and prediction.",
    Advice.CORRECT: "Run correct, with any confounders; compare tries other recipes. For tests of "
    "single features, the batch as a term in the formula is still the safest.",
}
MEASURE_NAMES = {
    "lodo_auc": "LODO AUC",
    "lodo_pearson": "LODO correlation",
    "silhouette_replicates": "the replicates' silhouette",
    "omega_rle": "Omega_RLE",
    "pi0": "pi0",
}


def _factor_fit(factors: int, controls: int, converged: bool, sweeps: int, change: float) -> str:
    ending = "converged" if converged else "did NOT converge"
    return (
        f"The fit of {counted(factors, 'factor')} to {counted(controls, 'control')} {ending} in "
        f"{sweeps} sweeps (last change {change:.1e})."
        + ("" if converged else " Use fewer factors.")
    )


def _protection_checked(rates: dict[str, float]) -> str:
    listed = ", ".join(f"{rate:.1%} for '{column}'" for column, rate in rates.items())
    return (
        "With each protected column shuffled within batches, the share of features "
        f"that pass at p < 0.05 is {listed}."
    )


def _manufactured_signal(column: str, rate: float, unprotected: float | None) -> str:
    against = "where 5% should" if unprotected is None else f"against {unprotected:.0%} unprotected"
    return (
        f"Protecting '{column}' manufactures signal: with shuffled labels, {rate:.0%} of features "
        f"pass at p < 0.05, {against}. Test it with batch in the model instead."
    )


def _more_batch(distance: str, column: str, before: float, after: float) -> str:
    effect = f"effect of '{column}'" if column else "batch effect"
    return f"More {effect} on {distance}: R² rose from {before:.1%} to {after:.1%}."


def _harm_trial(before: dict[str, float], after: dict[str, float]) -> str:
    if isnan(distance := after["truth_distance"]):
        return sentence(note("harm-unchecked"))
    return (
        "In a simulated copy of this study, a sample's mean distance from its truth "
        f"goes from {before['truth_distance']:.3f} to {distance:.3f}."
    )


def _measure_fell(measure: str, before: float, after: float) -> str:
    return f"Worse by {MEASURE_NAMES[measure]}: {before:.2f} became {after:.2f}."


def _fold_constant(column: str, classes: bool, batches: int) -> str:
    where = " in each batch" * (batches > 1)
    return f"It has only one {'class' if classes else 'value'} of '{column}'{where}."


def _fold_without_training(classes: bool, of_held_out_subjects: int) -> str:
    text = f"Too few samples, or only one {'class' if classes else 'value'}, remain for training."
    return text + (
        f" {of_held_out_subjects:,} others are of the held-out subjects; cross-validation would "
        "hold out whole subjects instead."
    ) * bool(of_held_out_subjects)


def _not_trained_on(of_held_out_subjects: int, alone: int) -> str:
    kinds = {"of held-out subjects": of_held_out_subjects, "alone in a batch": alone}
    listed = [f"{counted(count, 'sample')} {kind}" for kind, count in kinds.items() if count]
    return f"Not trained on: {' and '.join(listed)}."


# In a template, `{n:#sample}` counts a noun, and `{items:names}` quotes the first few items.
SENTENCES: dict[str, str | Callable[..., str]] = {
    **{advice.value: f"Advice: {ADVICE[advice]}. {EXPLANATIONS[advice]}" for advice in Advice},
    # The study.
    "disjoint-batches": disjoint_message,
    "uneven-depth": "The median depth of '{deepest}' is {ratio:,.0f} times that of '{shallowest}'. "
    "Corrections that keep sample totals keep that too, so rarefy or take proportions before you "
    "compute distances.",
    "inseparable": "'{column}' cannot be told apart from {factors:names}.",
    "confounders-hint": "The confounders alone explain {share:.0%} of '{column}' within batches, "
    "so a recipe that removes them can predict it better for that reason alone.",
    "unshared-features": study.unshared_features,
    "columns-determined": study.columns_determined,
    "samples-declared": study.samples_declared,
    "odd-samples": study.odd_samples,
    "standards-if-corrected": study.standards_if_corrected,
    "column-read": study.column_read,
    "column-both-ways": "'{column}' holds whole numbers, which may be codes or amounts, so it is "
    "shown both ways. Name it in `as_labels` or `as_numbers` to choose.",
    "column-unreadable": "'{column}' is left out. {reason}",
    "column-constant": "'{column}' is left out. It does not vary among these samples, or is nearly "
    "empty.",
    "column-of-ids": "'{column}' is left out. Nearly every sample has a value of its own.",
    # Fits.
    "adjusted-axes": "The features are {axes} axes of the Bray-Curtis distances, with a penalty of "
    "{penalty:g} on batch.",
    "combat-constant-features": "ComBat left {features:#feature} unchanged, being constant in a "
    "batch.",
    "combat-seq-features": "ComBat-seq adjusted {adjusted:,} of {features:,} features. It left "
    "{absent:,} that are absent from a batch, and {unstable:,} whose fit was unstable.",
    "components-removed": "The {components} components removed held {share:.0%} of the variance, "
    "whether that was batch or biology.",
    "conqur-reference": "ConQuR matched every batch to '{reference}', and left "
    "{unchanged:#rare feature} unchanged. It fills and makes zeros.",
    "conqur-not-converged": "ConQuR's regressions did NOT converge for {features:#feature}, such "
    "as {named:names}, whose corrected counts are therefore approximate. Protect fewer columns, or "
    "filter out rare features.",
    "factor-fit": _factor_fit,
    "factor-follows-groups": "Factor W{factor} follows the replicate groups (adjusted R² "
    "{share:.2f}), so removing it may remove biology. Use fewer factors, or better controls.",
    "factors-hold-biology": "The replicate groups explain most of {factors:names}, so removing "
    "that may remove biology.",
    "features-not-converged": "The coefficients of {features:#feature} did not converge.",
    "mmuphin-features": "MMUPHin adjusted {adjusted:,} of {features:,} features; the others were "
    "too rare, and only follow their samples' rescaling.",
    "quantile-match-is-new": "quantile-match is new in q2-bgcorrect, and has not been peer "
    "reviewed. It builds on quantile normalisation, which the citation describes.",
    "refused": "{reason}",
    **fits.SENTENCES,
    # Protection.
    "protected": lambda columns: ", ".join(columns),
    "protection-checked": _protection_checked,
    "protection-unchecked": "Protection could not be checked with shuffled labels. {reason}",
    "manufactured-signal": _manufactured_signal,
    # What got worse, and what is left open.
    "harm-trial": _harm_trial,
    "harm-unchecked": "The recipe could not be tried on a simulated copy of this study.",
    "further-from-truth": "Harm on this design: in a simulated copy of the study, samples end "
    "further from their truth, at {after:.3f} against {before:.3f} uncorrected.",
    "bloom-flattened": "Blooms are flattened: of one put into a copy of the study, {kept:.0%} is "
    "left.",
    "bridges-apart": "Replicates that were left out of the fit end further apart: {before:.3f} "
    "became {after:.3f}.",
    "samples-thrown": "More than half of the reads changed feature in {samples:#sample}, far more "
    "than in others of the same batch. The worst: {worst}.",
    "detections-deleted": "It deletes {share:.0%} of the detections, so take richness and rare "
    "markers from the uncorrected table.",
    "over-corrected": "Over-corrected: the batches end more alike than chance would make them, at "
    "{share:.0%} of its R². Some real variation between samples went with the bias.",
    "more-batch": _more_batch,
    "biology-erased": "Biology erased on {distance}: phenotype R² fell from {before:.2%} to "
    "{after:.2%}.",
    "biology-weakened": "Biology weakened on {distance}: phenotype R² fell from {before:.2%} to "
    "{after:.2%}.",
    "easier-to-name": "The batch is easier to name: {before:.0%} became {after:.0%}.",
    "associations-lost": "Associations lost: {after:.0f} remain, against {before:.0f}.",
    "measure-fell": _measure_fell,
    "more-false-signal": "More false signal: {after:.0%} of null tests pass at 5%, against "
    "{before:.0%}.",
    "not-poolable": "The batches still cannot be pooled for tests: with shuffled labels, "
    "{rate:.0%} of features pass at p < 0.05.",
    "biology-unchecked": "No phenotype was checked, so biology may have gone with the batch.",
    # Held-out folds.
    "fold-constant": _fold_constant,
    "fold-too-small": "It has only {samples} samples.",
    "fold-without-training": _fold_without_training,
    "not-trained-on": _not_trained_on,
    # Titration.
    "too-few-controls": "'{batch}' has {controls:#control}, so its pairs are left out.",
    "too-few-cases": "'{batch}' has {cases:#case}, so it only lends its controls.",
    "pairs-subsampled": "A seeded choice of {used} of the {pairs:,} pairs is used.",
    "groups-subsampled": "Each test draws at most {most} cases, and as many controls.",
    "cases-and-controls": "Of {samples:,} samples, {controls:,} are controls, {cases:,} are cases, "
    "and {unknown:,} have no value of '{column}'.",
    "subjects-drawn-once": "Each group has at most one sample of each value of '{column}'.",
    "given-labels": "{recipe} was given the labels, which favours it here.",
}


class _Wording(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            return counted(value, format_spec[1:])
        return name_some(value) if format_spec == "names" else format(value, format_spec)


def sentence(finding: Finding | None) -> str:
    """Empty for no finding."""
    if finding is None:
        return ""
    form = SENTENCES[finding.kind]
    return (
        _Wording().format(form, **finding.figures)
        if isinstance(form, str)
        else form(**finding.figures)
    )


def sentences(findings: Iterable[Finding | None]) -> list[str]:
    return list(dict.fromkeys(sentence(finding) for finding in findings if finding))


def tone(finding: Finding) -> Tone:
    return "warning" if finding.severity is Severity.WARNING else "neutral"
