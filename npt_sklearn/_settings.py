"""From an estimator's parameters to the settings of one fit, and the network that they describe."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from ._networks.compact import CompactNetwork
from ._networks.network import Constants, Network, Size
from ._networks.paper import PaperNetwork
from ._networks.rows import Schema
from ._saved import State, restore_weights, saved
from .nn._layers import drawing_from

GROWN_STEPS = 3_000  # an automatic schedule may grow up to here, or further in a table of over 100,000 rows
LAMB_RATE = 0.01  # the share of a tensor's norm that a step may move it
_IMPUTER_DEFAULTS = {
    "embedding_dim": 8,
    "dropout": 0.05,
    "p_feature": 0.2,
    "adaptive": (),
    "max_context": 2_048,
}
SIZE_SETTINGS = "n_estimators", "embedding_dim", "n_layers", "n_heads", "dropout", "n_inducing", "constants"


@saved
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
    effort: float = 1.0
    planned_steps: int = 0  # the schedule's length at the start. It may grow, up to max_steps
    steps_for_rows: int = 0  # the length that a very large table may grow to
    rewinds: bool = False  # whether a fit that overfits goes back to its best weights, and cools down
    adaptive: tuple[str, ...] = ()  # the rates that follow the validation loss, from the values above
    constants: Constants = field(default=Constants(), repr=False)

    @property
    def region_rows(self) -> int:
        """The size of a region. The time to solve one grows with its cube, so `max_context` is bounded."""
        return min(self.max_context, self.constants.solved_rows or self.max_context)


def build_network(settings: Settings, schema: Schema) -> Network:
    size = Size(*(getattr(settings, name) for name in SIZE_SETTINGS))
    return _ARCHITECTURES[settings.architecture].network(schema, size)


def outline(settings: Settings, schema: Schema) -> Network:
    """A network with the shapes of its weights, and no memory for them."""
    with torch.device("meta"):
        return build_network(settings, schema)


def saved_network(state: State, settings: Settings, schema: Schema) -> Network:
    if settings.n_layers > len(state):
        raise ValueError(f"It claims {settings.n_layers} layers, but has weights for far fewer.")
    weights = restore_weights(state, like=outline(settings, schema))
    with drawing_from(torch.Generator()):
        network = build_network(settings, schema)
    network.load_state_dict(weights, assign=True)
    return network.eval()


def resolve(params: Mapping[str, Any], schema: Schema, n_rows: int, **fixed: Any) -> Settings:
    """Fill in each "auto" from the table's size. `fixed` has the device, seed and all else that is set."""
    on_gpu = fixed["device"].startswith("cuda")
    given = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in params.items()
        if name in Settings.__dataclass_fields__ and value != "auto"
    }
    automatic = _ARCHITECTURES[params["architecture"]].defaults(schema, n_rows, on_gpu, given | fixed)
    automatic["learning_rate"] = automatic["learning_rate"][given.get("optimizer", automatic["optimizer"])]
    automatic["adaptive"] = tuple(name for name in automatic["adaptive"] if name not in given)
    if "max_steps" in given:
        automatic["planned_steps"] = given["max_steps"]
    if "embedding_dim" in given:
        automatic["n_heads"] = math.gcd(automatic["n_heads"], given["embedding_dim"])
    elif "n_heads" in given:
        automatic["embedding_dim"] += -automatic["embedding_dim"] % given["n_heads"]
    automatic["validation_split"] = "random"
    values = automatic | given | fixed
    values["batch_size"] = min(values["batch_size"], n_rows)
    if values["p_feature"] == 0:  # no cell is hidden, so there is no feature loss to weigh
        values["feature_loss_weight"] = 0.0
    settings = Settings(**values)
    _check_combination(settings, schema, given)
    return settings


