"""A column of titles or sentences, as TF-IDF terms and their leading components."""

import itertools
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..._frozen import N_BUCKETS, N_GRAM_CHARACTERS
from ..._saved import saved
from ..advice import doubt_about
from ..evidence import EVIDENCE_ROWS, Evidence
from ..spelling import Identifier, folded
from ..values import Distinct, as_text
from . import Column, Encoded, RawColumn
from .vocabulary import has_many_values

MAX_TERMS = 100_000
N_COMPONENTS = 32
SVD_SIDE = 5_000  # the components come from a sample of at most this many rows and terms
CHARACTERS = (50, 5_000)  # the bounds on how much of a cell is read. The more rows, the less
TOTAL_CHARACTERS = 20_000_000
MIN_WORDS = 1.5  # in the average value

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LETTER = f"(?:[^\\W_{_UNSPACED}]|[\u0300-\u036f\u064b-\u065f\u0900-\u0dff])"  # with the marks that \w lacks
_TOKEN = re.compile(f"[{_UNSPACED}]|{_LETTER}+|[\u2600-\u27bf\U0001f300-\U0001faff]")  # or an emoji


@saved
@dataclass(frozen=True, eq=False)
class Text(Column):
    """Without terms, it is not read. It gets them in `revise`, if they have an effect on the labels."""

    max_characters: int = 0
    buckets: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # (terms,), sorted
    idf: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))  # (terms,)
    components: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))  # (common terms, n)

    tag = kind = "text"
    needs_evidence = True

    @classmethod
    def detect(cls, raw: RawColumn) -> "Text | None":
        values = raw.distinct
        if raw.has_labels and (raw.declared or (has_many_values(values) and looks_like_text(values))):
            return cls(identifier=Identifier.fit(values))
        return None

    def doubt(self, raw: RawColumn) -> str | None:
        return (doubt := doubt_about(raw)) and f"(read as text) {doubt}"

    def revise(self, raw: RawColumn, evidence: Evidence) -> "Text":
        text, residuals = self._with_terms(raw.distinct), evidence.residuals
        terms = text._terms(raw.distinct.take(evidence.rows))
        candidates = itertools.chain([residuals], residuals.slopes(evidence.ranks))
        has_effect = any(each.depend_on_one(terms) for each in candidates) or residuals.depend_on_all(terms)
        return text._with_components(terms) if has_effect else self

    def _with_terms(self, column: Distinct) -> "Text":
        """A term that only one row has is kept too, since a new row may share it."""
        max_characters = int(np.clip(TOTAL_CHARACTERS // len(column.codes), *CHARACTERS))
        sample = column.take(slice(None, None, len(column.codes) // EVIDENCE_ROWS + 1))
        counts, repeats = _count_terms(sample.values, max_characters), sample.counts()
        n_rows_with = counts.sign().T @ repeats
        seen = np.flatnonzero(n_rows_with)
        buckets = np.sort(seen[np.argsort(-n_rows_with[seen], kind="stable")[:MAX_TERMS]]).astype(np.int32)
        idf = 1 + np.log((1 + repeats.sum()) / (1 + n_rows_with[buckets])).astype(np.float32)
        return replace(self, max_characters=max_characters, buckets=buckets, idf=idf)

    def _with_components(self, terms: sparse.csr_matrix) -> "Text":
        from sklearn.utils.extmath import randomized_svd

        # Terms of a single row are left out: their components would set training rows apart from new ones.
        n_shared = np.count_nonzero(terms.getnnz(axis=0) > 1)
        sample = terms[:: terms.shape[0] // SVD_SIDE + 1][:, self._commonest[:n_shared]]
        if count := min(N_COMPONENTS, min(sample.shape) // 4):
            directions = randomized_svd(sample, count, n_iter=2, random_state=0)[2]
            return replace(self, components=np.ascontiguousarray(directions.T))
        return self

    @cached_property
    def _commonest(self) -> np.ndarray:
        return np.argsort(self.idf, kind="stable")[: len(self.components) or SVD_SIDE]

    @property
    def n_numbers(self) -> int:
        return self.components.shape[1]

    @property
    def n_terms(self) -> int:
        return len(self.buckets)

    @property
    def is_n_gram(self) -> np.ndarray:
        return self.buckets >= N_BUCKETS

    def read(self, raw: RawColumn) -> Encoded:
        """The numbers are the components. A cell without any of their terms is a gap."""
        terms = self._terms(raw.distinct)
        if not self.n_numbers:
            return Encoded(terms=terms)
        common = terms[:, self._commonest]
        return Encoded(np.where(common.getnnz(axis=1) > 0, (common @ self.components).T, np.nan), terms=terms)

    def _terms(self, column: Distinct) -> sparse.csr_matrix:
        if not self.n_terms:
            return sparse.csr_matrix((len(column.codes), 0), dtype=np.float32)
        counts = _count_terms([*column.values, ""], self.max_characters)  # the last is for the gaps
        return _tf_idf(counts, self.buckets, self.idf)[column.codes]


def looks_like_text(column: Distinct) -> bool:
    """Whether its values have several words. The parts of a code, such as "SKU-A41-7", are none."""
    sample = column.values[:: len(column.values) // 1000 + 1]
    counts = [_count_words((as_text(value) or "")[:N_GRAM_CHARACTERS]) for value in sample]
    return bool(counts) and np.mean(counts).item() > MIN_WORDS


def _count_words(text: str) -> float:
    tokens = _TOKEN.findall(text)
    words = sum(not any(map(str.isdigit, token)) for token in tokens if len(token) > 1)
    unspaced = len(re.findall(f"[{_UNSPACED}]", text)) / 2
    return max(words + unspaced, len(text.split()) if words else 0)


@cache
def _vectorisers() -> tuple[Any, Any]:
    """Of words and their pairs; and of n_grams of words, which a misspelt or new word shares with others."""
    from sklearn.feature_extraction.text import HashingVectorizer

    common = {"n_features": N_BUCKETS, "alternate_sign": False, "norm": None, "dtype": np.float32}
    words = HashingVectorizer(token_pattern=_TOKEN.pattern, ngram_range=(1, 2), **common)
    return words, HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), **common)


def _count_terms(values: Sequence[Hashable], max_characters: int) -> sparse.csr_matrix:
    if not values:
        return sparse.csr_matrix((0, 2 * N_BUCKETS), dtype=np.float32)
    starts = [(as_text(value) or str(value))[:max_characters] for value in values]
    texts = [folded(start.encode(errors="replace").decode()) for start in starts]
    words, n_grams = _vectorisers()
    counts = [words.transform(texts), n_grams.transform(text[:N_GRAM_CHARACTERS] for text in texts)]
    return sparse.csr_matrix(sparse.hstack(counts))


def _tf_idf(counts: sparse.csr_matrix, buckets: np.ndarray, idf: np.ndarray) -> sparse.csr_matrix:
    """A row's words have a length of 1, and so have its n_grams.

    A new word counts in that, as the rarest do, or the known ones would weigh more than in a training row.
    A new piece does not, so that what is left of a misspelt word keeps its weight.
    """
    n_rows = counts.shape[0]
    rows = np.repeat(np.arange(n_rows), counts.getnnz(axis=1))
    places = np.searchsorted(buckets, counts.indices).clip(max=len(buckets) - 1)
    known, is_n_gram = buckets[places] == counts.indices, counts.indices >= N_BUCKETS
    values = (1 + np.log(counts.data)) * np.where(known, idf[places], np.where(is_n_gram, 0, idf.max()))
    parts = 2 * rows + is_n_gram
    lengths = np.sqrt(np.bincount(parts, values**2))[parts]
    shares = (values[known] / lengths[known]).astype(np.float32)
    return sparse.csr_matrix((shares, (rows[known], places[known])), (n_rows, len(buckets)))
