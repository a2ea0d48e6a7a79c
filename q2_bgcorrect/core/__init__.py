"""The maths, on arrays and frames. Nothing here imports QIIME 2 or BIOM."""
