#!/usr/bin/env bash
# Correct four simulated studies with `qiime bgcorrect`, in the folder given.
set -euo pipefail
mkdir -p "$1"
cd "$1"

python - <<'PYTHON'
import qiime2

from q2_bgcorrect.core.study.simulate import simulate_studies

studies = simulate_studies(n_samples=240, n_features=300, n_batches=4, zeros=0.6, replicates=2)
qiime2.Artifact.import_data("FeatureTable[Frequency]", studies.table).save("table.qza")
qiime2.Metadata(studies.metadata).save("metadata.tsv")
PYTHON

(
  set -x
  qiime bgcorrect correct --i-table table.qza --m-metadata-file metadata.tsv \
    --p-batch study --p-phenotype disease --p-replicates subject \
    --o-corrected-table corrected.qza --o-visualization report.qzv
)
rm -rf report
qiime tools export --input-path report.qzv --output-path report >/dev/null

echo
echo "The corrected table is $PWD/corrected.qza"
echo "Open the report in a browser: $PWD/report/index.html"
