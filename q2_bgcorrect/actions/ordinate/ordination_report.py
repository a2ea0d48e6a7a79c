"""Ordinations side by side, with the criteria of Wang et al. 2022."""

from functools import reduce

import pandas as pd
from q2_types.ordination import PCoAResults
from qiime2 import Metadata
from qiime2.plugin import List, Str
from skbio import OrdinationResults

from ...artifacts.ordinations import leading_axes
from ...core.evaluate.ordination_criteria import ordination_criteria
from ...core.runtime.errors import InputError, counted
from ...core.runtime.parallel import using_threads
from ...core.study.columns import as_labels, diagnostic_column, usable_columns
from ...core.study.design_checks import require_classes
from ...reports.ordinations import ordinations_report
from .. import examples, signatures
from ..inputs import read_samples
from ..registration import action

MOST_AXES_JUDGED = 3
MOST_AXES_SHOWN = 5


@action(
    "visualizer",
    "Compare ordinations",
    inputs={"ordinations": (List[PCoAResults], "Ordinations of the same samples.")},
    parameters={
        "phenotype": (Str, "The metadata column with the groups that should stand apart."),
        "confounders": (List[Str], "Metadata columns that the axes should not follow."),
        "labels": (List[Str], "A name for each ordination, in the same order."),
        "n_components": (
            signatures.POSITIVE_INT,
            "How many leading axes to judge. If unset, 3, or as many as every ordination has.",
        ),
    },
    cite=["wang2022"],
    example={
        "ordinations": [examples.PCOA],
        "metadata": examples.METADATA,
        "phenotype": "disease",
        "confounders": ["study"],
    },
)
def ordination_report(
    output_dir: str,
    ordinations: OrdinationResults,
    metadata: Metadata,
    phenotype: str = None,
    confounders: list = None,
    labels: list = None,
    n_components: int = None,
    random_seed: int = 0,
    threads: int = 0,
) -> None:
    """Plot ordinations side by side, coloured by any column. Judge each by how well it separates
    the phenotype (ANOSIM, k-means and a random forest) and how closely its axes follow the
    confounders."""
    labels = labels or [f"Ordination {number + 1}" for number in range(len(ordinations))]
    if len(set(labels)) != len(labels) or len(labels) != len(ordinations):
        raise InputError(f"`labels` needs {counted(len(ordinations), 'different name')}.")
    n_components = n_components or min(MOST_AXES_JUDGED, *(p.samples.shape[1] for p in ordinations))
    shown = {
        label: leading_axes(pcoa, max(n_components, min(MOST_AXES_SHOWN, pcoa.samples.shape[1])))
        for label, pcoa in zip(labels, ordinations, strict=True)
    }
    shared = reduce(
        lambda ids, axes: ids[ids.isin(axes.index)], shown.values(), shown[labels[0]].index
    )
    if len(shared) < 3:
        raise InputError(f"The ordinations share only {counted(len(shared), 'sample')}.")

    samples = read_samples(metadata, shared)
    groups = None
    if phenotype is not None:
        groups = require_classes(diagnostic_column(samples, phenotype, as_labels))
    columns = [diagnostic_column(samples, name) for name in confounders or ()]
    unwanted = pd.DataFrame({column.name: column for column in columns}, shared)
    with using_threads(threads):
        criteria = {
            label: ordination_criteria(
                axes.loc[shared].iloc[:, :n_components], groups, unwanted, random_seed
            )
            for label, axes in shown.items()
        }
    explained = {
        label: pcoa.proportion_explained for label, pcoa in zip(labels, ordinations, strict=True)
    }
    offered, notes = usable_columns(samples, [*([] if groups is None else [groups]), *columns])
    ordinations_report(shown, explained, criteria, offered, notes, groups, unwanted).write(
        output_dir
    )
