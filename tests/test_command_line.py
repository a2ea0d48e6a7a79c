"""The `qiime` command, the tutorial, and whether other plugins accept what we give."""

import os
import re
import resource
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import biom
import pandas as pd
import qiime2
import scipy.sparse
from helpers import ROOT, artifact, export, plugin, qiime, read_tsv, run, shared, shared_frame

from q2_bgcorrect.core.study.simulate import simulate_studies

BIN = Path(sys.executable).parent
ENVIRONMENT = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_page(page, folder):
    for command, language in ((["bash", "-euc"], "bash"), ([sys.executable, "-c"], "python")):
        script = "\n".join(code_blocks(page, language))
        done = subprocess.run(
            [*command, script], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


def test_the_demo_and_the_tutorial_run(tmp_path):
    subprocess.run(
        [ROOT / "scripts/demo.sh", tmp_path], env=ENVIRONMENT, check=True, capture_output=True
    )
    assert (tmp_path / "report" / "index.html").exists()
    run_page("docs/tutorial.md", tmp_path)
    assert (
        str(qiime2.Artifact.load(str(tmp_path / "from-python.qza")).type)
        == "FeatureTable[Frequency]"
    )


def test_the_importing_guide_runs(tmp_path):
    (tmp_path / "counts.tsv").write_text("feature\tA\tB\nf1\t1\t2\nf2\t3\t0\n")
    (tmp_path / "merged_abundance_table.txt").write_text(
        "#mpa_vJan21\nclade_name\tA\tB\nk__Bacteria\t100\t100\n"
        "k__Bacteria|s__one\t40\t100\nk__Bacteria|s__one|t__SGB1\t40\t100\n"
        "k__Bacteria|s__two\t60\t0\n"
    )
    (tmp_path / "bracken.tsv").write_text(
        "name\ttaxonomy_id\ttaxonomy_lvl\tA_num\tA_frac\tB_num\tB_frac\n"
        "Escherichia coli\t562\tS\t10\t0.25\t5\t1.0\n"
        "Bacteroides ovatus\t28116\tS\t30\t0.75\t0\t0.0\n"
    )
    (tmp_path / "pathabundance.tsv").write_text(
        "# Pathway\tA_Abundance\tB_Abundance\nUNMAPPED\t90\t80\nUNINTEGRATED\t50\t40\n"
        "PWY-1: one\t7\t2\nPWY-1: one|g__G.s__S\t5\t2\nPWY-2: two\t3\t1\n"
    )
    run_page("docs/importing.md", tmp_path)
    firsts = {"table": [1, 3], "metaphlan": [40, 60], "bracken": [10, 30], "pathways": [7, 3]}
    for name, first in firsts.items():
        table = qiime2.Artifact.load(str(tmp_path / f"{name}.qza")).view(pd.DataFrame)
        assert list(table.index) == ["A", "B"]
        assert list(table.loc["A"]) == first


def test_the_colorectal_cancer_cohorts_from_import_to_other_plugins(tmp_path):
    metadata = shared("data/crc-wgs/metadata.tsv")
    artifact(shared_frame("data/crc-wgs/table.tsv.gz"), "RelativeFrequency").save(
        str(tmp_path / "t.qza")
    )
    for command in (
        "clr --i-table t.qza --o-transformed-table clr.qza",
        "pca-correct --i-table clr.qza --output-dir pca",
        "combat --i-table clr.qza --p-batch study --o-corrected-table c.qza --m-metadata-file",
        "to-relative-frequency --i-table c.qza --i-reference t.qza --o-restored-table r.qza",
        "to-frequency --i-table c.qza --i-reference t.qza --p-depth 100000 --output-dir f",
        "pc-covariate-heatmap --i-table clr.qza --i-corrected-table c.qza --o-visualization h.qzv "
        "--m-metadata-file",
    ):
        qiime("bgcorrect", *command.split(), *[metadata] * command.endswith("file"), cwd=tmp_path)

    folder = export(qiime2.Visualization.load(str(tmp_path / "h.qzv")), tmp_path / "h")
    assert read_tsv(folder / "correlations.tsv")["study"].max() > 0.6
    assert read_tsv(folder / "correlations-after.tsv")["study"].max() < 0.15
    with zipfile.ZipFile(tmp_path / "r.qza") as archive:
        cited = b"".join(archive.read(n) for n in archive.namelist() if n.endswith(".bib")).decode()
    assert all(f"|method:{name}|" in cited for name in ("clr", "combat", "to_relative_frequency"))

    restored, samples = (
        qiime2.Artifact.load(str(tmp_path / "r.qza")),
        qiime2.Metadata.load(str(metadata)),
    )
    assert str(plugin("diversity-lib").actions["shannon_entropy"](restored)[0].type).startswith(
        "SampleData"
    )
    assert str(plugin("diversity-lib").actions["jaccard"](restored)[0].type) == "DistanceMatrix"
    # Debian's classifier takes only counts.
    fit = plugin("sample-classifier").actions["fit_classifier"]
    restored = qiime2.Artifact.load(str(tmp_path / "f" / "restored_table.qza"))
    assert set(restored.view(biom.Table).sum("sample")) == {1e5}
    importance = fit(restored, samples.get_column("disease"), n_estimators=10).feature_importance
    assert len(importance.view(pd.DataFrame)) > 100


def test_corrected_counts_go_into_bray_curtis(simulation):
    table = artifact(simulation.table.to_frame())
    corrected = run("run-recipe", table=table, metadata=simulation.metadata, batch="study")[0]
    assert (
        str(plugin("diversity-lib").actions["bray_curtis"](corrected)[0].type) == "DistanceMatrix"
    )


def test_a_refusal_reaches_the_terminal_and_writes_nothing_under_a_memory_cap(tmp_path):
    ids = [f"x{number}" for number in range(30_000)]
    table = biom.Table(scipy.sparse.eye(30_000, format="csr"), ids, ids)
    qiime2.Artifact.import_data("FeatureTable[Frequency]", table).save(str(tmp_path / "t.qza"))
    done = subprocess.run(
        [BIN / "qiime", "bgcorrect", "clr", "--i-table", "t.qza", "--o-transformed-table", "o.qza"],
        cwd=tmp_path,
        env=ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (5 << 30, 5 << 30)),
    )
    assert done.returncode == 1
    assert re.search(r"needs about 7\.\d GB of memory", done.stderr)
    assert [path.name for path in tmp_path.iterdir()] == ["t.qza"]


