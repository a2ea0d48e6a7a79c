"""Types and parameters that many actions share. Each is a pair: (QIIME 2 type, help)."""

from collections.abc import Callable
from typing import Any

from q2_types.feature_data import FeatureData
from q2_types.feature_table import FeatureTable, Frequency, RelativeFrequency
from q2_types.sample_data import SampleData
from qiime2.plugin import Choices, Float, Int, List, Metadata, Range, Str, TypeMatch

from ..artifacts.frames import CorrectionStatistics, FitSummary, UnwantedFactors
from ..artifacts.tables import Unconstrained
from ..core.methods.recipe import Recipe, recipe_names

Field = tuple[Any, str]

COUNTS = FeatureTable[Frequency]
PROPORTIONS = FeatureTable[RelativeFrequency]
ABUNDANCES = FeatureTable[Frequency | RelativeFrequency]
LOG_SCALE = FeatureTable[Unconstrained]
ANY_TABLE = FeatureTable[Frequency | RelativeFrequency | Unconstrained]
STATISTICS = FeatureData[CorrectionStatistics]
SUMMARY = FitSummary
POSITIVE_INT = Int % Range(1, None)
SHARE = Float % Range(0, 1, inclusive_end=True)

COUNTS_INPUT: Field = (COUNTS, "Raw read counts.")
ABUNDANCES_INPUT: Field = (ABUNDANCES, "Counts, proportions or percentages.")
ANY_TABLE_INPUT: Field = (ANY_TABLE, "Counts, proportions or log-scale values.")
SECOND_TABLE_INPUT: Field = (
    ANY_TABLE,
    "The same samples after a transform or correction, to show beside the first table.",
)
LOG_SCALE_INPUT: Field = (
    LOG_SCALE,
    "Log-scale values. For counts or proportions, run clr first, or use correct.",
)
TRANSFORMED_OUTPUT: Field = (LOG_SCALE, "Log-scale values, with a record of the transform.")
LOG_SCALE_OUTPUT: Field = (
    LOG_SCALE,
    "The corrected log-scale values. to-frequency and to-relative-frequency turn them into a "
    "table that diversity and classification accept.",
)
COUNTS_OUTPUT: Field = (COUNTS, "The corrected counts.")
FACTORS_OUTPUT: Field = (
    SampleData[UnwantedFactors],
    "Each sample's unwanted factors. They can be given as metadata, to use in a model's formula.",
)


def matched_tables() -> tuple[Field, Field]:
    """The input and output of an action that gives counts for counts, and likewise proportions."""
    table = FeatureTable[TypeMatch([Frequency, RelativeFrequency])]
    return (table, ABUNDANCES_INPUT[1]), (table, "The corrected table, of the input's type.")


def recipe_choices(condition: Callable[[Recipe], bool] | None = None) -> Any:
    return Str % Choices(recipe_names(condition))


RECIPE_HELP = (
    "A recipe is auto, or a correction's action name, after its transform if it needs one."
)
BRIDGES: Field = (
    Str,
    "The metadata column in which samples of the same material share a value. Those measured in "
    "several batches show the bias directly. An empty cell is a sample on its own.",
)
REPEATED_SAMPLES: Field = (Str, f"{BRIDGES[1]} auto uses it, and RUV recipes need it.")
RECIPE_CONFOUNDERS: Field = (
    List[Str],
    "Further technical columns to remove, crossed with the batch, nested in it or numeric. auto, "
    "calibrate and the dcc recipes take them.",
)
MAKE_UP_PROTECT: Field = (
    List[Str],
    "Metadata columns in which the batches' make-up differs, such as body site. Each batch keeps "
    "the difference that its make-up explains. No sample is treated according to its own value.",
)
MEASURED_COLUMNS: dict[str, Field] = {
    "replicates": REPEATED_SAMPLES,
    "confounders": (
        List[Str],
        "Further technical columns, crossed with the batch, nested in it or numeric. Each is "
        "measured given the others.",
    ),
    "protect": (
        List[Str],
        "Other biology, such as body site, that is not to count as batch effect.",
    ),
}
OPTIONAL_METADATA: Field = (
    Metadata,
    "Sample metadata, needed only to declare blanks or standards.",
)

# An action gets these by having an argument of the same name, unless it describes its own.
SHARED_PARAMETERS: dict[str, Field] = {
    "metadata": (Metadata, "Sample metadata. It must list every sample, in any order."),
    "batch": (Str, "The metadata column that names each sample's batch, such as study or run."),
    "phenotype": (Str, "The metadata column with the biology of interest."),
    "control": (Str, "The level of the phenotype that marks the controls."),
    "replicates": (
        Str,
        "The metadata column in which samples of the same material share a value, such as donor. "
        "Each group should span the technical conditions. An empty cell is a sample on its own.",
    ),
    "protect": (
        List[Str],
        "Metadata columns, categorical or numeric, whose effects must be kept. Where batches "
        "differ much in such a column, protecting it can create false differences.",
    ),
    "confounders": (
        List[Str],
        "Metadata columns, categorical or numeric, whose effects are to be removed.",
    ),
    "subject": (
        Str,
        "The metadata column that names the person, animal or plot behind each sample. Give it "
        "whenever there are repeats, so that tests and splits keep them together. An empty cell is "
        "a sample on its own. If unset, replicates serves.",
    ),
    "sample_type": (Str, "The metadata column that tells blanks and standards from the samples."),
    "blanks": (
        List[Str],
        "The levels of the sample type that mark negative controls. They take no part in any fit "
        "or measure, and pass through unchanged.",
    ),
    "standards": (
        List[Str],
        "The levels of the sample type that mark mock communities. They take no part in any fit "
        "or measure, and pass through unchanged.",
    ),
    "as_labels": (List[Str], "Columns whose numbers are codes for groups, such as plates 1, 2, 4."),
    "as_numbers": (List[Str], "Columns whose whole numbers are amounts, such as ages in years."),
    "random_seed": (Int % Range(0, 2**31), "Seed for every random draw."),
    "threads": (
        Int % Range(0, None),
        "Threads to use; 0 means all available cores. It never changes the result.",
    ),
}
