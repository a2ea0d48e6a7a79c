"""Demultiplexed reads, as paths. The stock views copy the files, or drop the reverse reads."""

import pandas as pd
from q2_types.per_sample_sequences import (
    SingleLanePerSamplePairedEndFastqDirFmt,
    SingleLanePerSampleSingleEndFastqDirFmt,
)
from qiime2.plugin import Plugin

from ..core.methods.kmers import ReadFiles


def _single(directory: SingleLanePerSampleSingleEndFastqDirFmt) -> ReadFiles:
    manifest = pd.read_csv(directory.path / "MANIFEST", dtype=str, na_filter=False, comment="#")
    groups = manifest.groupby("sample-id", sort=False)["filename"]
    return ReadFiles(
        {sample: [directory.path / name for name in names] for sample, names in groups}
    )


def _paired(directory: SingleLanePerSamplePairedEndFastqDirFmt) -> ReadFiles:
    return _single(directory)


def register(plugin: Plugin) -> None:
    plugin.register_transformer(_single)
    plugin.register_transformer(_paired)
