"""Timers for our code and for peers, which run in their own interpreter on the same arrays."""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from q2_bgcorrect.core.runtime.parallel import using_threads

# An interpreter with inmoose, combaters and pydeseq2, whose requirements clash with QIIME 2's.
PEER_PYTHON = os.environ.get("BGCORRECT_PEER_PYTHON", sys.executable)
PEER_SECONDS = float(os.environ.get("BGCORRECT_PEER_SECONDS", 120))


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float


@dataclass(frozen=True)
class Comparison:
    """One line of the results. `theirs` is None if the peer cannot run, and inf if it timed out."""

    job: str
    ours: float
    peer: str
    theirs: float | None
    target: float = 2

    def row(self) -> dict[str, object]:
        theirs, ratio = "not run", ""
        if self.theirs == math.inf:
            theirs, ratio = f"> {PEER_SECONDS:.0f}", f"> {PEER_SECONDS / self.ours:.0f}"
        elif self.theirs is not None:
            theirs, ratio = f"{self.theirs:.3g}", f"{self.theirs / self.ours:.1f}"
        return {"job": self.job, "ours_s": f"{self.ours:.3g}", "peer": self.peer} | {
            "peer_s": theirs,
            "ratio": ratio,
            "target": self.target,
        }


def clock(work: Callable[[], object], threads: int = 0) -> Timing:
    """The best of three runs, or the only one if it takes over two seconds."""
    runs: list[Timing] = []
    with using_threads(threads):
        while len(runs) < 3 and sum(run.wall for run in runs) < 2:
            wall, cpu = time.perf_counter(), time.process_time()
            work()
            runs.append(Timing(time.perf_counter() - wall, time.process_time() - cpu))
    return min(runs, key=lambda run: run.wall)


def python_peer(setup: str, call: str, here: bool = False, **arrays: np.ndarray) -> float | None:
    """Seconds that `call` takes, timed as `clock` does. Each array is a variable there.

    `here` runs it in this environment, and not in that of the peers.
    """
    loads = [f"{name} = np.fromfile('{name}').reshape({a.shape})" for name, a in arrays.items()]
    loop = [
        "runs = []",
        "while len(runs) < 3 and sum(runs) < 2:",
        f"    start = time.perf_counter(); {call}; runs.append(time.perf_counter() - start)",
        "print('\\n', min(runs))",
    ]
    script = "\n".join(["import time, numpy as np", *loads, setup, *loop])
    return _run_peer(
        [sys.executable if here else PEER_PYTHON, "-W", "ignore", "-c", script], arrays
    )


def r_peer(setup: str, call: str, **arrays: np.ndarray) -> float | None:
    """As `python_peer`. R sees a matrix transposed, so with features in rows."""
    loads = [
        f"{name} <- readBin('{name}', 'double', {array.size})"
        + (f"; dim({name}) <- c{array.shape[::-1]}" if array.ndim > 1 else "")
        for name, array in arrays.items()
    ]
    loop = [
        "runs <- c()",
        f"while (length(runs) < 3 && sum(runs) < 2) runs <- c(runs, system.time({call})[[3]])",
        "cat('\\n', min(runs))",
    ]
    return _run_peer(["Rscript", "-e", "\n".join([*loads, setup, *loop])], arrays)


def _run_peer(command: list[str], arrays: dict[str, np.ndarray]) -> float | None:
    if not shutil.which(command[0]):
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            np.asarray(array, float).tofile(Path(folder) / name)
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=PEER_SECONDS
            )
        except subprocess.TimeoutExpired:
            return math.inf
    if done.returncode:
        print(f"A peer failed: {done.stderr[-300:]}", file=sys.stderr)
        return None
    return float(done.stdout.split()[-1])
