"""The output folder: a JSON file per finished fit, from which ``results.csv`` is written."""

import csv
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from npt_sklearn._atomic import write_atomically

from . import InputError
from .text import csv_cell

Row = dict[str, Any]

FORMAT = 1
COLUMNS = (
    *("dataset", "model", "fold", "status"),
    *("log_loss", "accuracy", "roc_auc", "rmse", "r2"),
    *("fit_s", "fit_cpu_s", "predict_s", "predict_cpu_s", "threads", "device"),
    *("task_id", "semi_supervised", "params", "versions", "predictions", "message", "format"),
    *("rmsse", "pinball", "coverage", "coverage_late", "brier", "concordance"),
)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.results = folder / "results.csv"
        try:
            (folder / "fits").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write to {folder} ({error.strerror}). Choose another --out.") from error

    def load(self, key: str) -> Row | None:
        """The finished fit with this key. A damaged file counts as none."""
        path = self.folder / "fits" / f"{key}.json"
        try:
            row = json.loads(path.read_text(encoding="utf-8"))
            written_as = row["format"]
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            return None
        if written_as > FORMAT:
            raise InputError(
                f"{path} is from a newer version of this script. Update, or choose another --out."
            )
        return row

    def save(self, key: str, row: Row) -> None:
        write_text(self.folder / "fits" / f"{key}.json", json.dumps(row | {"format": FORMAT}, indent=1))

    def save_predictions(self, name: str, predictions: pd.DataFrame) -> str:
        """Write them, and return their path inside the folder."""
        path = f"predictions/{name}.csv"
        write_text(self.folder / path, _csv([predictions.columns, *predictions.itertuples(index=False)]))
        return path

    def has_predictions(self, row: Row) -> bool:
        return "predictions" in row and (self.folder / row["predictions"]).is_file()

    def write_results(self, rows: Iterable[Row]) -> None:
        write_text(self.results, _csv([COLUMNS, *map(_cells, rows)]))

    def append_result(self, row: Row) -> None:
        with self.results.open("a", encoding="utf-8", errors="replace", newline="") as file:
            file.write(_csv([_cells(row)]))


def write_text(path: Path, text: str) -> None:
    """Write in UTF-8, and in one step, so that a kill leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode(errors="replace"))


def _cells(row: Mapping[str, Any]) -> list[Any]:
    return [FORMAT if column == "format" else row.get(column) for column in COLUMNS]


def _csv(lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(csv_cell, line) for line in lines)
    return text.getvalue()
