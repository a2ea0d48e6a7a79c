"""The stored form of a fitted recipe: JSON and plain arrays, with no pickle."""

import json
import zipfile

import numpy as np
from qiime2.plugin import Plugin, SemanticType, ValidationError, model

from ..core.methods.saved import SavedCorrection

BatchCorrection = SemanticType("BatchCorrection")


class CorrectionRecordFormat(model.TextFileFormat):
    def _validate_(self, level: str) -> None:
        """The directory checks both files together."""


class CorrectionArraysFormat(model.BinaryFileFormat):
    def _validate_(self, level: str) -> None:
        if not zipfile.is_zipfile(self.path):
            raise ValidationError("Not an archive of NumPy arrays (.npz).")


class BatchCorrectionDirFmt(model.DirectoryFormat):
    record = model.File("correction.json", format=CorrectionRecordFormat)
    arrays = model.File("arrays.npz", format=CorrectionArraysFormat)

    def _validate_(self, level: str) -> None:
        try:
            _read(self)
        except (ValueError, zipfile.BadZipFile) as error:
            raise ValidationError(str(error)) from error


def _read(directory: BatchCorrectionDirFmt) -> SavedCorrection:
    document = json.loads((directory.path / "correction.json").read_bytes())
    with np.load(directory.path / "arrays.npz", allow_pickle=False) as arrays:
        return SavedCorrection.from_parts(document, dict(arrays))


def _write(saved: SavedCorrection) -> BatchCorrectionDirFmt:
    directory, (document, arrays) = BatchCorrectionDirFmt(), saved.to_parts()
    with open(directory.path / "correction.json", "w", encoding="utf-8") as file:
        json.dump(document, file, indent=1, allow_nan=False)
    with open(directory.path / "arrays.npz", "wb") as archive:
        np.savez(archive, **arrays)  # type: ignore[arg-type]
    return directory


def register(plugin: Plugin) -> None:
    plugin.register_formats(CorrectionRecordFormat, CorrectionArraysFormat, BatchCorrectionDirFmt)
    plugin.register_semantic_types(BatchCorrection)
    plugin.register_artifact_class(
        BatchCorrection, BatchCorrectionDirFmt, "A fitted correction, to apply to later samples."
    )
    plugin.register_transformer(_read)
    plugin.register_transformer(_write)
