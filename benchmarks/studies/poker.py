"""Random five-card poker hands: a table of any size whose labels have no noise, and are hard to learn."""

import numpy as np
import pandas as pd

BLOCK_HANDS = 100_000
#: By the ordered pairs of cards that share a rank.
KINDS = {0: "nothing", 2: "pair", 4: "two pairs", 6: "three", 8: "full house", 12: "four"}


def poker_hands(n_hands: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Ranks as numbers, with the ace as 1, and suits as categories; and the kind of each hand."""
    rng = np.random.default_rng(seed)
    sizes = np.diff([*range(0, n_hands, BLOCK_HANDS), n_hands])
    cards = np.concatenate([rng.random((size, 52)).argsort(1)[:, :5].astype(np.int8) for size in sizes])
    ranks, suits = cards % 13 + 1, cards // 13
    columns = {f"rank {i}": ranks[:, i] for i in range(5)}
    return pd.DataFrame(columns | {f"suit {i}": pd.Categorical(suits[:, i]) for i in range(5)}), kinds_of(
        ranks, suits
    )


def kinds_of(ranks: np.ndarray, suits: np.ndarray) -> pd.Series:
    pairs, in_order = (ranks[:, :, None] == ranks[:, None]).sum((1, 2)) - 5, np.sort(ranks, 1)
    flush = (suits == suits[:, :1]).all(1)
    straight = (pairs == 0) & (in_order[:, 4] - in_order[:, 0] == 4) | (in_order == [1, 10, 11, 12, 13]).all(
        1
    )
    kinds = pd.Series(pairs).map(KINDS).mask(straight, "straight").mask(flush, "flush")
    return kinds.mask(straight & flush, "straight flush").astype("category")
