"""A column of titles or sentences, as TF-IDF terms and their leading components."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .spelling import folded
from .states import saved, saved_array
from .values import Distinct, as_text

N_BUCKETS = 2**20  # for words, and as many for pieces. Terms are hashed, so a model holds none of their text
MAX_TERMS = 100_000
SAMPLE_ROWS = 50_000  # that choose the terms
N_COMPONENTS = 32
COMPONENT_ROWS, COMPONENT_TERMS = 5_000, 5_000
CHARACTERS = (50, 5_000)  # read of a cell: the fewer, the more rows there are
TOTAL_CHARACTERS = 20_000_000
SPELT_CHARACTERS = 200  # the start of a cell, whose words are also read in pieces
MIN_WORDS = 1.5  # in the average value

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LETTER = f"(?:[^\\W_{_UNSPACED}]|[\u0300-\u036f\u064b-\u065f\u0900-\u0dff])"  # with the marks that \w lacks
_TOKEN = re.compile(f"[{_UNSPACED}]|{_LETTER}+|[\u2600-\u27bf\U0001f300-\U0001faff]")  # or an emoji


def looks_like_text(column: Distinct) -> bool:
    """Whether its values have several words. The parts of a code, such as "SKU-A41-7", are none."""
    sample = column.values[:: len(column.values) // 1000 + 1]
    counts = [_count_words((as_text(value) or "")[:SPELT_CHARACTERS]) for value in sample]
    return bool(counts) and np.mean(counts).item() > MIN_WORDS


def _count_words(text: str) -> float:
    tokens = _TOKEN.findall(text)
    words = sum(not any(map(str.isdigit, token)) for token in tokens if len(token) > 1)
    unspaced = len(re.findall(f"[{_UNSPACED}]", text)) / 2
    return max(words + unspaced, len(text.split()) if words else 0)


@dataclass(frozen=True, eq=False)
class Text:
    max_characters: int
    buckets: np.ndarray  # (terms,), in order
    idf: np.ndarray  # (terms,)
    components: np.ndarray  # (the commonest terms, components)

    kind = "text"

    @classmethod
    def fit(cls, column: Distinct) -> "Text":
        """With its components yet to be found. A term of one row counts too, as a new row may share it."""
        max_characters = int(np.clip(TOTAL_CHARACTERS // len(column.codes), *CHARACTERS))
        sample = column.take(slice(None, None, len(column.codes) // SAMPLE_ROWS + 1))
        counts, repeats = _count_terms(sample.values, max_characters), sample.counts()
        n_rows_with = counts.sign().T @ repeats
        seen = np.flatnonzero(n_rows_with)
        buckets = np.sort(seen[np.argsort(-n_rows_with[seen], kind="stable")[:MAX_TERMS]]).astype(np.int32)
        idf = 1 + np.log((1 + repeats.sum()) / (1 + n_rows_with[buckets])).astype(np.float32)
        return cls(max_characters, buckets, idf, np.empty((0, 0), np.float32))

    def with_components(self, terms: sparse.csr_matrix) -> "Text":
        from sklearn.utils.extmath import randomized_svd

        # A component of one row's own terms would tell training rows from new ones.
        n_shared = np.count_nonzero(terms.getnnz(axis=0) > 1)
        sample = terms[:: terms.shape[0] // COMPONENT_ROWS + 1][:, self._commonest[:n_shared]]
        if count := min(N_COMPONENTS, min(sample.shape) // 4):
            directions = randomized_svd(sample, count, n_iter=2, random_state=0)[2]
            return replace(self, components=np.ascontiguousarray(directions.T))
        return self

    @cached_property
    def _commonest(self) -> np.ndarray:
        return np.argsort(self.idf, kind="stable")[: len(self.components) or COMPONENT_TERMS]

    @classmethod
    def unread(cls) -> "Text":
        """For text that tells nothing of the target."""
        return cls(0, np.empty(0, np.int32), np.empty(0, np.float32), np.empty((0, 0), np.float32))

    @property
    def n_numbers(self) -> int:
        return self.components.shape[1]

    def terms(self, column: Distinct) -> sparse.csr_matrix:
        """(rows, terms)."""
        if not len(self.buckets):
            return sparse.csr_matrix((len(column.codes), 0), dtype=np.float32)
        counts = _count_terms([*column.values, ""], self.max_characters)  # the last is for the gaps
        return _tf_idf(counts, self.buckets, self.idf)[column.codes]

    def expand(self, terms: sparse.csr_matrix) -> np.ndarray:
        """(components, rows). A cell without any of their terms is a gap."""
        if not self.n_numbers:
            return np.empty((0, terms.shape[0]))
        common = terms[:, self._commonest]
        return np.where(common.getnnz(axis=1) > 0, (common @ self.components).T, np.nan)

    def get_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Text":
        n_terms, shape = saved(state, "idf", np.ndarray).size, saved(state, "components", np.ndarray).shape
        buckets = saved_array(state, "buckets", np.int32, (n_terms,))
        if (np.diff(buckets) <= 0).any() or len(shape) != 2 or shape[0] > n_terms:
            raise ValueError("The saved terms of a text column are not valid.")
        return cls(
            saved(state, "max_characters", int),
            buckets,
            saved_array(state, "idf", np.float32, (n_terms,)),
            saved_array(state, "components", np.float32, shape),
        )


@cache
def _vectorisers() -> tuple[Any, Any]:
    """Of words and their pairs; and of pieces of words, which a misspelt or new word shares with others."""
    from sklearn.feature_extraction.text import HashingVectorizer

    common = {"n_features": N_BUCKETS, "alternate_sign": False, "norm": None, "dtype": np.float32}
    return (
        HashingVectorizer(token_pattern=_TOKEN.pattern, ngram_range=(1, 2), **common),
        HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), **common),
    )


def _count_terms(values: Sequence[Hashable], max_characters: int) -> sparse.csr_matrix:
    if not values:
        return sparse.csr_matrix((0, 2 * N_BUCKETS), dtype=np.float32)
    starts = [(as_text(value) or str(value))[:max_characters] for value in values]
    texts = [folded(start.encode(errors="replace").decode()) for start in starts]
    words, pieces = _vectorisers()
    return sparse.csr_matrix(
        sparse.hstack([words.transform(texts), pieces.transform(t[:SPELT_CHARACTERS] for t in texts)])
    )


def _tf_idf(counts: sparse.csr_matrix, buckets: np.ndarray, idf: np.ndarray) -> sparse.csr_matrix:
    """A row's words have a length of 1, and so have its pieces.

    A new word counts in that, as the rarest do, or the known ones would weigh more than in a training row.
    A new piece does not, so that what is left of a misspelt word keeps its weight.
    """
    n_rows = counts.shape[0]
    rows = np.repeat(np.arange(n_rows), counts.getnnz(axis=1))
    places = np.searchsorted(buckets, counts.indices).clip(max=len(buckets) - 1)
    known, is_piece = buckets[places] == counts.indices, counts.indices >= N_BUCKETS
    values = (1 + np.log(counts.data)) * np.where(known, idf[places], np.where(is_piece, 0, idf.max()))
    parts = 2 * rows + is_piece
    lengths = np.sqrt(np.bincount(parts, values**2))[parts]
    shares = (values[known] / lengths[known]).astype(np.float32)
    return sparse.csr_matrix((shares, (rows[known], places[known])), (n_rows, len(buckets)))
