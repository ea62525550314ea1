"""One training step of "paper" against a plain float32 NPT written from the formulas, at the same size.

A step is masking, both passes and AdamW. Ours also pays for skorch, the test-batch term, the quantile head
and the running average of the weights. Neither has dropout.
"""

import math
import time

import torch
from torch import Tensor, nn

from npt_sklearn import NPTRegressor

from . import Options, Report, logged

N_LAYERS, N_HEADS, STEPS = 4, 4, 30
SIZES = ((512, 9, 16), (2_048, 9, 16), (512, 31, 8))  # rows, columns with the target, width of a cell


class Block(nn.Module):
    """Equations 1 to 5 of Kossen et al. (2021)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix, self.skip = (nn.Linear(width, width) for _ in range(5))
        self.norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        q, k, v = (
            f(normed).unflatten(2, (N_HEADS, -1)).transpose(1, 2) for f in (self.query, self.key, self.value)
        )
        attended = (q @ k.mT / math.sqrt(x.shape[-1])).softmax(-1) @ v
        h = self.skip(x) + self.mix(attended.transpose(1, 2).flatten(2))
        return h + self.feed_forward(h)


class PlainNPT(nn.Module):
    def __init__(self, n_columns: int, width: int) -> None:
        super().__init__()
        self.embeddings = nn.ModuleList(nn.Linear(2, width) for _ in range(n_columns))
        self.positions = nn.Parameter(torch.randn(n_columns, width))
        self.blocks = nn.ModuleList(Block(width if i % 2 else n_columns * width) for i in range(N_LAYERS))
        self.heads = nn.ModuleList(nn.Linear(width, 1) for _ in range(n_columns))

    def forward(self, table: Tensor, hidden: Tensor) -> Tensor:
        cells = torch.stack([table * ~hidden, hidden], -1)
        h = torch.stack([embed(cells[:, j]) for j, embed in enumerate(self.embeddings)], 1) + self.positions
        for i, block in enumerate(self.blocks):
            h = block(h) if i % 2 else block(h.flatten(1)[None]).view(h.shape)
        return torch.cat([head(h[:, j]) for j, head in enumerate(self.heads)], 1)


def plain_seconds(table: Tensor, width: int, steps: int) -> float:
    network = PlainNPT(table.shape[1], width)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    rates = torch.tensor([0.15] * (table.shape[1] - 1) + [0.5])
    began = time.perf_counter()
    for _ in range(steps):
        hidden = torch.rand(table.shape) < rates
        errors = (network(table, hidden) - table).square()
        optimiser.zero_grad()
        (errors[:, -1][hidden[:, -1]].mean() + errors[:, :-1][hidden[:, :-1]].mean()).backward()
        optimiser.step()
    return (time.perf_counter() - began) / steps


def our_seconds(table: Tensor, width: int, steps: int) -> float:
    model = NPTRegressor(
        architecture="paper",
        embedding_dim=width,
        n_layers=N_LAYERS,
        n_heads=N_HEADS,
        batch_size=len(table),
        max_steps=steps,
        validation_fraction=0,
        device="cpu",
        precision="float32",
        random_state=0,
    )
    model.fit(table[:, :-1].numpy(), table[:, -1].numpy())
    return sum(epoch["dur"] for epoch in model.history_) / model.n_steps_


def run(options: Options) -> Report:
    rows = []
    for n_rows, n_columns, width in SIZES:
        table = torch.randn(n_rows // 16 if options.quick else n_rows, n_columns)
        turns = [
            [timer(table, width, options.steps(STEPS)) for timer in (our_seconds, plain_seconds)]
            for _ in range(2)
        ]
        ours, plain = map(min, zip(*turns, strict=True))
        size = {"rows": len(table), "columns": n_columns, "cell width": width}
        rows.append(
            logged(size | {"ours, ms": 1000 * ours, "plain, ms": 1000 * plain, "ratio": ours / plain})
        )
    return Report({"ratio": rows[0]["ratio"]}, {"sizes": rows})
