import os
import shutil
from types import SimpleNamespace

import pytest
import qiime2
from helpers import artifact, reference_table, run, shared, shared_metadata

from q2_bgcorrect.core.runtime.parallel import using_threads
from q2_bgcorrect.core.study.simulate import simulate_studies


@pytest.fixture(autouse=True)
def one_thread():
    """Core code runs as it does inside an action; the test runner supplies the parallelism."""
    with using_threads(1):
        yield


@pytest.fixture(scope="session")
def simulation():
    return simulate_studies(72, 50, 3, zeros=0.3, replicates=3, seed=1)


@pytest.fixture(scope="session")
def stool():
    """The input of the reference outputs for tables."""
    counts = artifact(reference_table("input/table"))
    metadata = shared_metadata("reference/tables/input/metadata.tsv")
    return SimpleNamespace(
        counts=counts,
        clr=run("clr", table=counts).transformed_table,
        metadata=metadata,
        by_preservative={"metadata": metadata, "batch": "preservative"},
        controls=qiime2.Metadata.load(str(shared("reference/tables/input/controls.tsv"))),
    )


@pytest.fixture(scope="session")
def browser():
    chromium = os.environ.get("BGCORRECT_CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("Chromium not found: put it on PATH, or set BGCORRECT_CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        running = playwright.chromium.launch(executable_path=chromium, args=flags)
        yield running
        running.close()
