"""The attention blocks of the Set Transformer (Lee et al., 2019), from which the NPT is built."""

from ._blocks import ISAB, MAB, PMA, SAB, SetTransformer

__all__ = ["ISAB", "MAB", "PMA", "SAB", "SetTransformer"]