def _compact_defaults(schema: Schema, n_rows: int, gpu: bool, given: Mapping[str, Any]) -> dict[str, Any]:
    """The numbers were chosen by error and time on the development tables of docs/benchmarks.md."""
    thousands = min(n_rows / 1000, 64)
    batch_size = min(64 * max(round(3.44 * thousands**0.3 * (2 if gpu else 1)), 1), n_rows)
    steps = max(137 * max(thousands, 0.2) ** (1 / 3), 75 * thousands**0.57, 27 * thousands)
    if not schema.n_outputs:  # an imputer learns every column, and each from a fifth of a batch
        steps *= 5
    small = n_rows < 2000 and schema.n_columns <= 200  # on such a table, more members are cheap and help most
    large = n_rows > 20_000
    has_room = gpu and n_rows <= 200_000  # With more rows, 16 members would outgrow an ONNX file.
    usual_members = 16 if has_room else 6 if small else 4 if large else schema.target.usual_members
    members, depth, stretch = _spend_effort(given, usual_members, small)
    planned_steps = max(round(steps * stretch), 1)
    max_growth = 1 + (2.8 + thousands / 10) / max(given["effort"], 1)
    grown_steps = min(round(planned_steps * max_growth), GROWN_STEPS)
    row_steps = round(planned_steps * (n_rows / 1000 / thousands) ** 0.65)
    rate = 0.02 * min(stretch ** (-1 / 3), 1)  # a longer schedule gets a lower rate
    defaults = {
        "n_estimators": members,
        "embedding_dim": 8 if (large or given["effort"] >= 2) and schema.n_columns <= 200 else 4,
        "n_layers": 2 * depth,
        "n_heads": 2,
        "dropout": 0.1,
        "p_feature": 0.01,
        "p_target": 0.05,
        "feature_loss_weight": 0.1,
        "adaptive": ("dropout", "p_feature", "weight_decay"),
        "planned_steps": planned_steps,
        "max_steps": max(grown_steps, row_steps, planned_steps),
        "steps_for_rows": row_steps,
        "batch_size": batch_size,
        "learning_rate": {"muon": rate, "adamw": 2 / 3 * rate, "lamb": LAMB_RATE},
        "weight_decay": round(0.2 / max(thousands, 1), 3),
        "optimizer": "muon",
        "rewinds": True,
        "max_context": 2_048 if n_rows <= 2_048 else 512 if large else 1_024,
    }
    return defaults if schema.n_outputs else defaults | _IMPUTER_DEFAULTS


def _spend_effort(given: Mapping[str, Any], usual_members: int, small: bool) -> tuple[int, int, float]:
    """Effort buys depth first, then members, above all on small tables. The rest multiplies the steps."""
    depth = 2 if given["effort"] >= 8 and not small and "n_layers" not in given else 1
    left, members = given["effort"] / depth, usual_members
    if "n_estimators" not in given:
        members = max(round(usual_members * left ** (0.7 if small else 0.3)), 1)
    return members, depth, left * usual_members / members


def _paper_defaults(schema: Schema, n_rows: int, gpu: bool, given: Mapping[str, Any]) -> dict[str, Any]:
    # The weights grow with the square of columns × embedding_dim, so wide tables get narrow cells.
    embedding_dim = 16 if schema.n_columns <= 16 else 8 if schema.n_columns <= 48 else 4
    steps = max(int(given["effort"] * np.clip(2000 * (n_rows / 1000) ** 0.5, 500, 4000)), 1)
    return {
        "n_estimators": 1,
        "embedding_dim": embedding_dim * (2 if gpu else 1),
        "n_layers": 4,
        "n_heads": min(4, embedding_dim // 4),
        "dropout": 0.0,
        "p_feature": 0.15,
        "p_target": 0.5,
        "feature_loss_weight": 1.0,
        "adaptive": (),
        "planned_steps": steps,
        "max_steps": steps,
        "batch_size": 2048 if gpu else 512,
        "learning_rate": {"muon": 6e-3, "adamw": 2e-3, "lamb": LAMB_RATE},
        "weight_decay": 0.0,
        "optimizer": "adamw",
        "max_context": 4096,
    }


class _Architecture(NamedTuple):
    network: type[CompactNetwork | PaperNetwork]
    defaults: Callable[[Schema, int, bool, Mapping[str, Any]], dict[str, Any]]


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
    if schema.constraints and settings.architecture == "paper":
        raise ValueError(
            "monotonic_cst needs architecture='compact': in 'paper', every column takes part in the "
            "attention between datapoints, which cannot be made monotone."
        )
    if schema.mean_value and settings.architecture == "paper":
        raise ValueError(
            "offset_feature needs architecture='compact'. Set that, or leave offset_feature=None."
        )
    if settings.p_target == 0 and not _ARCHITECTURES[settings.architecture].network.scores_context:
        raise ValueError(
            f"p_target must be above 0 with architecture={settings.architecture!r}, which learns only from "
            "the rows whose label is withheld. To hide all labels, set p_target=1."
        )
    if given.get("batch_size") == 1:
        raise ValueError("batch_size must be at least 2, since a batch is also the context of its rows.")
    if settings.p_feature == 0 and not schema.n_outputs:
        raise ValueError("p_feature must be above 0, since an imputer learns from the cells that it hides.")
