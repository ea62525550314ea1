"""The numbers that shape a model's answers and are no parameter of the estimators."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    """Each model stores its own, so changing a default here alters only new fits."""

    peer_group: int = 128  # test rows see each other in groups of this size
    peer_gain: float = (
        0.1  # their term learns slowly, so that where peers have nothing to tell it stays near 0
    )
    scale_rate: float = 6.0  # column scales learn this much faster: soft feature selection, as in RealMLP
    logit_limit: float = 30.0  # keeps exp finite without a pass that finds each column's largest logit
    region_overlap: int = 2  # a region has room for this many times its own rows
    kmeans_rows: int = 16_384
    kmeans_steps: int = 8

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is not type(getattr(Constants, name)) or not 0 <= value <= 2**16:
                raise ValueError(f"{name} cannot be {value!r}.")
