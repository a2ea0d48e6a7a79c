"""Large sparse tables from the command line: time, memory, and the memory that was foreseen."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import qiime2

from .inputs import SHARED, sparse_studies
from .interfaces import QIIME, run_measured

# Samples, features, batches, and detections in each sample.
SHAPES = {
    "asvs": (5_000, 150_000, 20, 600),
    "many-asvs": (25_000, 300_000, 100, 600),
    "compendium": (170_000, 5_000, 480, 100),
    "rich-compendium": (170_000, 5_000, 480, 600),
}
TWINS = "twins-otus"
# Besides `correct` with its default, which every table gets.
FURTHER_JOBS = {
    TWINS: ["check-design", "correct mmuphin", "correct clr+combat", "compare"],
    "asvs": ["correct clr+pca-correct", "correct conqur", "correct combat-seq"],
    "many-asvs": ["check-design", "correct mmuphin", "correct clr+combat"],
}


def _make(name: str) -> None:
    """Write one table and its metadata into the current folder."""
    if name == TWINS:
        table = str(SHARED / "data" / TWINS / "table.biom")
        metadata = qiime2.Metadata.load(
            str(SHARED / "data" / TWINS / "metadata.tsv")
        ).to_dataframe()
        metadata = metadata.rename(columns={"plate": "study", "obese": "disease"})
    else:
        table, metadata = sparse_studies(*SHAPES[name])
    qiime2.Artifact.import_data("FeatureTable[Frequency]", table).save("table.qza")
    qiime2.Metadata(metadata).save("metadata.tsv")


def _command(job: str, output: str) -> list[str]:
    action, *recipe = job.split()
    inputs = (
        "--i-table table.qza --m-metadata-file metadata.tsv --p-batch study --p-phenotype disease"
    )
    return [
        QIIME,
        "bgcorrect",
        action,
        *inputs.split(),
        *(["--p-recipe", *recipe] if recipe else []),
        "--output-dir",
        output,
    ]


def _refusal(job: str, folder: Path) -> tuple[str, float]:
    """The need that a refusal gives when no memory is free, and the seconds that it takes."""
    script = (
        "import runpy, sys; from q2_bgcorrect.core.runtime import resources; "
        "resources.available_memory = lambda: 0; runpy.run_module('q2cli', run_name='__main__')"
    )
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", script, *_command(job, f"{scratch}/out")[1:]]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    need = re.search(r"needs about (\S+) GB", done.stderr)
    return need[1] if need else done.stderr[-200:], time.perf_counter() - start


def measure(root: Path, wanted: Callable[[str], bool]) -> Iterator[dict[str, object]]:
    for name in filter(wanted, [*([TWINS] if SHARED.exists() else []), *SHAPES]):
        (folder := root / name).mkdir(exist_ok=True)
        if not (folder / "metadata.tsv").exists():
            run_measured([sys.executable, "-m", "benchmarks.sparse", name], folder)
        validating = run_measured([QIIME, "tools", "validate", "table.qza"], folder)[0]
        for job in ["correct", *FURTHER_JOBS.get(name, [])]:
            with tempfile.TemporaryDirectory() as scratch:
                seconds, peak, _ = run_measured(_command(job, f"{scratch}/out"), folder)
            foreseen, refusing = _refusal(job, folder)
            yield {
                "table": name,
                "job": job,
                "s": round(seconds, 1),
                "gb": round(peak, 2),
                "validate_s": round(validating, 1),
                "foreseen_gb": foreseen,
                "refusal_s": round(refusing, 1),
            }


if __name__ == "__main__":
    _make(sys.argv[1])
