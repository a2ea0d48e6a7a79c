"""Every action, through the Artifact API and the command line, each in a process of its own.

The API's time is that of the call, on artifacts that are already loaded. The command line's also
has start-up, unzipping the inputs and zipping the outputs.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import qiime2
from qiime2.sdk import PluginManager

from .inputs import SIZES, simulation, write_reads

QIIME = str(Path(sys.executable).with_name("qiime"))
COUNTS, CLR, METADATA = {"table": "table.qza"}, {"table": "clr.qza"}, {"metadata": "metadata.tsv"}
BATCH, CONTROLS = {**METADATA, "batch": "study"}, {"controls": "controls.tsv"}
DISEASE, SUBJECT = {**BATCH, "phenotype": "disease"}, {**METADATA, "replicates": "subject"}
DISTANCES = {"distance_matrix": "distances.qza", **METADATA, "confounders": ["study"]}

# The actions inside pipelines are timed as part of them.
ACTIONS: dict[str, dict[str, Any]] = {
    "clr": COUNTS,
    "log-cpm": COUNTS,
    "vst": COUNTS,
    "to-frequency": {**CLR, "reference": "table.qza"},
    "to-relative-frequency": {**CLR, "reference": "table.qza"},
    "pca-correct": CLR,
    "combat": CLR | BATCH,
    "limma": CLR | BATCH,
    "bmc": CLR | BATCH,
    "dcc": CLR | METADATA | {"confounders": ["study", "age"]},
    "sva": CLR | METADATA | {"protect": ["disease"]},
    "plsda-batch": CLR | BATCH,
    "ruv-g": CLR | CONTROLS,
    "ruv-s": CLR | CONTROLS | SUBJECT,
    "select-controls": COUNTS | METADATA | {"phenotype": "disease"},
    "ruv-iii-nb": COUNTS | SUBJECT,
    "combat-seq": COUNTS | BATCH,
    "mmuphin": COUNTS | BATCH,
    "conqur": COUNTS | BATCH,
    "quantile-match": COUNTS | BATCH,
    "calibrate": COUNTS | BATCH,
    "percentile-normalize": COUNTS | DISEASE | {"control": "control"},
    "fit-correction": COUNTS | BATCH,
    "apply-correction": {"correction": "correction.qza"} | COUNTS | METADATA,
    "count-kmers": {"sequences": "reads.qza", "k": 8},
    "distance": COUNTS | {"metric": "braycurtis"},
    "ac-pcoa": DISTANCES,
    "a-pcoa": DISTANCES,
    "pcoa-distance": {"pcoa": "pcoa.qza"},
    "ordination-report": {"ordinations": ["pcoa.qza"], "phenotype": "disease"}
    | METADATA
    | {"confounders": ["study"]},
    "pc-covariate-heatmap": COUNTS | METADATA,
    "rle": COUNTS | SUBJECT,
    "factor-contributions": COUNTS | {"factors": "factors.qza"} | SUBJECT,
    "check-design": COUNTS | DISEASE,
    "titration-curves": COUNTS | DISEASE | {"control": "control"},
    "lodo-evaluate": COUNTS | DISEASE | {"subject": "subject"},
    "compare": COUNTS | DISEASE,
    "correct": COUNTS | DISEASE,
}
# Inputs that are another action's first output, or else its second.
MADE_BY = {
    "clr.qza": ("clr", 0),
    "distances.qza": ("distance", 0),
    "pcoa.qza": ("ac-pcoa", 0),
    "factors.qza": ("ruv-g", 1),
    "correction.qza": ("fit-correction", 0),
}


def _action(name: str) -> Any:
    return PluginManager().plugins["bgcorrect"].actions[name.replace("-", "_")]


def _files(arguments: dict[str, Any]) -> list[str]:
    values = [item for v in arguments.values() for item in (v if isinstance(v, list) else [v])]
    return [value for value in values if str(value).endswith((".qza", ".tsv"))]


def _loaded(value: Any) -> Any:
    if isinstance(value, list):
        return [_loaded(item) for item in value]
    if str(value).endswith(".qza"):
        return qiime2.Artifact.load(value)
    return qiime2.Metadata.load(value) if str(value).endswith(".tsv") else value


def _call(name: str) -> tuple[Any, float]:
    action, arguments = _action(name), {key: _loaded(v) for key, v in ACTIONS[name].items()}
    start = time.perf_counter()
    return action(**arguments), time.perf_counter() - start


def _make(filename: str, size: str) -> None:
    """Write one input into the current folder."""
    if filename in MADE_BY:
        name, position = MADE_BY[filename]
        _call(name)[0][position].save(filename)
    elif filename == "reads.qza":
        with tempfile.TemporaryDirectory() as folder:
            write_reads(Path(folder), 8, SIZES[size][0] * 10)
            kind, view = (
                "SampleData[SequencesWithQuality]",
                "CasavaOneEightSingleLanePerSampleDirFmt",
            )
            qiime2.Artifact.import_data(kind, folder, view).save(filename)
    else:
        studies = simulation(size)
        qiime2.Artifact.import_data("FeatureTable[Frequency]", studies.table).save("table.qza")
        qiime2.Metadata(studies.metadata).save("metadata.tsv")
        totals = pd.Series(studies.table.values.feature_sums(), studies.table.feature_ids)
        controls = totals[studies.phenotype_effects == 0].nlargest(200).rename_axis("feature-id")
        qiime2.Metadata(controls.to_frame("reads")).save("controls.tsv")


def run_measured(command: list[str], folder: Path) -> tuple[float, float, str]:
    """Seconds, peak gigabytes and the standard output of a command that must succeed."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, stdout=output, stderr=errors, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        for stream in (output, errors):
            stream.seek(0)
        if status:
            raise RuntimeError(errors.read()[-600:])
        return seconds, usage.ru_maxrss * 1024 / 1e9, output.read()


