"""Which rows each member has trained on, so that a warm start can hold out only the others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._frozen import HASH_MIXER
from .._networks.rows import Rows
from .._saved import saved


def row_hashes(rows: Rows) -> np.ndarray:
    """Of plain rows and their labels. Equal rows are told apart by how many came before."""
    ids = () if rows.ids is None else rows.ids.numpy().T
    cells = [rows.fingerprints.numpy(), *rows.labels.numpy().view(np.int32).T, *ids]
    hashes = np.zeros(len(rows), dtype=np.int64)
    for column in cells:
        hashes = hashes * HASH_MIXER + column
    return hashes * HASH_MIXER + pd.Series(hashes).groupby(hashes).cumcount().to_numpy()


@saved
@dataclass(frozen=True, eq=False)
class Seen:
    hashes: np.ndarray  # (rows,)
    members: np.ndarray  # (rows, bytes): a bit for each member, which is set if it has trained on the row.

    @classmethod
    def nothing(cls) -> "Seen":
        return cls(np.empty(0, np.int64), np.empty((0, 0), np.uint8))

    def by(self, n_members: int, hashes: np.ndarray) -> np.ndarray:
        """Whether each member has trained on each of these rows, as (members, rows)."""
        places = pd.Index(self.hashes).get_indexer(hashes)
        seen = np.zeros((n_members, len(hashes)), dtype=bool)
        if (is_met := places >= 0).any():
            seen[:, is_met] = np.unpackbits(self.members[places[is_met]], 1, n_members).T
        return seen

    def adding(self, hashes: np.ndarray, trained: np.ndarray) -> "Seen":
        """`trained` is (members, rows)."""
        members = np.packbits((trained | self.by(len(trained), hashes)).T, 1)
        others = ~np.isin(self.hashes, hashes)
        earlier = self.members[others].reshape(-1, members.shape[1])
        return Seen(np.concatenate([self.hashes[others], hashes]), np.concatenate([earlier, members]))
