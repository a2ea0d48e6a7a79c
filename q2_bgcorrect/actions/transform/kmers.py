"""Features that need no reference database."""

from q2_types.per_sample_sequences import (
    JoinedSequencesWithQuality,
    PairedEndSequencesWithQuality,
    SequencesWithQuality,
)
from q2_types.sample_data import SampleData
from qiime2.plugin import Int, Range

from ...core.methods import kmers
from ...core.runtime.parallel import using_threads
from ...core.study.table import Table
from .. import examples, signatures
from ..registration import action


@action(
    "method",
    "Count k-mers in reads",
    inputs={
        "sequences": (
            SampleData[
                SequencesWithQuality | PairedEndSequencesWithQuality | JoinedSequencesWithQuality
            ],
            "Demultiplexed reads, with adapters and primers trimmed. Both reads of a pair count.",
        )
    },
    parameters={
        "k": (
            Int % Range(1, kmers.LARGEST_K, inclusive_end=True),
            "The length of the k-mers. 5 gives 512 features, and 8 gives 32,896.",
        )
    },
    outputs={"table": (signatures.COUNTS, "How often each k-mer occurs in each sample.")},
    cite=["briscoe2022"],
    example={"sequences": examples.READS, "k": 5},
)
def count_kmers(sequences: kmers.ReadFiles, k: int = 6, threads: int = 0) -> Table:
    """Count every window of k bases, taking a k-mer and its reverse complement as one feature.
    Windows with an ambiguous base are skipped."""
    with using_threads(threads):
        return kmers.count_kmers(sequences, k)
