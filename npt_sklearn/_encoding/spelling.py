"""The other ways in which a value may be written."""

import re
import unicodedata
from collections.abc import Hashable
from decimal import Decimal

import numpy as np
import pandas as pd

from .parsing import parse_text
from .values import as_text, canonical

_INVISIBLE = str.maketrans("’", "'", "\u200b\ufeff\xad")
_JOINER = re.compile(r"(?<=[^\W\d_])[-_](?=[^\W\d_])")  # between letters, where it stands for a space


def retyped(value: Hashable) -> list[Hashable]:
    """What a value becomes when a CSV reader, or a cast, gives its column another type."""
    if (text := as_text(value)) is not None:
        others: list[Hashable] = [text] if isinstance(value, bytes) else []
        if text.lower() in ("true", "false"):
            return [*others, text.lower() == "true"]
        if text.isascii() and text.isdigit() and len(text) < 100:
            return [*others, int(text)]  # exact, where a float would merge long codes
        parsed = parse_text(text)
        return others if parsed is None else [*others, canonical(parsed)]
    if isinstance(value, Decimal):
        return [float(value)]
    if isinstance(value, float) and abs(value) < 2**24:
        return [float(np.float32(value))]
    return []


def folded(text: str) -> str:
    """Text without its case, its spacing and the variants of its letters, such as those of full width."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_INVISIBLE)
    return " ".join(_JOINER.sub(" ", plain).split())


def plain_spelling(value: Hashable) -> str:
    """One text for a value in any case, spacing and type: 7, 7.0, "007" and " 7" all give "7"."""
    if isinstance(value, str | bytes | Decimal) and (others := retyped(value)):
        value = canonical(others[-1])
    if isinstance(value, pd.Timestamp) and value.tzinfo:
        value = value.tz_convert("UTC")
    return folded(str(value))
