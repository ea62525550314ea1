"""How models of formats 2 and 3 read text: as one number in one unit, and never as an ISO 8601 duration."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from .._encoding.parsing import Notation, Parsed, read_value
from .._encoding.patterns import _CURRENCY, _PLAIN_MARKS
from .._encoding.values import as_text
from .._saved import saved

_WORD = r"[^\W\d_]{1,12}"
_ONE_AMOUNT = re.compile(
    rf"(?P<before>[-+(]?)(?P<prefix>{_CURRENCY})? ?(?P<sign>[-+(]?)(?P<digits>\d[\d.,' ]*\d|\d|[.,]\d+)"
    rf" ?(?P<suffix>[%‰$€£¥₹₩₽₺₪฿]|(?![eE]\d)[°/]?{_WORD}(?:(?:/\d*| ){_WORD})?[.²³23]?)?(?P<after>\)?)"
)


@saved
@dataclass(frozen=True)
class OneUnit(Notation):
    prefix: str = ""
    suffix: str = ""

    tag = "one unit"

    def read_times(self, texts: list[str], measure: str) -> np.ndarray:
        return super().read_times(["" if "p" in text.lower() else text for text in texts], measure)

    def read_number(self, value: Hashable) -> Parsed | None:
        text = as_text(value)
        if not (text and len(text) < 50 and (parts := _ONE_AMOUNT.fullmatch(text.translate(_PLAIN_MARKS)))):
            return read_value(value)
        same_suffix = _unit(parts["suffix"]) in ("", _unit(self.suffix))
        same_unit = parts["prefix"] in (None, self.prefix) and same_suffix
        grouping = "," if self.decimal == "." else r"\."
        whole = rf"\d*|[1-9]\d{{0,2}}(?:[{grouping}' ]\d{{2,3}})*[{grouping}' ]\d{{3}}"
        well_formed = re.fullmatch(rf"({whole})(?:{re.escape(self.decimal)}(\d+))?", parts["digits"])
        sign = parts["before"] + parts["sign"] + parts["after"]
        if not (same_unit and well_formed and sign in ("", "+", "-", "()")):
            return None
        amount = float(re.sub(r"\D", "", well_formed[1]) + f".{well_formed[2] or 0}")
        return "number", -amount if sign in ("-", "()") else amount


def _unit(suffix: str | None) -> str:
    if not suffix or len(suffix) <= 2 or re.match("[mM][A-Z][a-z]", suffix):
        return suffix or ""
    return suffix.casefold().removesuffix("s")
