"""Each method beside the fastest peer that Debian or PyPI has, on the same arrays in memory."""

from collections.abc import Callable, Iterator
from functools import partial

from q2_bgcorrect.core.methods import registry
from q2_bgcorrect.core.methods.differential import likelihood_ratio_tests
from q2_bgcorrect.core.methods.step import Step
from q2_bgcorrect.core.numerics.distances import METRICS
from q2_bgcorrect.core.numerics.matrix import Matrix
from q2_bgcorrect.core.numerics.negative_binomial.library_sizes import library_sizes
from q2_bgcorrect.core.study.design import Design
from q2_bgcorrect.core.study.encoding import codes
from q2_bgcorrect.core.study.table import Scale, Table

from .inputs import dense_clr, design_from, simulation
from .timing import Comparison, clock, python_peer, r_peer

INMOOSE = "from inmoose.pycombat import *; x = x.T.copy(); batch = list(batch.astype(int))"
DESEQ = (
    "suppressMessages(library(DESeq2)); storage.mode(x) <- 'integer'; "
    "d <- DESeqDataSetFromMatrix(x, data.frame(batch), ~1)"
)
EDGER = "library(edgeR); design <- model.matrix(~disease)"
# For each method: the peer's name, its runner, its set-up, its call, and our target ratio.
PEERS: dict[str, tuple[str, Callable[..., float | None], str, str, float]] = {
    "clr": (
        "scikit-bio",
        partial(python_peer, here=True),
        "from skbio.stats.composition import clr, closure",
        "p = closure(x); clr(p + 0.65 * p[p > 0].min())",
        2,
    ),
    "log-cpm": ("edgeR", r_peer, "library(edgeR)", "cpm(x, log = TRUE)", 2),
    "vst": (
        "DESeq2",
        r_peer,
        DESEQ,
        "varianceStabilizingTransformation(estimateSizeFactors(d, type = 'poscounts'))",
        5,
    ),
    "pca-correct": (
        "scikit-learn, ARPACK",
        partial(python_peer, here=True),
        "from sklearn.decomposition import PCA; pca = PCA(3, svd_solver='arpack')",
        "x - pca.fit_transform(x) @ pca.components_",
        2,
    ),
    "combat": ("inmoose", python_peer, INMOOSE, "pycombat_norm(x, batch)", 5),
    "limma": ("limma", r_peer, "library(limma)", "removeBatchEffect(x, factor(batch))", 2),
    "bmc": ("limma", r_peer, "library(limma)", "removeBatchEffect(x, factor(batch))", 2),
    "dcc": (
        "limma",
        r_peer,
        "library(limma)",
        "removeBatchEffect(x, factor(batch), covariates = age)",
        2,
    ),
    "sva": ("sva", r_peer, "library(sva)", "sva(x, model.matrix(~disease), n.sv = 3)", 2),
    "combat-seq": ("inmoose", python_peer, INMOOSE, "pycombat_seq(x.astype(int), batch)", 3),
    "select-controls": (
        "edgeR",
        r_peer,
        EDGER,
        "glmLRT(glmFit(estimateDisp(calcNormFactors(DGEList(x)), design), design))",
        2,
    ),
    "distance": (
        "scipy, Bray-Curtis",
        partial(python_peer, here=True),
        "from scipy.spatial.distance import pdist",
        "pdist(x, 'braycurtis')",
        2,
    ),
}


def measure(sizes: list[str], wanted: Callable[[str], bool]) -> Iterator[dict[str, object]]:
    steps = {**registry.transforms(), **registry.corrections()}
    for size in sizes:
        studies = simulation(size)
        counts = studies.table.observed()
        logs = dense_clr(counts)
        for name in filter(wanted, PEERS):
            design = design_from(
                studies.metadata,
                counts.sample_ids,
                batch="study",
                phenotype="disease",
                protect=["disease"] * (name == "sva"),
                confounders=["age"],
            )
            table = logs if name in steps and Scale.COUNTS not in steps[name].takes else counts
            if name == "distance":
                work = partial(METRICS["braycurtis"], table.values)
            elif name == "select-controls":
                work = partial(_test_features, table.values, design)
            else:
                work = partial(_run_step, steps[name](), table, design)
            peer, runner, setup, call, target = PEERS[name]
            columns = {"batch": codes(design.batch), "disease": codes(design.phenotype)}
            theirs = runner(
                setup,
                call,
                x=table.values.dense(),
                age=studies.metadata["age"].to_numpy(),
                **columns,
            )
            yield {"size": size} | Comparison(name, clock(work).wall, peer, theirs, target).row()


def _run_step(step: Step, table: Table, design: Design) -> None:
    """A log-scale result is made dense, as the peer's is."""
    result = step.fit_transform(table, design)
    if result.scale is Scale.UNCONSTRAINED:
        result.values.dense()


def _test_features(counts: Matrix, design: Design) -> None:
    likelihood_ratio_tests(counts, library_sizes(counts), design.phenotype, [])
