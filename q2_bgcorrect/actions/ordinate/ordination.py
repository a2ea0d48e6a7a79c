"""Ordinations that are adjusted for confounders, and distances within them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from q2_types.distance_matrix import DistanceMatrix
from q2_types.ordination import PCoAResults
from qiime2 import Metadata
from qiime2.plugin import Bool, Choices, Float, Range, Str
from skbio import OrdinationResults

from ...artifacts.frames import OrdinationSummary
from ...artifacts.ordinations import leading_axes, ordination
from ...core.methods.distances import Distances, distances
from ...core.methods.ordination import kernels
from ...core.methods.ordination.a_pcoa import residual_axes
from ...core.methods.ordination.ac_pcoa import adjusted_axes, place_samples
from ...core.numerics.gower import Gower
from ...core.runtime.errors import InputError, counted
from ...core.runtime.parallel import using_threads
from ...core.runtime.resources import require_memory
from ...core.study.matching import Samples
from ...core.study.roles import Roles
from ...core.study.study import Study
from ...core.study.table import Scale, Table
from ...reports.findings import sentences
from .. import examples, signatures
from ..registration import action

DISTANCES_INPUT = (DistanceMatrix, "Any distances, such as Bray-Curtis or UniFrac.")
N_COMPONENTS = (signatures.POSITIVE_INT, "How many axes to find.")
PCOA_OUTPUT = (PCoAResults, "The adjusted coordinates, for Emperor.")


def _fitted_mask(metadata: Metadata, sample_ids: pd.Index, where: str | None) -> np.ndarray:
    chosen = sample_ids.isin(metadata.get_ids(where)) | (where is None)
    if chosen.sum() < 3:
        cause = f"`fit_where` ({where}) picks" if where else "The matrix has"
        raise InputError(
            f"{cause} {counted(chosen.sum(), 'sample')}, and a fit needs at least 3."
            + (" Values must match in letter case, as in [study]='A'." if where else "")
        )
    return chosen


@action(
    "method",
    "Principal coordinates adjusted for confounders (AC-PCoA)",
    inputs={"distance_matrix": DISTANCES_INPUT},
    parameters={
        "replicates": (
            Str,
            "A metadata column in which samples of the same material share a value. Only "
            "differences between confounder levels inside these groups are then penalised.",
        ),
        "design": (
            Str % Choices([kernels.BETWEEN_GROUPS, kernels.AS_GIVEN]),
            "between-groups penalises each axis's R-squared on the confounders. as-given takes "
            "numeric columns as the confounder matrix of the R package acPCoA.",
        ),
        "n_components": N_COMPONENTS,
        "penalty": (
            Float % Range(0, None),
            "The weight of the penalty, lambda; 0 is plain PCoA. If unset, it is the smallest "
            "that brings every axis's ratio down to 0.05 or, with replicates or the gaussian "
            "kernel, to 0.05 of the largest unpenalised ratio. The summary gives the limit, which "
            "is raised if the replicates are too noisy for it.",
        ),
        "fit_where": (
            Str,
            "A SQLite WHERE clause on the metadata that picks the samples to fit on. The others "
            "are projected, and need no confounder values.",
        ),
        "kernel": (
            Str % Choices([kernels.LINEAR, kernels.GAUSSIAN]),
            "gaussian also penalises non-linear effects of numeric confounders.",
        ),
        "bandwidth": (
            Float % Range(0, None, inclusive_start=False),
            "Of the gaussian kernel. If unset, the median distance between confounder values.",
        ),
        "exact": (Bool, "Decompose the whole matrix, which is slow past 2,000 samples."),
    },
    outputs={
        "pcoa": PCOA_OUTPUT,
        "summary": (
            OrdinationSummary,
            "The penalty, and each axis's ratio against the tuning limit.",
        ),
    },
    cite=["wang2022"],
    example=examples.ON_DISTANCES,
)
def ac_pcoa(
    distance_matrix: Distances,
    metadata: Metadata,
    confounders: list,
    replicates: str = None,
    design: str = kernels.BETWEEN_GROUPS,
    n_components: int = 3,
    penalty: float = None,
    fit_where: str = None,
    kernel: str = kernels.LINEAR,
    bandwidth: float = None,
    exact: bool = False,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> tuple[OrdinationResults, pd.DataFrame]:
    """Find the axes that keep the most of the distances while following the confounders the least.
    Biology that goes with a confounder is lost with it, so run check-design first. Blanks and
    standards take no part in the fit, and are projected."""
    roles, ids = Roles.among(locals()), distance_matrix.sample_ids
    if design == kernels.AS_GIVEN:
        roles = replace(roles, as_numbers=[*roles.as_numbers, *confounders])
    among = _fitted_mask(metadata, ids, fit_where)
    study = Study.read(metadata.to_dataframe(), Samples(ids), roles, among=among)
    fitted, known = study.rows, study.design
    with using_threads(threads):
        penalised = kernels.confounder_kernel(
            known.need("confounders"), known.replicates, design, kernel, bandwidth
        )
        gower = Gower.of(distance_matrix.values, fitted)
        axes = adjusted_axes(gower, penalised, n_components, penalty, exact=exact)
        coordinates = place_samples(distance_matrix.values, fitted, gower, axes)
    squares = np.square(coordinates[fitted]).sum(axis=0)
    pcoa = ordination("AC-PCoA", ids, coordinates, squares, squares / gower.trace)
    summary = pd.DataFrame(
        {
            "axis": pcoa.samples.columns,
            "penalty": axes.penalty,
            "ratio": axes.ratios,
            "ratio_limit": axes.limit,
            "penalised_eigenvalue": axes.eigenvalues,
            "proportion_explained": squares / gower.trace,
            "fitted_samples": len(fitted),
            "solver_error": axes.error,
            "reading": " ".join(sentences(study.findings())),
        }
    )
    return pcoa, summary.assign(bandwidth=penalised.bandwidth) if penalised.bandwidth else summary


@action(
    "method",
    "Principal coordinates of what confounders leave unexplained (aPCoA)",
    inputs={"distance_matrix": DISTANCES_INPUT},
    parameters={"n_components": N_COMPONENTS},
    outputs={"pcoa": PCOA_OUTPUT},
    cite=["shi2020"],
    example=examples.ON_DISTANCES,
)
def a_pcoa(
    distance_matrix: Distances,
    metadata: Metadata,
    confounders: list,
    n_components: int = 3,
    threads: int = 0,
    sample_type: str = None,
    blanks: list = None,
    standards: list = None,
    as_labels: list = None,
    as_numbers: list = None,
) -> OrdinationResults:
    """Regress the confounders and an intercept out of the distances, and ordinate the residuals.
    Every axis is uncorrelated with the confounders. Unlike ac-pcoa, it cannot place new
    samples, so blanks and standards are left out."""
    roles, ids = Roles.among(locals()), distance_matrix.sample_ids
    study = Study.read(metadata.to_dataframe(), Samples(ids), roles)
    with using_threads(threads):
        gower = Gower.of(distance_matrix.values, study.rows)
        coordinates = residual_axes(gower, study.design.need("confounders"), n_components)
    squares = np.square(coordinates).sum(axis=0)
    return ordination("aPCoA", study.sample_ids, coordinates, squares, squares / gower.trace)


@action(
    "method",
    "Distances between samples in an ordination",
    inputs={"pcoa": (PCoAResults, "An ordination, such as that of ac-pcoa.")},
    parameters={"n_components": (signatures.POSITIVE_INT, "How many axes to use; all if unset.")},
    outputs={"distance_matrix": (DistanceMatrix, "Euclidean distances on the axes.")},
    cite=["wang2022"],
    example={"pcoa": examples.PCOA},
)
def pcoa_distance(pcoa: OrdinationResults, n_components: int = None, threads: int = 0) -> Distances:
    """Give distances in the adjusted space, for PERMANOVA and clustering. They hold only what the
    axes hold, so fit enough axes for the test that you plan."""
    axes = Table.from_frame(leading_axes(pcoa, n_components), Scale.UNCONSTRAINED)
    size = len(axes.sample_ids)
    require_memory(9 * size**2, f"A distance matrix of {size:,} samples", "Ordinate fewer samples.")
    with using_threads(threads):
        return distances(axes, "euclidean")
