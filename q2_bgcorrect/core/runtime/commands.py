"""Every command that a message advises. Each suits the kind of data that the user gave."""

import re
import shlex
from collections.abc import Iterable
from enum import Enum


class Source(Enum):
    """What the user gave. QIIME 2 filters each with another command, or not at all."""

    ABUNDANCES = "counts or proportions"
    LOG_SCALE = "log-scale values"
    DISTANCES = "distances"


def _filter_samples(table: str, options: str) -> str:
    return (
        f"`qiime feature-table filter-samples --i-table {table} {options} "
        "--p-no-filter-empty-features --o-filtered-table filtered.qza`"
    )


DROP_EMPTY_SAMPLES = _filter_samples("table.qza", "--p-min-features 1")
DROP_LISTED_READS = (
    "`qiime demux filter-samples --i-demux reads.qza --m-metadata-file drop.tsv --p-exclude-ids "
    "--o-filtered-demux filtered.qza`"
)
COLLAPSE = (
    "collapse the raw counts to a taxonomic level with `qiime taxa collapse --i-table counts.qza "
    "--i-taxonomy taxonomy.qza --p-level 6 --o-collapsed-table collapsed.qza`"
)
TRANSPOSE = (
    "`qiime feature-table transpose --i-table table.qza --o-transposed-feature-table new.qza`"
)


def keep_common_features(least_samples: int) -> str:
    return f"`qiime feature-table filter-features --p-min-samples {least_samples}`"


def rows_with(column: str, values: Iterable[object], or_empty: bool = False) -> str:
    """A SQLite condition on the metadata, in which the user's text stays text."""
    name = f"[{column}]" if "]" not in column else '"' + column.replace('"', '""') + '"'
    listed = ", ".join("'" + str(value).replace("'", "''") + "'" for value in values)
    return " OR ".join([f"{name} IS NULL"] * or_empty + [f"{name} IN ({listed})"] * bool(listed))


def remove_samples(source: Source, where: str | None = None) -> str:
    """How to remove the samples that meet this condition or, with none, that the metadata lacks."""
    options = "--m-metadata-file metadata.tsv"
    if where is not None:
        quoted = shlex.quote(where) if re.search(r'["$`\\!]', where) else f'"{where}"'
        options += f" --p-where {quoted} --p-exclude-ids"
    if source is Source.DISTANCES:
        return (
            "remove them from the distances with `qiime diversity filter-distance-matrix "
            f"--i-distance-matrix distances.qza {options} --o-filtered-distance-matrix "
            "filtered.qza`"
        )
    if source is Source.LOG_SCALE:
        command = _filter_samples("counts.qza", options)
        return f"remove them before the transform, with {command}, and transform again"
    return f"remove them with {_filter_samples('table.qza', options)}"