def _in_process(folder: Path, *arguments: str) -> tuple[float, float, str]:
    return run_measured([sys.executable, "-m", "benchmarks.interfaces", *arguments], folder)


def prepare(name: str, size: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for filename in _files(ACTIONS[name]):
        if not (folder / filename).exists():
            if filename in MADE_BY:
                prepare(MADE_BY[filename][0], size, folder)
            _in_process(folder, "make", filename, size)


def command_line(name: str, output: str) -> list[str]:
    command = [QIIME, "bgcorrect", name, "--output-dir", output]
    for key, value in ACTIONS[name].items():
        values, flag = (
            [str(v) for v in (value if isinstance(value, list) else [value])],
            key.replace("_", "-"),
        )
        forms = {".qza": f"--i-{flag}", ".tsv": f"--m-{flag}-file"}
        command += [forms.get(values[0][-4:], f"--p-{flag}"), *values]
    return command


def measure(
    root: Path, sizes: list[str], through: list[str], wanted: Callable[[str], bool]
) -> Iterator[dict[str, object]]:
    for size in sizes:
        for name in filter(wanted, ACTIONS):
            prepare(name, size, folder := root / size)
            row: dict[str, object] = {"size": size, "action": name}
            try:
                if "api" in through:
                    _, peak, printed = _in_process(folder, "call", name)
                    row |= json.loads(printed.splitlines()[-1]) | {"api_gb": round(peak, 2)}
                if "cli" in through:
                    with tempfile.TemporaryDirectory() as scratch:
                        seconds, peak, _ = run_measured(
                            command_line(name, f"{scratch}/out"), folder
                        )
                    row |= {"cli_s": round(seconds, 1), "cli_gb": round(peak, 2)}
            except RuntimeError as error:
                row["failed"] = " ".join(str(error).split())
            yield row


def _report_call(name: str) -> None:
    results, seconds = _call(name)
    megabytes: object = ""
    if hasattr(results, "visualization"):
        results.visualization.save(f"{name}.qzv")
        with tempfile.TemporaryDirectory() as folder:
            results.visualization.export_data(folder)
            megabytes = round(sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6, 1)
    print(json.dumps({"report_mb": megabytes, "api_s": round(seconds, 2)}))


if __name__ == "__main__":
    (_make if sys.argv[1] == "make" else _report_call)(*sys.argv[2:])
