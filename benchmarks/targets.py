"""Jobs with a target of their own."""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import biom
import numpy as np
import pandas as pd
import qiime2
import scipy.sparse
from qiime2.sdk import PluginManager

from q2_bgcorrect.core.methods import registry
from q2_bgcorrect.core.methods.distances import Distances
from q2_bgcorrect.core.methods.kmers import ReadFiles, count_kmers
from q2_bgcorrect.core.methods.ordination.ac_pcoa import adjusted_axes
from q2_bgcorrect.core.methods.ordination.kernels import between_groups
from q2_bgcorrect.core.methods.training import task_of
from q2_bgcorrect.core.methods.transforms.log_ratio import Clr
from q2_bgcorrect.core.numerics import learners
from q2_bgcorrect.core.numerics.distances import braycurtis
from q2_bgcorrect.core.numerics.gower import Gower
from q2_bgcorrect.core.runtime.parallel import using_threads
from q2_bgcorrect.core.runtime.resources import available_cores
from q2_bgcorrect.core.study.columns import as_labels
from q2_bgcorrect.core.study.design import Design
from q2_bgcorrect.core.study.encoding import codes
from q2_bgcorrect.core.study.simulate import simulate_studies
from q2_bgcorrect.core.study.table import Scale, Table

from .inputs import SHARED, dense_clr, design_from, public, write_reads
from .interfaces import QIIME, command_line, prepare, run_measured
from .peers import INMOOSE
from .timing import Comparison, clock, python_peer

Rows = Iterator[dict[str, object]]
STEPS = registry.corrections()


def _fact(job: str, value: float, unit: str, target: str) -> dict[str, object]:
    return {"job": job, "value": f"{value:.3g}", "unit": unit, "target": target}


def dense_table() -> Rows:
    studies = simulate_studies(5000, 5000, 10, zeros=0.3, depth=1e6, seed=11)
    logs = dense_clr(studies.table)
    design = design_from(studies.metadata, logs.sample_ids, batch="study")
    theirs = python_peer(
        INMOOSE, "pycombat_norm(x, batch)", x=logs.values.dense(), batch=codes(design.batch)
    )
    ours = clock(lambda: STEPS["combat"]().fit_transform(logs, design)).wall
    yield Comparison("combat, 5,000 x 5,000", ours, "inmoose", theirs, 5).row()

    table = qiime2.Artifact.import_data("FeatureTable[Frequency]", studies.table)

    def through_stock_transformers() -> None:
        frame = table.view(pd.DataFrame)
        values = Clr().fit_transform(Table.from_frame(frame, Scale.COUNTS)).to_frame()
        qiime2.Artifact.import_data("FeatureTable[Unconstrained]", values)

    ours = clock(lambda: PluginManager().plugins["bgcorrect"].actions["clr"](table)).wall
    theirs = clock(through_stock_transformers).wall
    yield Comparison(
        "clr through the API, 5,000 x 5,000", ours, "stock transformers", theirs, 4
    ).row()


def recorded_r_times() -> Rows:
    """Against R packages that neither Debian nor PyPI has, in CPU seconds on one core."""
    if not SHARED.exists():
        return
    recorded = pd.read_csv(SHARED / "reference/timings.tsv", sep="\t", index_col=0)["seconds"]
    values = np.random.default_rng(0).random(10**8)
    here = clock(lambda: np.exp(values), 1).cpu
    yield Comparison("calibration: exp", here, "recorded", recorded["calibration: exp"], 1).row()
    square = values[: 2000**2].reshape(2000, 2000)
    here, there = clock(lambda: square @ square, 1).cpu, recorded["calibration: matrix product"]
    yield Comparison("calibration: matrix product", here, "recorded", there, 1).row()

    def compare(
        name: str, table: Table, design: Design, row: str, target: int, **settings: object
    ) -> dict[str, object]:
        ours = clock(lambda: STEPS[name](**settings).fit_transform(table, design), 1).cpu
        theirs = recorded[recorded.index.str.startswith(row)].iloc[0]
        job = f"{name}, {table.shape[0]} x {table.shape[1]:,}"
        return Comparison(job, ours, "R package, recorded", theirs, target).row()

    stool, metadata = public("data/stool-storage")
    plain, protected = (
        design_from(metadata, stool.sample_ids, batch="preservative", protect=protect)
        for protect in (None, ["donor"])
    )
    yield compare("mmuphin", stool, plain, "MMUPHin", 5)
    yield compare("plsda-batch", dense_clr(stool), protected, "PLSDA", 2)
    yield compare(
        "conqur",
        public("reference/tables/input")[0],
        protected,
        "ConQuR",
        10,
        reference_batch="none",
    )
    folder = "reference/ruv-iii-nb/sim-large"
    table, metadata = public(folder)
    design = design_from(metadata, table.sample_ids, replicates="host")
    controls = (SHARED / folder / "controls.tsv").read_text().split()[1:]
    yield compare(
        "ruv-iii-nb", table, design, "RUV-III-NB, fit", 25, controls=controls, n_factors=7
    )
    distances, batch = _distances(1000)
    ours = clock(lambda: adjusted_axes(Gower.of(distances.values), between_groups(batch), 2), 1).cpu
    theirs = recorded["AC-PCoA, 2 axes, penalty tuned"]
    yield Comparison("ac-pcoa, 1,000 samples", ours, "R package, recorded", theirs, 100).row()


def _distances(size: int) -> tuple[Distances, pd.DataFrame]:
    studies = simulate_studies(size, 300, 6, zeros=0.7, seed=12)
    with using_threads():
        values = braycurtis(studies.table.proportions().values)
    return Distances(values, studies.table.sample_ids), as_labels(
        studies.metadata["study"]
    ).to_frame()


