"""Find and remove background noise in microbiome data, as a QIIME 2 plugin."""

__version__ = "2027.2.0"
