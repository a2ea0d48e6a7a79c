"""The sentences on what the model of bias did, and on later samples."""

from collections.abc import Callable

from ..core.runtime.errors import counted, name_some


def _no_clear_bias(columns: list[str], unchanged: bool) -> str:
    result = "the table is unchanged" if unchanged else "nothing was removed for it"
    return f"There is no clear bias by {name_some(columns)}, so {result}."


def _kinds_found(sizes: list[int], departing: int) -> str:
    listed = ", ".join(f"{size:,}" for size in sizes)
    return (
        f"The samples fall into {len(sizes)} kinds, as body sites or community types do, with "
        f"{listed} samples. Batches were compared only within a kind. Where they differ in their "
        "mix of kinds, that difference stays, and counts in the batch's R²."
    ) + f" The bias clearly differs in {departing} of them, which got factors of their own." * bool(
        departing
    )


def _on_new_batches(template: str) -> Callable[[dict[str, int]], str]:
    def worded(sizes: dict[str, int]) -> str:
        named = (f"{name} ({counted(size, 'sample')})" for name, size in sizes.items())
        return template.format(", ".join(named))

    return worded


def _batch_misfit(batch: str, samples: int, closer: str | None) -> str:
    like = f", and more like '{closer}'" if closer else ""
    return (
        f"The {samples:,} samples named '{batch}' are unlike the stored batch of that name{like}, "
        "yet got its adjustment. If they were processed apart from it, give them a new batch "
        "name. If they differ only in their biology, the adjustment still holds."
    )


SENTENCES: dict[str, str | Callable[..., str]] = {
    "bias-removed": "Each level of {columns:names} was taken to multiply each feature by a factor. "
    "Those of {features:#feature} were estimated, shrunk towards 1 where the evidence is weak, and "
    "divided out; rarer features have none. Every detection and every sample's total is kept.",
    "bias-factors": "The figures hold the factors of the most abundant features.",
    "no-clear-bias": _no_clear_bias,
    "kinds-found": _kinds_found,
    "make-up-allowed": "Each batch keeps the difference that its make-up in {columns:names} "
    "clearly explains. No sample was treated according to its own value.",
    "bridges-used": "The factors also rest on {specimens:#specimen} measured under several "
    "technical conditions.",
    "standards-used": "The factors also rest on {specimens:#standard} of known composition.",
    "no-bridges": "No value of '{column}' marks one material in several batches, so it tells "
    "nothing of the bias.",
    "batches-not-compared": "No other batch has samples like those of {batches:names}, by their "
    "features or their labels, so their bias cannot be estimated. Only specimens measured in "
    "several batches, named with `replicates`, could link them.",
    "bias-model-is-new": "The model of bias is McLaren et al.'s. The way that it is fitted here is "
    "new in q2-bgcorrect, and has not been peer reviewed.",
    "new-batches": _on_new_batches(
        "The effect of each new batch was estimated from its own samples: {}. That takes its "
        "make-up, such as its share of cases, to be like the fitted samples'. If it is not, part "
        "of that difference was removed too."
    ),
    "new-batches-not-modelled": _on_new_batches(
        "Nothing was estimated for these new batches: {}. The recipe removes only the patterns "
        "that it found in the fitted samples, so any other effect of theirs remains."
    ),
    "new-batches-unbiased": _on_new_batches(
        "These new batches show no clear bias against the fitted samples, and are unchanged: {}."
    ),
    "new-batches-unlike": _on_new_batches(
        "These new batches are like none of the fitted samples, and are left uncorrected: {}."
    ),
    "batch-misfit": _batch_misfit,
}
