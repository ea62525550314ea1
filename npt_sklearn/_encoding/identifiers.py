"""A column of many values, whose cells become hashes, so that rows can be matched by them."""

import hashlib
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .spelling import plain_spelling
from .states import saved, saved_array
from .values import Distinct

MANY_VALUES = 50


@dataclass(frozen=True)
class Identifier:
    """A value is hashed by its plain spelling, unless `fit` met several values that share that one."""

    contested: frozenset[int]

    @classmethod
    def fit(cls, column: Distinct) -> "Identifier":
        claims = Counter(_hash(plain_spelling(value)) for value in column.values)
        return cls(frozenset(code for code, count in claims.items() if count > 1))

    def encode(self, column: Distinct) -> np.ndarray:
        """int64, and 0 for a gap."""
        return column.per_row([self.code(value) for value in column.values], 0)

    def code(self, value: Hashable) -> int:
        code = _hash(plain_spelling(value))
        return _hash(f"\0{value!r}") if code in self.contested else code

    def get_state(self) -> dict[str, Any]:
        return {"contested": np.array(sorted(self.contested), dtype=np.int64)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Identifier":
        size = saved(state, "contested", np.ndarray).size
        return cls(frozenset(saved_array(state, "contested", np.int64, (size,)).tolist()))


def _hash(text: str) -> int:
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
