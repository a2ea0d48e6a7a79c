"""Ordinations side by side, with the criteria of Wang et al. 2022."""

from dataclasses import replace
from functools import reduce

from q2_types.ordination import PCoAResults
from qiime2 import Metadata
from qiime2.plugin import List, Str
from skbio import OrdinationResults

from ...artifacts.ordinations import leading_axes
from ...core.evaluate.ordination_criteria import ordination_criteria
from ...core.runtime.errors import InputError, counted
from ...core.runtime.parallel import using_threads
from ...core.study.design_checks import require_classes
from ...core.study.matching import Samples
from ...core.study.roles import FOR_DIAGNOSTICS, Roles
from ...core.study.scan import usable_columns
from ...core.study.study import Study
from ...reports.ordinations import ordinations_report
from .. import examples, signatures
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
    subject: str = None,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> None:
    """Plot ordinations side by side, coloured by any column. Judge each by how well it separates
    the phenotype (ANOSIM, k-means and a random forest) and how closely its axes follow the
    confounders."""
    roles = Roles.among(locals())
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

    demands = replace(FOR_DIAGNOSTICS, classes=True)
    study = Study.read(metadata.to_dataframe(), Samples(shared), roles, demands)
    if phenotype is not None:
        require_classes(study.design.need("phenotype"))
    with using_threads(threads):
        criteria = {
            label: ordination_criteria(
                axes.loc[study.sample_ids].iloc[:, :n_components], study.design, random_seed
            )
            for label, axes in shown.items()
        }
    explained = {
        label: pcoa.proportion_explained for label, pcoa in zip(labels, ordinations, strict=True)
    }
    offered, notes = usable_columns(study)
    ordinations_report(shown, explained, criteria, offered, notes, study.design).write(output_dir)
