"""The layer through which a row takes in what it has read from the rows that share its IDs and words."""

from torch import Tensor, nn

from ..nn._layers import Linear
from .layers import FeedForward
from .network import Size
from .rows import Rows


class Readings(nn.Module):
    """It comes after the keys and values of all rows are made, so no row sees another's readings.

    Those hold the labels of third rows, and would hand a row its own.
    """

    def __init__(self, n_readings: int, width: int, size: Size) -> None:
        super().__init__()
        self.to_row = Linear(size.members, n_readings, width, gain=0.5)
        self.feed_forward = FeedForward(width, size)

    def forward(self, h: Tensor, rows: Rows, dropout_scale: float = 0.0) -> Tensor:
        assert rows.readings is not None
        return self.feed_forward(h + self.to_row(rows.readings.expand(len(h), -1, -1)), dropout_scale)
