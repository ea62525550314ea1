"""From an estimator's parameters to the frozen settings of one fit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ._networks.compact import CompactNetwork
from ._networks.constants import Constants
from ._networks.network import Network, Size
from ._networks.paper import PaperNetwork
from ._networks.rows import Schema

NETWORK_SETTINGS = (
    "n_estimators",
    "embedding_dim",
    "n_layers",
    "n_heads",
    "dropout",
    "n_inducing",
    "constants",
)


@dataclass(frozen=True)
class Settings:
    """The parameters of a fit, with every "auto" resolved."""

    architecture: str
    n_estimators: int
    embedding_dim: int
    n_layers: int
    n_heads: int
    dropout: float
    n_inducing: int | None
    p_feature: float
    p_target: float
    feature_loss_weight: float
    max_steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    optimizer: str
    validation_fraction: float
    validation_split: str
    max_time: float | None
    max_context: int
    device: str
    precision: str
    seed: int
    constants: Constants = field(default=Constants(), repr=False)


def build_network(settings: Settings, schema: Schema) -> Network:
    size = Size(*(getattr(settings, name) for name in NETWORK_SETTINGS))
    return _ARCHITECTURES[settings.architecture].network(schema, size)


def resolve(params: Mapping[str, Any], schema: Schema, n_rows: int, **runtime: Any) -> Settings:
    """Fill in each "auto" from the table's size. `runtime` gives the device, precision and seed."""
    on_gpu = runtime["device"].startswith("cuda")
    automatic = _ARCHITECTURES[params["architecture"]].defaults(schema, n_rows, on_gpu)
    given = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in params.items()
        if name in Settings.__dataclass_fields__ and value != "auto"
    }
    if given.get("optimizer") == "lamb":  # its rate is the share of a tensor's norm that a step may move it
        automatic["learning_rate"] = 0.01
    if "embedding_dim" in given:
        automatic["n_heads"] = math.gcd(automatic["n_heads"], given["embedding_dim"])
    elif "n_heads" in given:
        automatic["embedding_dim"] += -automatic["embedding_dim"] % given["n_heads"]
    values = automatic | given | runtime
    values["batch_size"] = min(values["batch_size"], n_rows)
    if values["p_feature"] == 0:  # no cell is hidden, so there is no feature loss to weigh
        values["feature_loss_weight"] = 0.0
    settings = Settings(**values)
    _check_combination(settings, schema, given)
    return settings


def _compact_defaults(schema: Schema, n_rows: int, gpu: bool) -> dict[str, Any]:
    thousands = min(n_rows / 1000, 64)
    batch_size = min(int(220 * thousands**0.3 * (2 if gpu else 1)), n_rows)
    max_steps = int(max(600 * max(thousands, 0.2) ** (1 / 3), 330 * thousands**0.57))
    members = 8 if schema.classify else 6  # averaging does more for log loss than for squared error
    if n_rows < 2000 and schema.n_columns <= 200:  # where members are cheap, and differ most
        members += 4
    return {
        "n_estimators": 16 if gpu else members,
        "embedding_dim": 8,
        "n_layers": 2,
        "n_heads": 2,
        "dropout": 0.125,
        "p_feature": 0.01 if schema.n_outputs else 0.2,
        "p_target": 0.05,
        "feature_loss_weight": 0.1,
        "max_steps": max_steps,
        "batch_size": batch_size // 16 * 16 if batch_size >= 64 else batch_size,
        "learning_rate": 4.5e-3,
        "weight_decay": round(0.2 / max(thousands, 1), 3),
        "optimizer": "adamw",
        "max_context": 65_536 if gpu else 16_384,
    }


def _paper_defaults(schema: Schema, n_rows: int, gpu: bool) -> dict[str, Any]:
    # The weights grow with the square of columns × embedding_dim, so wide tables get narrow cells.
    embedding_dim = 16 if schema.n_columns <= 16 else 8 if schema.n_columns <= 48 else 4
    return {
        "n_estimators": 1,
        "embedding_dim": embedding_dim * (2 if gpu else 1),
        "n_layers": 4,
        "n_heads": min(4, embedding_dim // 4),
        "dropout": 0.0,
        "p_feature": 0.15,
        "p_target": 0.5,
        "feature_loss_weight": 1.0,
        "max_steps": int(np.clip(2000 * (n_rows / 1000) ** 0.5, 500, 4000)),
        "batch_size": 2048 if gpu else 512,
        "learning_rate": 2e-3,
        "weight_decay": 0.0,
        "optimizer": "adamw",
        "max_context": 4096,
    }


class _Architecture(NamedTuple):
    network: type[CompactNetwork | PaperNetwork]
    defaults: Callable[[Schema, int, bool], dict[str, Any]]


_ARCHITECTURES = {
    "compact": _Architecture(CompactNetwork, _compact_defaults),
    "paper": _Architecture(PaperNetwork, _paper_defaults),
}


def _check_combination(settings: Settings, schema: Schema, given: Mapping[str, Any]) -> None:
    if settings.embedding_dim % settings.n_heads:
        raise ValueError(
            f"n_heads must divide embedding_dim, got n_heads={settings.n_heads} "
            f"and embedding_dim={settings.embedding_dim}."
        )
    if settings.architecture != "paper" and settings.n_inducing is not None:
        raise ValueError("n_inducing needs architecture='paper'. Set that, or leave n_inducing=None.")
    if settings.p_target == 0 and not _ARCHITECTURES[settings.architecture].network.scores_context:
        raise ValueError(
            f"p_target must be above 0 with architecture={settings.architecture!r}, which learns only from "
            "the rows whose label is withheld. To hide all labels, set p_target=1."
        )
    if given.get("batch_size") == 1:
        raise ValueError("batch_size must be at least 2, since a batch is also the context of its rows.")
    if settings.p_feature == 0 and not schema.n_outputs:
        raise ValueError("p_feature must be above 0, since an imputer learns from the cells that it hides.")
