"""From any earlier format to the current one. Values are spelt out, so no new default reaches them."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

State = dict[str, Any]

VERSION = 2

#: For each parameter that a release has lacked, the value that keeps its behaviour.
ADDED_PARAMETERS: dict[str, Any] = {}


def check_version(version: Any) -> None:
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"The model was saved in format {version} by a newer npt_sklearn, and this one reads formats up "
            f"to {VERSION}. Upgrade npt_sklearn."
        )


def upgrade(state: State) -> State:
    """The state of a model in the current format. The one given is left as it is."""
    check_version(state["version"])
    for version in range(state["version"], VERSION):
        state = _STEPS[version](state) | {"version": version + 1}
    return state


def upgrade_parameters(given: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Add those of an estimator's parameters, `names`, that it did not yet have when it was stored."""
    return {name: value for name, value in ADDED_PARAMETERS.items() if name in names} | dict(given)


def _from_format_1(state: State) -> State:
    constants = {
        "peer_group": 128,
        "peer_gain": 0.1,
        "scale_rate": 6.0,
        "logit_limit": 30.0,
        "region_overlap": 2,
        "kmeans_rows": 16_384,
        "kmeans_steps": 8,
    }
    renamed = {
        "trust": "vote_scale",
        "spread.weight": "quantile_head.weight",
        "spread.bias": "quantile_head.bias",
    }
    return state | {
        "settings": state["settings"] | {"constants": constants},
        "features": state["features"] | {"scaler": state["features"]["scaler"] | {"margin": 3.0}},
        "network": {renamed.get(name, name): weights for name, weights in state["network"].items()},
    }


_STEPS: dict[int, Callable[[State], State]] = {1: _from_format_1}
