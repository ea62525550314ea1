"""Classifying a shape from points on its surface (Lee et al., 2019, section 5.5), and the cost of large sets.

Departures: ten generated solids for ModelNet40, each stretched, turned at random and blurred; width 32 for
256; 1,500 steps at three times the rate; no dropout; no run with 5,000 points. The figures are not comparable
with the paper's.
"""

import math
import time
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor, nn

from npt_sklearn.nn import ISAB, SAB

from . import Options, Report, Row, logged
from .sets import N_HEADS, set_model, train

WIDTH, STEPS, RATE = 32, 1_500, 3e-3
BATCHES = {100: 32, 1_000: 16}  # points in a cloud: clouds in a batch
MODELS = ("rFF + max", "ISAB(16) + max", "ISAB(16) + PMA")
TIMED_SIZES = (1_000, 2_000, 4_000, 8_000, 16_000)

# A solid is an outline, as (radius, height) at five points, swept around a polygon with some number of sides.
BOX = ((0, -1), (1, -1), (1, 0), (1, 1), (0, 1))
SPIRE = ((0, -1), (1, -1), (0.67, -0.33), (0.33, 0.33), (0, 1))
DIAMOND = ((0, -1), (0.5, -0.5), (1, 0), (0.5, 0.5), (0, 1))
HOURGLASS = ((1, -1), (0.6, -0.5), (0.2, 0), (0.6, 0.5), (1, 1))
RING = ((0.5, -0.3), (1, -0.3), (1, 0.3), (0.5, 0.3), (0.5, -0.3))
OUTLINES = torch.tensor([BOX, SPIRE, DIAMOND, HOURGLASS, RING]).repeat(2, 1, 1)
SIDES = torch.tensor([4, 64]).repeat_interleave(5)


def draw(n_clouds: int, n_points: int) -> tuple[Tensor, Tensor]:
    """Clouds (clouds, points, 3) and their classes."""
    classes = torch.randint(len(SIDES), (n_clouds,))
    outline, segment = (
        OUTLINES[classes],
        (torch.arange(n_clouds)[:, None], torch.randint(4, (n_clouds, n_points))),
    )
    on_outline = outline[:, :-1][segment].lerp(outline[:, 1:][segment], torch.rand(n_clouds, n_points, 1))
    angle, wedge = 2 * math.pi * torch.rand(n_clouds, n_points), 2 * math.pi / SIDES[classes, None]
    radius = on_outline[..., 0] * (wedge / 2).cos() / (angle % wedge - wedge / 2).cos()
    points = torch.stack([radius * angle.cos(), radius * angle.sin(), on_outline[..., 1]], -1)
    stretch, turn = 0.75 + 0.5 * torch.rand(n_clouds, 1, 3), torch.linalg.qr(torch.randn(n_clouds, 3, 3)).Q
    return 2 * (points * stretch @ turn + 0.02 * torch.randn_like(points)), classes


def loss(n_points: int, model: nn.Module) -> Tensor:
    clouds, classes = draw(BATCHES[n_points], n_points)
    return F.cross_entropy(model(clouds), classes)


@torch.no_grad()
def seconds(block: nn.Module, size: int) -> float:
    """The quickest of five passes over one set."""
    points, times = torch.randn(1, size, WIDTH), []
    for _ in range(5):
        began = time.perf_counter()
        block(points)
        times.append(time.perf_counter() - began)
    return min(times)


def run(options: Options) -> Report:
    rows = []
    for n_points in BATCHES:
        test = [draw(20, n_points) for _ in range(options.steps(100))]
        for name in MODELS:
            model = set_model(name, nn.Linear(3, WIDTH), WIDTH, len(SIDES))
            train(model, partial(loss, n_points), options.steps(STEPS), RATE)
            right = torch.cat([model(clouds).argmax(1) == classes for clouds, classes in test])
            rows.append(logged({"points": n_points, "model": name, "accuracy": right.float().mean().item()}))

    blocks = {"ISAB": ISAB(WIDTH, N_HEADS, 16), "SAB": SAB(WIDTH, N_HEADS)}
    sizes = [size // 100 if options.quick else size for size in TIMED_SIZES]
    times = [
        {"points": size} | {name: seconds(block, size) for name, block in blocks.items()} for size in sizes
    ]
    headline = {"accuracy": rows[-1]["accuracy"], "pooling_accuracy": rows[-len(MODELS)]["accuracy"]}
    for name in blocks:  # time grows as the size to this power
        slope = np.polyfit(np.log(sizes), np.log([row[name] for row in times]), 1)[0]
        headline[f"{name.lower()}_exponent"] = float(slope)
    return Report(headline, {"models": rows, "seconds": times}, plot(times))


def plot(times: list[Row]) -> Figure:
    figure = Figure((9, 3.4), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False)[0]
    for ax, cloud in zip(
        left.subplots(2, 3, subplot_kw={"projection": "3d"}).flat, draw(6, 1_000)[0], strict=True
    ):
        ax.scatter(*cloud.T.numpy(), s=1)
        ax.set_box_aspect((1, 1, 1), zoom=1.3)
        ax.set_axis_off()
    ax = right.subplots()
    for name in ("SAB", "ISAB"):
        ax.loglog([row["points"] for row in times], [row[name] for row in times], "o-", label=name)
    ax.set(xlabel="Points in the set", ylabel="Seconds for one block")
    ax.legend()
    return figure