def large_ordinations() -> Rows:
    distances, batch = _distances(5000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        matrix = qiime2.Artifact.import_data("DistanceMatrix", distances)
        matrix.save(str(folder / "distances.qza"))
        matrix.export_data(name)
        qiime2.Metadata(batch.astype(object).rename_axis("id")).save(str(folder / "metadata.tsv"))
        ours = run_measured(command_line("ac-pcoa", "out"), folder)[0]
        script = (
            "from skbio import DistanceMatrix; from skbio.stats.ordination import pcoa; "
            "pcoa(DistanceMatrix.read('distance-matrix.tsv'))"
        )
        theirs = run_measured([sys.executable, "-c", script], folder)[0]
    yield Comparison("ac-pcoa command, 5,000 samples", ours, "scikit-bio, plain PCoA", theirs).row()

    with using_threads():
        gower, kernel = Gower.of(distances.values), between_groups(batch)
        quick, exact = (adjusted_axes(gower, kernel, 2, exact=e).coordinates for e in (False, True))
    error = np.abs(quick - exact).max() / np.abs(exact).max()
    yield _fact("ac-pcoa against the exact solution, 5,000 samples", error, "relative", "< 1e-3")

    distances, batch = _distances(16_000)
    tracemalloc.start()
    seconds = clock(
        lambda: adjusted_axes(Gower.of(distances.values), between_groups(batch), 2)
    ).wall
    peak = 1 + tracemalloc.get_traced_memory()[1] / distances.values.nbytes
    tracemalloc.stop()
    yield _fact("ac-pcoa, 16,000 samples", seconds, "s", "< 60")
    yield _fact("ac-pcoa, 16,000 samples, with its input", peak, "matrices allocated", "< 3")


def forest_search() -> Rows:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import GridSearchCV, PredefinedSplit

    studies = simulate_studies(500, 800, 6, zeros=0.85, phenotype_effect=0.5, seed=13)
    design = design_from(studies.metadata, studies.table.sample_ids, phenotype="disease")
    task, values = task_of(design, 0), studies.table.proportions().values
    ours = clock(lambda: learners.Learner().tuned(task, values, search=True)).wall
    search = GridSearchCV(
        RandomForestClassifier(criterion="entropy", random_state=0),
        {
            "n_estimators": learners.TREES,
            "min_samples_split": learners.MIN_SPLITS,
            "min_samples_leaf": learners.MIN_LEAVES,
        },
        scoring="roc_auc",
        cv=PredefinedSplit(task.is_validation - 1),
        refit=False,
        n_jobs=available_cores(),
    )
    theirs = clock(
        lambda: search.fit(values.dense()[task.training], codes(design.phenotype)[task.training])
    )
    yield Comparison(
        "the paper's forest search, 500 x 800", ours, "GridSearchCV", theirs.wall, 4
    ).row()


def kmers() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        paths = write_reads(Path(name), 4, 200_000)
        reads = ReadFiles({path.name: [path] for path in paths})
        # One jellyfish per core, each with its own gzip, is its fastest arrangement.
        each = "gzip -dc {} | jellyfish count -C -m 8 -s 100k -o {}.jf /dev/stdin"
        command = ["xargs", "-P", str(available_cores()), "-I{}", "sh", "-c", each]
        names = "\n".join(path.name for path in paths).encode()
        theirs = None
        if shutil.which("jellyfish"):
            theirs = clock(lambda: subprocess.run(command, input=names, cwd=name, check=True)).wall
        ours = clock(lambda: count_kmers(reads, 8)).wall
    yield Comparison("count-kmers, k = 8, 120 million bases", ours, "jellyfish", theirs).row()


def start_up() -> Rows:
    script = (
        "import time, qiime2, q2_types.plugin_setup; start = time.perf_counter(); "
        "import q2_bgcorrect.plugin_setup; print(time.perf_counter() - start)"
    )
    with tempfile.TemporaryDirectory() as name:
        prepare("clr", "small", folder := Path(name))
        added = min(
            float(run_measured([sys.executable, "-c", script], folder)[2]) for _ in range(5)
        )
        yield _fact("importing the plugin", added, "s", "< 0.15")
        for tool in ("peek", "validate"):
            seconds = min(
                run_measured([QIIME, "tools", tool, "table.qza"], folder)[0] for _ in range(3)
            )
            yield _fact(f"qiime tools {tool}", seconds, "s", "")
        seconds = min(run_measured(command_line("clr", f"out{n}"), folder)[0] for n in range(3))
        yield _fact("qiime bgcorrect clr, small", seconds, "s", "< peek + 1")


def refusal_under_a_cap() -> Rows:
    """A table whose CLR values take 7.2 GB, in a process that may have 4 GB."""
    matrix = scipy.sparse.eye(30_000, format="csr")
    ids = [f"x{number}" for number in range(30_000)]
    with tempfile.TemporaryDirectory() as name:
        table = qiime2.Artifact.import_data("FeatureTable[Frequency]", biom.Table(matrix, ids, ids))
        table.save(f"{name}/table.qza")
        start = time.perf_counter()
        done = subprocess.run(
            command_line("clr", "out"),
            cwd=name,
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)),
        )
    if "GB of memory" not in done.stderr:
        raise RuntimeError(f"The table was not refused: {done.stderr}")
    yield _fact("refusal under ulimit -v", time.perf_counter() - start, "s", "seconds")


JOBS = [
    dense_table,
    recorded_r_times,
    large_ordinations,
    forest_search,
    kmers,
    start_up,
    refusal_under_a_cap,
]
