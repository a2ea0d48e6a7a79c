"""To the log scale, and back."""

from qiime2.plugin import Bool, Choices, Float, Range, Str

from ...artifacts.biom_io import StoredTable
from ...artifacts.tables import read_table
from ...core.methods import registry
from ...core.methods.abundances import at_depth
from ...core.methods.recipe import Recipe
from ...core.methods.restore import undo_transform
from ...core.methods.step import Transform
from ...core.methods.transforms.log_ratio import Clr
from ...core.runtime.errors import InputError
from ...core.runtime.parallel import using_threads
from ...core.study.checks import require_no_empty_samples
from ...core.study.size import Size
from ...core.study.table import Scale, Table
from .. import examples, signatures
from ..inputs import apply_step, opened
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
def clr(table: StoredTable, pseudocount: float = None, threads: int = 0) -> Table:
    """Take the natural logarithm of each sample's proportions, and subtract its mean. This turns
    the multiplicative bias of a protocol into a shift that linear corrections can remove."""
    return apply_step(Clr(pseudocount), table, threads)


def _named(transform: str | None, pseudocount: float | None) -> Transform | None:
    if transform is None and pseudocount is not None:
        raise InputError("`pseudocount` applies only together with `transform` clr or log.")
    settings = {} if pseudocount is None else {"pseudocount": pseudocount}
    return Recipe.named(transform, **settings).transform if transform else None


def _way_back(
    table: StoredTable,
    reference: StoredTable,
    named: Transform | None,
    scale: Scale,
    keep_zeros: bool,
    threads: int,
) -> Table:
    def need(size: Size) -> float:
        """The reference is transformed again, and both are put in the table's order."""
        copies = 4 * reference.size.sparse * size.features / max(table.size.features, 1)
        return copies + size.dense * (0 if keep_zeros else 1.5)

    with opened(table, "The way back", need, threads, beside=[reference]) as split:
        original = require_no_empty_samples(read_table(reference))
        return undo_transform(split.table, original, named, scale, keep_zeros)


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
            "Counts with the reference's zeros and sample totals. They are whole if its are.",
        )
    },
    cite=["briscoe2022"],
    example={"table": examples.CLR, "reference": examples.COUNTS},
)
def to_frequency(
    table: StoredTable,
    reference: StoredTable,
    depth: int = None,
    transform: str = None,
    pseudocount: float = None,
    threads: int = 0,
) -> Table:
    """Multiply each reference count by the change that the correction made to it, and share out
    the sample's reads again. Absent features stay absent, present ones keep at least one read,
    and an uncorrected table gives back the reference exactly."""
    if (depth is None) != (reference.size.scale is Scale.COUNTS):
        raise InputError(
            "A reference of proportions needs `depth`, or else use `to-relative-frequency`. "
            "A reference of counts keeps its own totals, and takes no `depth`."
        )
    named = _named(transform, pseudocount)
    restored = _way_back(table, reference, named, reference.size.scale, True, threads)
    with using_threads(threads):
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
    table: StoredTable,
    reference: StoredTable,
    keep_zeros: bool = True,
    transform: str = None,
    pseudocount: float = None,
    threads: int = 0,
) -> Table:
    """Multiply each reference value by the change that the correction made to it, and scale each
    sample to sum to 1. Diversity metrics and the sample classifier accept the result."""
    named = _named(transform, pseudocount)
    return _way_back(table, reference, named, Scale.PROPORTIONS, keep_zeros, threads)
