"""Attention whose logit is minus half the squared distance between a query and a key."""

import torch.nn.functional as F
from torch import Tensor

KEY_WIDTH = 16
OUT_OF_REACH = -1e20  # stands for -inf inside a dot product. Sharp keys reach logits far beyond -1e4


def key_bias(keys: Tensor, bias: Tensor | float = 0.0) -> Tensor:
    """The part of ``-‖query - key‖² / 2 + bias`` that depends on the key alone: (members, keys, 1)."""
    return (bias - 0.5 * keys.square().sum(-1)).clamp(min=OUT_OF_REACH)[..., None]


def attend_by_distance(queries: Tensor, memory: Tensor, allowed: Tensor | None = None) -> Tensor:
    """Average the rows of `memory` with weights ``softmax(-‖query - key‖² / 2 + bias)``.

    `memory` holds the keys, their `key_bias` and any further values side by side. Padding a query
    with a one and zeros turns that logit into a dot product, so fused attention can compute it.

    `allowed` is (blocks, queries, keys): rows are cut into that many blocks, which do not see each other.
    """
    width = memory.shape[-1]
    if memory.is_cuda:  # its fused kernels want a multiple of 8
        memory = F.pad(memory, (0, -width % 8))
    queries = F.pad(F.pad(queries, (0, 1), value=1.0), (0, memory.shape[-1] - queries.shape[-1] - 1))
    n_blocks = 1 if allowed is None else len(allowed)
    queries, memory = queries.unflatten(1, (n_blocks, -1)), memory.unflatten(1, (n_blocks, -1))
    mean = F.scaled_dot_product_attention(
        queries, memory, memory, None if allowed is None else allowed[None], scale=1.0
    )
    return mean.flatten(1, 2)[..., :width]
