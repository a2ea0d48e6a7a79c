"""One page layout for every report: the finding, then charts, then the numbers.

All text is escaped on its way into the page, a chart or a download, so callers pass it as it is.
"""

import html
import importlib.util
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..core.study.columns import is_labels
from .charts import PALETTE, Figure, Html

ASSETS = Path(__file__).parent / "assets"
MOST_ROWS_SHOWN = 60
FORMULA = re.compile(r"^(?=\s*[=+\-@])")

Tone = Literal["neutral", "good", "warning"]


class Report:
    """Collects blocks in order, and writes them as index.html with its downloads."""

    def __init__(self, title: str, finding: str, tone: Tone = "neutral") -> None:
        self.title, self.finding, self.tone = title, finding, tone
        self._blocks: list[dict[str, Any]] = []
        self._downloads: dict[str, pd.DataFrame] = {}

    def heading(self, text: str) -> None:
        self._blocks.append({"kind": "heading", "text": text})

    def text(self, text: str) -> None:
        self._blocks.append({"kind": "text", "text": text})

    def notes(self, items: Sequence[str], tone: Tone = "neutral") -> None:
        if items:
            self._blocks.append({"kind": "notes", "lines": list(items), "tone": tone})

    def chart(self, name: str, figure: Figure, caption: str = "") -> None:
        """`name` is the stem of the SVG download."""
        self.charts(name, {"": figure}, "", caption)

    def charts(
        self, name: str, figures: Mapping[str, Figure], label: str, caption: str = ""
    ) -> None:
        """One chart at a time, chosen from a menu."""
        choices = [{"label": key, "figure": figure} for key, figure in figures.items()]
        self.widget("figures", name, {"label": label, "choices": choices}, caption)

    def scatter(
        self,
        name: str,
        panels: Mapping[str, pd.DataFrame],
        metadata: pd.DataFrame,
        colour_by: str | None = None,
        caption: str = "",
    ) -> None:
        """Panels side by side, each samples x axes, with menus for the axes and the colour."""
        data = {
            "ids": list(metadata.index),
            "columns": column_data(metadata),
            "first": list(metadata.columns).index(colour_by) if colour_by else 0,
            "panels": [
                {
                    "title": title,
                    "rows": metadata.index.get_indexer(axes.index),
                    "axes": [{"name": key, "values": axis} for key, axis in axes.items()],
                }
                for title, axes in panels.items()
            ],
        }
        self.widget("scatter", name, data, caption)

    def widget(self, widget: str, name: str, data: Mapping[str, Any], caption: str = "") -> None:
        """A chart drawn by `assets/<widget>.js`, which adds itself to `bgcorrect.widgets`."""
        block = {"kind": "widget", "widget": widget, "name": name, "caption": caption}
        self._blocks.append({**block, "data": _for_plotly(data)})

    def table(
        self,
        frame: pd.DataFrame,
        caption: str = "",
        flags: pd.DataFrame | None = None,
        formats: Mapping[str, str] | None = None,
    ) -> None:
        """Show the first rows. A named index is shown; `flags` holds a tone for any cell."""
        head = frame.head(MOST_ROWS_SHOWN)
        shown = _with_index(head)
        tones = np.full(shown.shape, None)
        if flags is not None:
            tones[:, -head.shape[1] :] = flags.reindex(index=head.index, columns=head.columns)
        forms = [(formats or {}).get(name) for name in shown.columns]
        rows = [
            [
                (_cell(value, form), isinstance(value, str), tone)
                for value, tone, form in zip(*pair, forms, strict=True)
            ]
            for pair in zip(shown.astype(object).to_numpy(), tones, strict=True)
        ]
        if len(frame) > len(shown):
            caption += f" The first {len(shown)} of {len(frame):,} rows are shown."
        header = [(name, not pd.api.types.is_numeric_dtype(cells)) for name, cells in shown.items()]
        self._blocks.append({"kind": "table", "header": header, "rows": rows, "caption": caption})

    def download(self, filename: str, frame: pd.DataFrame, description: str) -> None:
        """Offer a frame as TSV. A named index becomes the first column."""
        self._downloads[filename] = frame
        self._blocks.append({"kind": "download", "filename": filename, "text": description})

    def write(self, output_dir: str) -> None:
        import jinja2

        folder = Path(output_dir)
        widgets = sorted({block["widget"] for block in self._blocks if "widget" in block})
        scripts = [_plotly_js(), *(ASSETS / f"{name}.js" for name in ["report", *widgets])]
        for asset in [ASSETS / "report.css", *(scripts if widgets else [])]:
            shutil.copyfile(asset, folder / asset.name)
        for filename, frame in self._downloads.items():
            _write_tsv(frame, folder / filename)
        environment = jinja2.Environment(loader=jinja2.FileSystemLoader(ASSETS), autoescape=True)
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        page = environment.get_template("page.html").render(
            report=self,
            blocks=self._blocks,
            scripts=[script.name for script in scripts] if widgets else [],
            palette=PALETTE,
        )
        (folder / "index.html").write_text(page, encoding="utf-8")


def column_data(metadata: pd.DataFrame) -> list[dict[str, Any]]:
    """Columns as widgets take them: numbers, or levels with a code per sample (-1 if empty)."""
    return [
        {"name": name, "levels": list(column.cat.categories), "values": column.cat.codes}
        if is_labels(column)
        else {"name": name, "values": column}
        for name, column in metadata.items()
    ]


def _plotly_js() -> Path:
    """The bundle that the plotly package ships. Importing the package itself is slow."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("Reports need plotly. Install it with `pip install plotly`.")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def _for_plotly(value: Any) -> Any:
    """Plain JSON. Plotly reads tags and entities in any text, so all but `Html` is escaped."""
    if isinstance(value, str):
        return value if isinstance(value, Html) else html.escape(value, quote=False)
    if isinstance(value, Mapping):
        return {key: _for_plotly(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index):
        return _for_plotly(value.tolist())
    if isinstance(value, list | tuple):
        return [_for_plotly(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if np.isfinite(value) else None
    return value


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    named = any(name is not None for name in frame.index.names)
    return frame.reset_index(drop=not named, allow_duplicates=True)


def _cell(value: Any, form: str | None) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if form:
        return form.format(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts with =, +, - or @, so that gets an apostrophe."""
    return FORMULA.sub("'", value) if isinstance(value, str) else value


def _write_tsv(frame: pd.DataFrame, path: Path) -> None:
    frame = _with_index(frame)
    columns = [
        column if pd.api.types.is_numeric_dtype(column) else column.astype(object).map(_as_text)
        for _, column in frame.items()
    ]
    header = [_as_text(name) for name in frame.columns]
    pd.concat(columns, axis=1).to_csv(path, sep="\t", index=False, header=header, encoding="utf-8")
