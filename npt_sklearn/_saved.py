"""A model's parts as a saved state, which has only JSON values and arrays, and back.

A part is a class that is marked `@saved`. Unless it writes its own state, it is a dataclass, and its state
has an entry for each field. So to rename a field changes the format.
"""

from collections.abc import Hashable
from dataclasses import fields
from functools import cache
from numbers import Real
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import torch

from ._packing import pack_value, unpack_value

State = dict[str, Any]
T = TypeVar("T", bound=type)

PARTS: list[type] = []


def saved(part: T) -> T:
    """Mark a class as a part of the saved format. No other is ever written to a file, or built from one."""
    PARTS.append(part)
    return part


def state_of(value: Any, annotation: Any = None) -> Any:
    """A part may write its own state, in `get_state`. One that has a `tag` adds it, as its "type"."""
    if annotation in (Any, Hashable):
        return pack_value(value)
    if type(value) in PARTS:
        return value.get_state() if hasattr(value, "get_state") else fields_state(value)
    if isinstance(value, torch.nn.Module):
        return {name: state_of(tensor) for name, tensor in value.state_dict().items()}
    if isinstance(value, torch.Tensor | np.ndarray):
        return value if isinstance(value, np.ndarray) else value.cpu().numpy()
    if isinstance(value, dict):
        return {key: pack_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | frozenset):
        return list(map(state_of, value, _item_types(_options(annotation)[0], len(value))))
    return pack_value(value)


def fields_state(part: Any) -> State:
    types = _field_types(part.__class__)
    state = {name: state_of(getattr(part, name), kind) for name, kind in types.items()}
    return state | {"type": part.tag} if hasattr(part, "tag") else state


def restore(annotation: Any, state: Any) -> Any:
    """Undoes `state_of`. It builds only what the annotation allows, whatever the state asks for."""
    if state is None and NoneType in get_args(annotation):
        return None
    kind, *others = _options(annotation)
    allowed = [part for part in PARTS if any(base in (kind, *others) for base in part.__mro__)]
    if allowed:
        part: Any = {getattr(part, "tag", None): part for part in allowed}[_checked(state, dict).get("type")]
        return part.from_state(state) if hasattr(part, "from_state") else restore_fields(part, state)
    if kind in (np.ndarray, torch.Tensor):
        array = np.array(_checked(state, np.ndarray), order="C")  # a copy: joblib may give a read-only map
        return array if kind is np.ndarray else torch.from_numpy(array)
    if (container := get_origin(kind)) is dict:
        return {key: unpack_value(item) for key, item in _checked(state, dict).items()}
    if container in (list, tuple, frozenset):
        return container(map(restore, _item_types(kind, len(_checked(state, list | tuple))), state))
    return _checked(unpack_value(state), {Any: object, float: Real}.get(kind, kind))


def restore_fields(kind: Any, state: State, **given: Any) -> Any:
    """Every field that is not `given` must be in the state, so that no new default reaches an old model."""
    types = {name: annotation for name, annotation in _field_types(kind).items() if name not in given}
    return kind(**{name: restore(annotation, state[name]) for name, annotation in types.items()}, **given)


def restore_weights(state: State, like: torch.nn.Module) -> dict[str, torch.Tensor]:
    weights = {name: restore(torch.Tensor, state[name]) for name in like.state_dict()}
    for name, expected in like.state_dict().items():
        if weights[name].shape != expected.shape:
            raise ValueError(f"The saved {name!r} should be an array of shape {tuple(expected.shape)}.")
    return weights


@cache
def _field_types(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind)
    kept = (field.name for field in fields(kind) if field.init and field.metadata.get("saved", True))
    return {name: hints[name] for name in kept}


def _options(annotation: Any) -> list[Any]:
    is_union = get_origin(annotation) in (Union, UnionType)
    return [each for each in get_args(annotation) if each is not NoneType] if is_union else [annotation]


def _item_types(container: Any, n_items: int) -> list[Any]:
    types = [each for each in get_args(container) if each is not ...]
    types = types * n_items if len(types) == 1 else types
    if len(types) != n_items:
        raise TypeError(f"{container} does not give the types of {n_items} items.")
    return types


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"A saved value should be of {kind}, but is {value!r:.40}.")
    return value
