"""The other ways in which a value may be written, and a hash that is the same for all of them."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd

from .._saved import saved
from .parsing import parse_text
from .values import Distinct, as_text, canonical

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


def as_strings(codes: Mapping[Hashable, int]) -> dict[str, int]:
    """Key the codes by what `str` writes for each value, also in the types that `canonical` merges."""
    others: dict[str, int] = {}
    for value, code in codes.items():
        if isinstance(value, int) and abs(value) < 2**53:
            others[str(float(value))] = code
        elif isinstance(value, pd.Timestamp) and value == value.normalize():
            others[str(value.date())] = code
        elif isinstance(value, float) and float(short := np.float32(value)) == value:
            others[str(short)] = code
    return others | {str(value): code for value, code in codes.items()} | {"": 0}


@saved
@dataclass(frozen=True)
class Identifier:
    """Hashes IDs by their plain spelling, except where `fit` met distinct values that share one."""

    contested: frozenset[int]  # the hashes of those shared spellings

    @classmethod
    def fit(cls, column: Distinct) -> "Identifier | None":
        """None if no value repeats, since then no row could find another by it."""
        return cls.of(column.values) if column.counts().max(initial=0) > 1 else None

    @classmethod
    def of(cls, values: Iterable[Hashable]) -> "Identifier":
        counts = Counter(_hash(plain_spelling(value)) for value in values)
        return cls(frozenset(code for code, count in counts.items() if count > 1))

    def code(self, value: Hashable) -> int:
        code = _hash(plain_spelling(value))
        return _hash(f"\0{value!r}") if code in self.contested else code


def _hash(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
