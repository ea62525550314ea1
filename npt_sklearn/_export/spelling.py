"""Lets a graph find a category in another case or spacing, or with other leading zeros, as `predict` does.

The graph and `_plain` make the same plain form of a string. ONNX can lower only ASCII letters without a
locale, which a server may lack, so the usual cases of other letters are listed.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

N_WORDS = 6  # After this many words, the spacing is left as it is.
_DIGITS = "[0-9]{1,18}"  # This many digits fit into an int64.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_JOINED = re.compile(r"(?<=[^\W\d_])[-_ ](?=[^\W\d_])")
_BOOLEANS = {"true": ("1", "1.0"), "false": ("0", "0.0")}


def plain_cells(graph: Any, names: list[str]) -> dict[str, str]:
    """The plain form of each of these inputs. They are made together, since each node takes time."""
    table = graph.Concat(*names, axis=1)
    # A last cell of many words gives every call the same number of words, and a call without rows a cell.
    cells = graph.Concat(graph.Reshape(table, [-1]), _strings([" x" * N_WORDS]), axis=0)
    lowered = graph.StringNormalizer(cells, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    words, _ = graph.StringSplit(lowered, maxsplit=N_WORDS - 1, outputs=2)
    plain, *others = graph.Split(graph.Slice(words, [0], [-1]), axis=1, num_outputs=N_WORDS, outputs=N_WORDS)
    is_one_word = graph.RegexFullMatch(others[0], pattern="^$")
    is_number = graph.And(graph.RegexFullMatch(plain, pattern=_DIGITS), is_one_word)
    number = graph.cast(graph.cast(graph.Where(is_number, plain, _strings("0")), np.int64), object)
    plain = graph.Where(is_number, number, plain)
    for word in others:
        plain = graph.StringConcat(graph.StringConcat(plain, _strings(" ")), word)
    table = graph.Reshape(plain, [-1, len(names)])
    return {name: graph.Gather(table, [j], axis=1) for j, name in enumerate(names)}


def plain_codes(codes: Mapping[str, int]) -> tuple[dict[str, int], dict[str, int]]:
    """The codes by their plain forms; and as they are, those whose plain form another value shares."""
    own, others = defaultdict(set), defaultdict(set)
    for text, code in codes.items():
        own[_plain(text)].add(code)
        for other in _other_spellings(text):
            others[_plain(other)].add(code)
    plain = {text: min(found) for text, found in (others | own).items() if len(found) == 1}
    return plain, {text: code for text, code in codes.items() if _plain(text) not in plain}


def _plain(text: str) -> str:
    words = re.split(" +", text.translate(_LOWER).strip(" "), maxsplit=N_WORDS - 1)
    if len(words) == 1 and re.fullmatch(_DIGITS, words[0]):
        words = [str(int(words[0]))]
    return " ".join(words + [""] * (N_WORDS - len(words)))


def _other_spellings(text: str) -> Iterator[str]:
    for joined in {_JOINED.sub(joiner, text) for joiner in "-_ "}:
        yield from [joined] if text.isascii() else [joined, joined.lower(), joined.upper(), joined.title()]
    yield from _BOOLEANS.get(text.lower(), ())
    if re.fullmatch(_DIGITS, text):
        yield f"{int(text)}.0"


def _strings(texts: Any) -> np.ndarray:
    return np.array(texts, dtype=object)
