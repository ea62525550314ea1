"""A cell of text is its numbers and its pattern: "15.5 cm (6 in)" is (15.5, 6) and "# cm (# in)"."""

import re
from collections import Counter
from functools import lru_cache

from .._frozen import GAP_WORDS
from .values import Distinct, as_text

SLOT = "#"
MAX_PATTERNS, MIN_PATTERN_CELLS = 10, 3  # A rarer pattern is junk.
MAX_SLOTS = 6

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?)"
# After any other word, a number is a name, as in "Store 12", unless a unit follows it.
_AMOUNT = re.compile(rf"(([<>≤≥~]=? ?)?({_CURRENCY})? ?#|[^#]*[ :=]#( [^\W\d]|[%°a-z]))\D*")
_SIGNED = re.compile(rf"([-+])(\D*)|({_CURRENCY})(?:-(#\D*)| ?\((#[^#]*)\))|\(([^#]*#[^#]*)\)")
_PLAIN_MARKS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "’": "'"})
_NUMBERS = {
    decimal: re.compile(
        rf"(?<!\d)(?<!\d[.,])((?:(?<![\w)%])[-+])?"
        rf"(?:[1-9]\d{{0,2}}(?:[{group}' ]\d{{2,3}})*[{group}' ]\d{{3}}|\d+|(?<!\w)(?=[{decimal}]\d))"
        rf"(?:[{decimal}]\d+)?(?:[eE][-+]?\d+)?)(?![.,]?\d)"
    )
    for decimal, group in (".,", ",.")
}


def split(text: str, decimal: str) -> tuple[str, list[float]] | None:
    """None if the text has digits and is no amount. Without digits, it is a pattern with no numbers."""
    if len(text) > 80 or SLOT in text:
        return None
    parts = _NUMBERS[decimal].split(text.translate(_PLAIN_MARKS))
    pattern, grouping = SLOT.join(parts[::2]), "[,' ]" if decimal == "." else "[.' ]"
    numbers = [float(re.sub(grouping, "", part).replace(",", ".")) for part in parts[1::2]]
    if numbers and (signed := _SIGNED.fullmatch(pattern)):  # The sign stands apart, as in "-$5" and "($5)".
        pattern = "".join(filter(None, signed.groups()[1:]))
        numbers[0] *= 1 if signed[1] == "+" else -1
    is_valid = _AMOUNT.fullmatch(pattern) if numbers else not re.search(r"\d", pattern)
    return (pattern, numbers) if is_valid and len(numbers) <= MAX_SLOTS else None


@lru_cache(1_024)
def key_of(pattern: str) -> str:
    """A word is the same in any case and number. A symbol is not: "mWh" and "MWh" are far apart."""
    plain = re.sub(r"\b(?![mM][A-Z][a-z])\w{3,}", lambda word: word[0].casefold().removesuffix("s"), pattern)
    return "".join(plain.split())


def common_patterns(column: Distinct, decimal: str) -> tuple[str, ...]:
    """The commonest first, each in its commonest spelling. A bare 0 is the same in any pattern.

    Words, such as "free", count only beside many numbers, and if there are too many of them to be junk.
    """
    spellings: Counter[str] = Counter()
    n_amounts = 0
    for value, count in zip(column.values, column.counts().tolist(), strict=True):
        text = as_text(value) or str(value)
        if text.lower() not in GAP_WORDS and (found := split(text, decimal)) and found != (SLOT, [0]):
            spellings[found[0]] += count
            n_amounts += bool(found[1])
    counts: Counter[str] = Counter()
    spelt: dict[str, str] = {}
    for pattern in sorted(spellings, key=lambda each: (-spellings[each], each)):
        counts[spelt.setdefault(key_of(pattern), pattern)] += spellings[pattern]
    n_words = sum(count for pattern, count in counts.items() if SLOT not in pattern)
    word_share = n_words / (counts.total() or 1)
    has_words = 0.1 < word_share < 2 / 3 and n_amounts > MAX_PATTERNS
    ranked = [pattern for pattern, _ in counts.most_common() if has_words or SLOT in pattern]
    first = next((pattern for pattern in ranked if SLOT in pattern), SLOT)
    others = (pattern for pattern in ranked if pattern != first and counts[pattern] >= MIN_PATTERN_CELLS)
    return (first, *others)[:MAX_PATTERNS]
