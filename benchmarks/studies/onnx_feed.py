"""A frame, as the inputs of a file that `to_onnx` has written."""

from typing import Any

import numpy as np
import pandas as pd


def feed(session: Any, X: pd.DataFrame) -> dict[str, np.ndarray]:
    X = X.rename(columns=str)
    return {each.name: _cells(X[each.name], each.type, each.shape[1]) for each in session.get_inputs()}


def _cells(column: pd.Series, onnx_type: str, width: int) -> np.ndarray:
    if onnx_type == "tensor(string)":
        return np.array(["" if pd.isna(cell) else str(cell) for cell in column.tolist()], object).reshape(
            -1, 1
        )
    if width > 1:
        return np.array([[np.nan] * width if cell is None else cell for cell in column], float).reshape(
            -1, width
        )
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    elif column.dtype.kind == "M" or column.astype(str).str.match(r"\d{4}-\d\d-\d\d").any():
        column = (
            pd.to_datetime(column.astype(object), utc=True) - pd.Timestamp(0, tz="UTC")
        ).dt.total_seconds()
    return pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan).reshape(-1, 1)
