"""The keys of the stored rows. Each is worked out once, to divide the rows and for all its regions."""

import torch
from torch import Tensor

from .._frozen import KEY_WIDTH
from .._networks.network import Network
from .._networks.rows import Rows

ALIGNED_ROWS = 64  # A matrix product rounds the rows after the last such block in another way.


class StoredKeys:
    """Threads can share it, since a row's keys do not depend on which others are worked out with them."""

    def __init__(self, network: Network, rows: Rows, room: int) -> None:
        """If they take more floats than there is `room` for, none are kept."""
        self.network, self.rows = network, rows
        width = network.size.members * KEY_WIDTH
        n_kept = len(rows) if len(rows) * width <= room else 0
        self.kept = torch.empty(n_kept, width, dtype=network.dtype)
        self.is_known = torch.zeros(n_kept, dtype=torch.bool)

    def of(self, index: Tensor) -> Tensor:
        """The keys of these rows, on the CPU, with the members side by side."""
        if not len(self.kept):
            return self._worked_out(index)
        if len(missing := index[~self.is_known[index]]):
            self.kept[missing] = self._worked_out(missing)
            self.is_known[missing] = True
        return self.kept[index]

    def take_over(self, earlier: "StoredKeys", n_rows: int) -> None:
        """The first `n_rows` of both tables are the same."""
        if len(self.kept) and len(earlier.kept):
            self.is_known[:n_rows] = earlier.is_known[:n_rows]
            self.kept[:n_rows] = earlier.kept[:n_rows]

    def _worked_out(self, index: Tensor) -> Tensor:
        padded = torch.cat([index, index[:1].repeat(-len(index) % ALIGNED_ROWS)])
        rows = self.rows[padded].to(self.network.device, self.network.dtype)
        size = max(self.network.chunk_size() // ALIGNED_ROWS, 1) * ALIGNED_ROWS
        return self.network.locate(rows, size)[: len(index)].cpu()
