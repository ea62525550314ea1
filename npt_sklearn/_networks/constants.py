"""The numbers that shape a model's answers and are no parameter of the estimators."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    """Each model stores its own, so changing a default here alters only new fits."""

    read_out_rows: int = 32  # near rows that the read-out solves over; 0 for no read-out
    peer_group: int = 128  # test rows see each other in groups of this size
    peer_gain: float = 0.1  # their term learns slowly, and stays near 0 where peers have nothing to tell
    scale_rate: float = 6.0  # column scales learn this much faster: soft feature selection, as in RealMLP
    logit_limit: float = 30.0  # keeps exp finite without a pass that finds each column's largest logit
    region_overlap: int = 2  # a region has room for this many times its own rows
    kmeans_rows: int = 16_384
    kmeans_steps: int = 8

    # Only models of format 1 have other values of these. See `_persistence/upgrade.py`.
    min_row_width: int = 64
    hidden_ratio: int = 1  # a feed-forward layer's hidden width over the row's
    layer_norm: bool = False  # Muon bounds each update, and the norm would cost a fifth of a step
    scaled_heads: bool = True  # whether the column scales also reach the attention between attributes
    has_peers: bool = False  # whether "compact" has the term of `PeerAttention`, as "paper" always does
    district_size: int = 64  # in regions. A larger table is first cut into districts; with 0, never
    draws_in_full_cells: bool = True  # see `regions_around`

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is not type(getattr(Constants, name)) or not 0 <= value <= 2**16:
                raise ValueError(f"{name} cannot be {value!r}.")