def test_correct_shows_its_stages_under_verbose(simulation, tmp_path):
    artifact(simulation.table.to_frame()).save(str(tmp_path / "t.qza"))
    qiime2.Metadata(simulation.metadata).save(str(tmp_path / "m.tsv"))
    arguments = "--i-table t.qza --m-metadata-file m.tsv --p-batch study --output-dir out --verbose"
    printed = qiime("bgcorrect", "correct", *arguments.split(), cwd=tmp_path).stderr
    assert re.search(r"(?s)Correcting 72 samples.*Measuring.*Drawing the report", printed)


def test_an_interrupted_run_leaves_no_output(tmp_path):
    studies = simulate_studies(600, 2000, 4)
    artifact(studies.table.to_frame()).save(str(tmp_path / "t.qza"))
    qiime2.Metadata(studies.metadata).save(str(tmp_path / "m.tsv"))
    arguments = "--i-table t.qza --m-metadata-file m.tsv --p-batch study --p-protect age --verbose"
    outputs = "--o-corrected-table o.qza --o-summary s.qza"
    with subprocess.Popen(
        [BIN / "qiime", "bgcorrect", "conqur", *arguments.split(), *outputs.split()],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(line.startswith("ConQuR: feature") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode != 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.tsv", "t.qza"]
