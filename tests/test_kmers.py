"""count-kmers, against jellyfish and plain counting."""

import gzip
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
import qiime2
from helpers import frame, run

from q2_bgcorrect.core.methods import kmers
from q2_bgcorrect.core.runtime.errors import InputError


def fastq(seed, count=300):
    rng = np.random.default_rng(seed)
    bases = [
        rng.choice(list("ACGTN"), rng.integers(1, 90), p=[0.3, 0.2, 0.2, 0.28, 0.02])
        for _ in range(count)
    ]
    return "".join(f"@r{n}\n{''.join(b)}\n+\n{'@' * len(b)}\n" for n, b in enumerate(bases))


def imported(folder, texts):
    """`texts` maps a sample to the text of its forward file, and of its reverse one if any."""
    for sample, files in texts.items():
        for number, text in enumerate(files, 1):
            path = folder / f"{sample}_S1_L001_R{number}_001.fastq.gz"
            path.write_bytes(gzip.compress(text.encode()))
    kind = "PairedEndSequencesWithQuality" if number == 2 else "SequencesWithQuality"
    view = "CasavaOneEightSingleLanePerSampleDirFmt"
    return qiime2.Artifact.import_data(f"SampleData[{kind}]", str(folder), view)


def counted_plainly(text, k):
    complement = str.maketrans("ACGT", "TGCA")
    reads = text.upper().splitlines()[1::4]
    windows = (read[i : i + k] for read in reads for i in range(len(read) - k + 1))
    return Counter(min(w, w.translate(complement)[::-1]) for w in windows if "N" not in w)


def nonzero(row):
    return dict(row[row > 0])


@pytest.mark.parametrize("k", [5, 6, 7, 8])
def test_paired_counts_equal_jellyfish(k, tmp_path):
    if not shutil.which("jellyfish"):
        pytest.skip("jellyfish is not installed")
    texts = {"001": [fastq(0), fastq(1)], "b": [fastq(2), fastq(3)]}
    table = frame(run("count-kmers", sequences=imported(tmp_path, texts), k=k).table)
    for sample, files in texts.items():
        (tmp_path / "reads.fq").write_text("".join(files))
        count = ["jellyfish", "count", "-C", "-m", str(k), "-s", "100k", "reads.fq"]
        subprocess.run(count, cwd=tmp_path, check=True)
        dump = subprocess.check_output(["jellyfish", "dump", "-c", "mer_counts.jf"], cwd=tmp_path)
        pairs = (line.split() for line in dump.decode().splitlines())
        assert nonzero(table.loc[sample]) == {word: int(number) for word, number in pairs}


@pytest.mark.parametrize("k", [1, 2, 3, 6, 9])
@pytest.mark.parametrize(
    "saved", [str, str.lower, str.rstrip, lambda text: text.replace("\n", "\r\n"), "{}\n\n".format]
)
def test_chunk_edges_case_and_line_endings_change_nothing(k, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(kmers, "CHUNK_BYTES", 997)
    text, path = fastq(4, 40), tmp_path / "reads.gz"
    path.write_bytes(gzip.compress(saved(text).encode()))
    table = kmers.count_kmers(kmers.ReadFiles({"a": [path]}), k).to_frame()
    assert nonzero(table.loc["a"]) == counted_plainly(text, k)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(fastq(0).encode())[:-40], "sample 'a' are damaged"),
        (gzip.compress(fastq(0).encode() + b"@r\nACGTACGT"), "cut short"),
        (gzip.compress(b""), "1 empty sample: 'a'"),
        (gzip.compress(b"@r\nACGNACG\n+\nIIIIIII\n"), "1 empty sample: 'a'"),
    ],
    ids=["truncated", "last record", "empty", "short"],
)
def test_damaged_or_empty_reads_are_refused(content, message, tmp_path):
    (tmp_path / "reads.gz").write_bytes(content)
    with pytest.raises(InputError, match=message):
        kmers.count_kmers(kmers.ReadFiles({"a": [tmp_path / "reads.gz"]}), 5)
