"""To the log scale, and back."""

from qiime2.plugin import Bool, Choices, Float, Range, Str

from ...core.methods import registry
from ...core.methods.recipe import Recipe
from ...core.methods.restore import at_depth, undo_transform
from ...core.methods.step import Transform
from ...core.methods.transforms.log_ratio import Clr, Log
from ...core.runtime.errors import InputError
from ...core.runtime.parallel import using_threads
from ...core.study.table import Scale, Table
from .. import examples, signatures
from ..registration import action

PSEUDOCOUNT = Float % Range(0, None)
NAMED_TRANSFORM = {
    "transform": (
        Str % Choices([name for name, step in registry.transforms().items() if step.log_base]),
        "The transform that made the table. Needed only if the table has no record of it, "
        "as when it was imported.",
    ),
    "pseudocount": (PSEUDOCOUNT, "With transform: the pseudocount that was given to it, if any."),
}
REFERENCE_INPUT = (signatures.ABUNDANCES, "The counts or proportions that were transformed.")
CORRECTED_INPUT = (signatures.LOG_SCALE, "Log-scale values, usually corrected.")


@action(
    "method",
    "Centred log-ratio transform",
    inputs={"table": signatures.ABUNDANCES_INPUT},
    parameters={
        "pseudocount": (
            PSEUDOCOUNT,
            "Added to every entry, in the table's own units: reads for counts, and a proportion "
            "otherwise. If unset, 0.65 times the smallest non-zero proportion is added to the "
            "proportions.",
        )
    },
    outputs={"transformed_table": signatures.TRANSFORMED_OUTPUT},
    cite=Clr.citations,
    example={"table": examples.COUNTS},
)
def clr(table: Table, pseudocount: float = None, threads: int = 0) -> Table:
    """Take the natural logarithm of each sample's proportions, and subtract its mean. This turns
    the multiplicative bias of a protocol into a shift that linear corrections can remove."""
    with using_threads(threads):
        return Clr(pseudocount).fit_transform(table)


def _named(transform: str | None, pseudocount: float | None) -> Transform | None:
    step = Recipe.named(transform, pseudocount=pseudocount).transform if transform else None
    if pseudocount is not None and not isinstance(step, Log):
        raise InputError("`pseudocount` applies only together with `transform` clr or log.")
    return step


@action(
    "method",
    "Turn corrected log-scale values back into counts",
    inputs={
        "table": CORRECTED_INPUT,
        "reference": REFERENCE_INPUT,
    },
    parameters={
        "depth": (
            signatures.POSITIVE_INT,
            "Only for a reference of proportions: the reads to share out in each sample, for tools "
            "that take nothing but counts. They are not real counts, so keep them out of count "
            "models.",
        ),
        **NAMED_TRANSFORM,
    },
    outputs={
        "restored_table": (
            signatures.COUNTS,
            "Whole counts, with the reference's zeros and sample totals.",
        )
    },
    cite=["briscoe2022"],
    example={"table": examples.CLR, "reference": examples.COUNTS},
)
def to_frequency(
    table: Table,
    reference: Table,
    depth: int = None,
    transform: str = None,
    pseudocount: float = None,
    threads: int = 0,
) -> Table:
    """Multiply each reference count by the change that the correction made to it, and share out
    the sample's reads again. Absent features stay absent, present ones keep at least one read,
    and an uncorrected table gives back the reference exactly."""
    if (depth is None) != (reference.scale is Scale.COUNTS):
        raise InputError(
            "A reference of proportions needs `depth`, or else use `to-relative-frequency`. "
            "A reference of counts keeps its own totals, and takes no `depth`."
        )
    with using_threads(threads):
        restored = undo_transform(table, reference, _named(transform, pseudocount), reference.scale)
        return restored if depth is None else at_depth(restored, depth)


@action(
    "method",
    "Turn corrected log-scale values back into proportions",
    inputs={
        "table": CORRECTED_INPUT,
        "reference": REFERENCE_INPUT,
    },
    parameters={
        "keep_zeros": (
            Bool,
            "Keep absent features absent. Otherwise take the plain inverse, which turns each zero "
            "into a small value that can give away the sample's batch.",
        ),
        **NAMED_TRANSFORM,
    },
    outputs={"restored_table": (signatures.PROPORTIONS, "Proportions that sum to 1.")},
    cite=["briscoe2022"],
    example={"table": examples.CLR, "reference": examples.COUNTS},
)
def to_relative_frequency(
    table: Table,
    reference: Table,
    keep_zeros: bool = True,
    transform: str = None,
    pseudocount: float = None,
    threads: int = 0,
) -> Table:
    """Multiply each reference value by the change that the correction made to it, and scale each
    sample to sum to 1. Diversity metrics and the sample classifier accept the result."""
    with using_threads(threads):
        named = _named(transform, pseudocount)
        return undo_transform(table, reference, named, Scale.PROPORTIONS, keep_zeros)
