"""Small tabular outputs. Actions return a DataFrame; users view a DataFrame or Metadata."""

import csv
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import qiime2
from q2_types.feature_data import FeatureData
from q2_types.sample_data import SampleData
from qiime2.metadata import MetadataFileError
from qiime2.plugin import Plugin, SemanticType, ValidationError, model

MOST_ROWS_CHECKED = 10  # By a quick validation.

# A row per sample or feature, stored as QIIME 2 metadata. The index needs an ID header as its name.
UnwantedFactors = SemanticType("UnwantedFactors", variant_of=SampleData.field["type"])
ControlFeatures = SemanticType("ControlFeatures", variant_of=FeatureData.field["type"])
CorrectionStatistics = SemanticType("CorrectionStatistics", variant_of=FeatureData.field["type"])
Bias = SemanticType("Bias", variant_of=FeatureData.field["type"])

# Rows with no ID. Each type has one set of columns.
FitSummary = SemanticType("FitSummary")
OrdinationSummary = SemanticType("OrdinationSummary")
FoldSettings = SemanticType("FoldSettings")
HeldOutScores = SemanticType("HeldOutScores")
RecipeScores = SemanticType("RecipeScores")
HeldOutPredictions = SemanticType("HeldOutPredictions")


def factor_frame(factors: np.ndarray, sample_ids: pd.Index, stem: str = "W") -> pd.DataFrame:
    """Columns are named so that they can stand in a model's formula."""
    names = [f"{stem}{number + 1}" for number in range(factors.shape[1])]
    return pd.DataFrame(factors, sample_ids.rename("sample-id"), names)


class IndexedRowsFormat(model.TextFileFormat):
    def _validate_(self, level: str) -> None:
        if level == "max":
            try:
                qiime2.Metadata.load(str(self))
            except MetadataFileError as error:
                raise ValidationError(str(error)) from error


class QuotedRowsFormat(model.TextFileFormat):
    """TSV with a header, in which all text is quoted, so that an ID like 001 stays text."""

    def _validate_(self, level: str) -> None:
        try:
            _read_rows(self, MOST_ROWS_CHECKED if level == "min" else None)
        except ValueError as error:
            raise ValidationError(f"Not a TSV of quoted text and bare numbers: {error}") from error


IndexedRowsDirFmt = model.SingleFileDirectoryFormat(
    "IndexedRowsDirFmt", "metadata.tsv", IndexedRowsFormat
)
QuotedRowsDirFmt = model.SingleFileDirectoryFormat("QuotedRowsDirFmt", "rows.tsv", QuotedRowsFormat)


def _frame_to_indexed(frame: pd.DataFrame) -> IndexedRowsFormat:
    file = IndexedRowsFormat()
    qiime2.Metadata(frame).save(str(file))
    return file


def _indexed_to_metadata(file: IndexedRowsFormat) -> qiime2.Metadata:
    return qiime2.Metadata.load(str(file))


def _indexed_to_frame(file: IndexedRowsFormat) -> pd.DataFrame:
    return _indexed_to_metadata(file).to_dataframe()


def _frame_to_rows(frame: pd.DataFrame) -> QuotedRowsFormat:
    file = QuotedRowsFormat()
    with open(str(file), "w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text, delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(frame.columns)
        writer.writerows(frame.astype(object).itertuples(index=False))
    return file


def _read_rows(file: QuotedRowsFormat, most: int | None) -> list[list[Any]]:
    with open(str(file), encoding="utf-8", newline="") as text:
        rows = list(islice(csv.reader(text, delimiter="\t", quoting=csv.QUOTE_NONNUMERIC), most))
    if len({len(row) for row in rows}) != 1:
        raise ValueError("it needs a header, and as many cells in every row")
    return rows


def rows_to_frame(file: QuotedRowsFormat) -> pd.DataFrame:
    header, *rows = _read_rows(file, None)
    return pd.DataFrame(rows, columns=header)


def _rows_to_metadata(file: QuotedRowsFormat) -> qiime2.Metadata:
    """For `qiime metadata tabulate`. Rows are numbered, and reserved column names are changed."""
    frame = rows_to_frame(file).rename(columns={"sample-id": "sample"})
    frame.index = pd.Index([str(row) for row in range(1, len(frame) + 1)], name="id")
    return qiime2.Metadata(frame.mask(frame == ""))


def register(plugin: Plugin) -> None:
    plugin.register_formats(
        IndexedRowsFormat, IndexedRowsDirFmt, QuotedRowsFormat, QuotedRowsDirFmt
    )
    plugin.register_semantic_types(
        UnwantedFactors,
        ControlFeatures,
        CorrectionStatistics,
        Bias,
        FitSummary,
        OrdinationSummary,
        FoldSettings,
        HeldOutScores,
        RecipeScores,
        HeldOutPredictions,
    )
    for semantic_type, directory_format, description in (
        (
            SampleData[UnwantedFactors],
            IndexedRowsDirFmt,
            "Estimated factors of unwanted variation.",
        ),
        (FeatureData[ControlFeatures], IndexedRowsDirFmt, "Features that carry little biology."),
        (FeatureData[CorrectionStatistics], IndexedRowsDirFmt, "What was done to each feature."),
        (FeatureData[Bias], IndexedRowsDirFmt, "How far each batch miscounts each feature."),
        (FitSummary, QuotedRowsDirFmt, "The facts and findings of a fit."),
        (OrdinationSummary, QuotedRowsDirFmt, "The penalty of an ordination, and its axes."),
        (FoldSettings, QuotedRowsDirFmt, "What each held-out fold chose."),
        (HeldOutScores, QuotedRowsDirFmt, "How well each recipe predicts each held-out fold."),
        (RecipeScores, QuotedRowsDirFmt, "How well each correction recipe did."),
        (HeldOutPredictions, QuotedRowsDirFmt, "Predictions for samples that a model never saw."),
    ):
        plugin.register_artifact_class(semantic_type, directory_format, description)
    for transformer in (
        _frame_to_indexed,
        _indexed_to_metadata,
        _indexed_to_frame,
        _frame_to_rows,
        rows_to_frame,
        _rows_to_metadata,
    ):
        plugin.register_transformer(transformer)
