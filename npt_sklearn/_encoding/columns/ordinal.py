"""A monotone column. Categories with a plain order are read as their places in that order."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._saved import saved
from ..spelling import plain_spelling
from ..values import Distinct, canonical
from . import Column, Encoded, OnnxInput, RawColumn
from .quantity import Quantity
from .vocabulary import Vocabulary

_FLAGS = ("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"), ("off", "on")


@saved
@dataclass(frozen=True, eq=False)
class Ordinal(Quantity):
    order: Vocabulary = field(kw_only=True)  # Its levels are in rising order.

    tag = "ordinal"
    needs_evidence = False

    @classmethod
    def detect(cls, raw: RawColumn) -> "Ordinal | None":
        if not (levels := _plain_order(raw)):
            return None
        order = Vocabulary(levels, rare=(), is_open=False, ignored=False)
        parts = ("linear",) if len(np.unique(raw.codes(order.code))) > 1 else ()
        return cls("number", parts, 1.0, 1.0, float(len(levels)), lenient=True, order=order)

    def doubt(self, raw: RawColumn) -> str | None:
        return None

    @property
    def kind(self) -> str:
        return "categorical" if self.parts else "ignored"

    @property
    def description(self) -> str:
        return f"values like {self.order.levels[0]!r:.40}"

    def amounts(self, raw: RawColumn) -> np.ndarray:
        codes = raw.codes(self.order.code)
        return np.where(codes, codes, np.nan)

    def unreadable(self, column: Distinct) -> np.ndarray:
        return column.per_row([not self.order.code(value) for value in column.values], False)

    def without_fill(self) -> Quantity:
        return self if self.parts else replace(self, order=replace(self.order, levels=()))

    def onnx_input(self, name: Hashable) -> OnnxInput:
        return OnnxInput(object)

    def to_onnx(self, graph: Any, cells: str) -> Encoded:
        codes = self.order.to_onnx(graph, cells).levels
        return Encoded([graph.Gather(np.r_[np.nan, 1 : len(self.order.levels) + 1], codes)])


def constrained(raw: RawColumn, column: Column | None, direction: int) -> Quantity:
    """`column` is how it would be read without the constraint."""
    if not isinstance(column, Quantity):
        is_category = isinstance(raw.cells.dtype, pd.CategoricalDtype)
        as_amounts = replace(raw, declared=Quantity.tag)
        column = Ordinal.detect(raw) or (Quantity.detect(as_amounts) if is_category else None)
    if column is None:
        raise ValueError(
            f"monotonic_cst constrains {raw.name!r}, which is not read as numbers or dates: it has "
            f"{raw.cells.dropna().iloc[0]!r:.40}. Give it an order with pd.Categorical(..., ordered=True), "
            "or make it numbers and leave it out of categorical_features and text_features; or give it a 0."
        )
    # A date loses its cycles, such as the weekday, since those fall again as it rises.
    return replace(column, parts=column.parts[:1], direction=direction)


def _plain_order(raw: RawColumn) -> tuple[Hashable, ...] | None:
    if getattr(raw.cells.dtype, "ordered", False):
        return tuple(map(canonical, raw.cells.dtype.categories))
    spelt = {plain_spelling(value): value for value in raw.distinct.values}
    flags = next((pair for pair in _FLAGS if spelt.keys() <= set(pair)), None)
    return (False, True) if flags == _FLAGS[0] else flags
