"""A model's parts as a saved state, which has only JSON values and arrays, and back.

A part is a dataclass, and its state has an entry for each field. So to rename a field changes the format.
"""

import datetime as dt
import math
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from numbers import Real
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import torch

State = dict[str, Any]

_pickling = ContextVar("pickling", default=False)


def state_of(value: Any, annotation: Any = None) -> Any:
    """A part may write its own state, in `get_state`. One that has a `tag` adds it, as its "type"."""
    if annotation in (Any, Hashable):
        return pack_value(value)
    if hasattr(value, "get_state"):
        return value.get_state()
    if is_dataclass(value):
        return fields_state(value)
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
    if hasattr(kind, "__subclasses__") and isinstance(state, dict) and "type" in state:
        kinds = [kind, *others, *kind.__subclasses__()]
        kind = {getattr(each, "tag", None): each for each in kinds}[state["type"]]
    if hasattr(kind, "from_state"):
        return kind.from_state(state)
    if is_dataclass(kind):
        return restore_fields(kind, state)
    if kind in (np.ndarray, torch.Tensor):
        array = np.array(_checked(state, np.ndarray), order="C")  # a copy: joblib may give a read-only map
        return array if kind is np.ndarray else torch.from_numpy(array)
    if (container := get_origin(kind)) is dict:
        return {key: unpack_value(item) for key, item in state.items()}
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
    return {field.name: hints[field.name] for field in fields(kind) if field.init}


def _options(annotation: Any) -> list[Any]:
    is_union = get_origin(annotation) in (Union, UnionType)
    return [each for each in get_args(annotation) if each is not NoneType] if is_union else [annotation]


def _item_types(container: Any, n_items: int) -> list[Any]:
    types = [each for each in get_args(container) if each is not ...]
    return types * n_items if len(types) == 1 else types


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"A saved value should be of {kind}, but is {value!r:.40}.")
    return value


class _Codec(NamedTuple):
    """Takes a value apart into simpler values, and puts it together again."""

    type: type
    split: Callable[[Any], tuple[Any, ...]]
    join: Callable[..., Any]


def _zone(value: Any) -> str | dt.timedelta | None:
    """A time zone by its name (zoneinfo, pytz) or, failing that, by its offset."""
    return getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None) or value.utcoffset()


def _tzinfo(zone: str | dt.timedelta | None) -> dt.tzinfo | None:
    return None if zone is None else ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(zone)


def _split_clock(value: dt.datetime | dt.time) -> tuple[Any, ...]:
    return value.replace(tzinfo=None).isoformat(), _zone(value), value.fold


def _join_clock(cls: Any) -> Callable[..., Any]:
    return lambda text, zone, fold: cls.fromisoformat(text).replace(tzinfo=_tzinfo(zone), fold=fold)


def _join_timestamp(utc: np.datetime64, zone: str | dt.timedelta | None) -> pd.Timestamp:
    return pd.Timestamp(utc) if zone is None else pd.Timestamp(utc, tz="UTC").tz_convert(_tzinfo(zone))


def _join_numpy(dtype: str, raw: bytes) -> np.generic:
    if not re.fullmatch(r"[<>|]([biuf]\d\d?|[mM]8(\[\w+\])?)", dtype):
        raise ValueError(f"{dtype!r} is not the dtype of a number or a time.")
    (value,) = np.frombuffer(raw, dtype=dtype)
    return value


_CODECS = {
    "int": _Codec(int, lambda v: (hex(v),), lambda text: int(text, 16)),
    "float": _Codec(float, lambda v: (repr(v),), float),
    "bytes": _Codec(bytes, lambda v: (v.hex(),), bytes.fromhex),
    "tuple": _Codec(tuple, tuple, lambda *items: items),
    "frozenset": _Codec(frozenset, lambda v: tuple(sorted(v, key=repr)), lambda *items: frozenset(items)),
    "decimal": _Codec(Decimal, lambda v: (str(v),), Decimal),
    "fraction": _Codec(Fraction, lambda v: v.as_integer_ratio(), lambda top, bottom: Fraction(top, bottom)),
    "uuid": _Codec(UUID, lambda v: (v.hex,), UUID),
    "date": _Codec(dt.date, lambda v: (v.isoformat(),), dt.date.fromisoformat),
    "datetime": _Codec(dt.datetime, _split_clock, _join_clock(dt.datetime)),
    "time": _Codec(dt.time, _split_clock, _join_clock(dt.time)),
    "timedelta": _Codec(dt.timedelta, lambda v: (v.days, v.seconds, v.microseconds), dt.timedelta),
    "pandas.timestamp": _Codec(pd.Timestamp, lambda v: (v.to_datetime64(), _zone(v)), _join_timestamp),
    "pandas.timedelta": _Codec(pd.Timedelta, lambda v: (v.to_timedelta64(),), pd.Timedelta),
    "pandas.period": _Codec(
        pd.Period,
        lambda v: (v.ordinal, v.freqstr),
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "pandas.interval": _Codec(pd.Interval, lambda v: (v.left, v.right, v.closed), pd.Interval),
    "pandas.na": _Codec(type(pd.NA), lambda v: (), lambda: pd.NA),
    "pandas.nat": _Codec(type(pd.NaT), lambda v: (), lambda: pd.NaT),
    "numpy.str": _Codec(np.str_, lambda v: (str(v),), np.str_),
    "numpy.bytes": _Codec(np.bytes_, lambda v: (v.hex(),), lambda text: np.bytes_(bytes.fromhex(text))),
    "numpy": _Codec(np.generic, lambda v: (v.dtype.str, v.tobytes()), _join_numpy),
}
_TAGS = {codec.type: tag for tag, codec in _CODECS.items()}


def _is_plain(value: Any) -> bool:
    """Whether every JSON reader keeps the value as it is."""
    if type(value) is int:
        return abs(value) <= 2**53
    return value is None or type(value) in (str, bool) or (type(value) is float and math.isfinite(value))


@contextmanager
def pickling() -> Iterator[None]:
    """Let values of any other type through as they are, since pickle can carry them."""
    token = _pickling.set(True)
    try:
        yield
    finally:
        _pickling.reset(token)


def pack_value(value: Any) -> Any:
    """The value itself if JSON has its type; else a list of a tag and the value's packed parts."""
    if _is_plain(value):
        return value
    is_numpy = isinstance(value, np.generic) and value.dtype.kind in "biufmM"
    tag = "numpy" if is_numpy else _TAGS.get(type(value))
    if tag is None and _pickling.get():
        return ["object", value]
    if tag is None:
        raise TypeError(
            f"Cannot save {value!r:.80}, of type {type(value).__name__}. Labels, levels and names must "
            "be text, numbers, booleans, dates, times, intervals or tuples of them; convert it, for example "
            "with .astype(str), and fit again."
        )
    return [tag, *map(pack_value, _CODECS[tag].split(value))]


def unpack_value(packed: Any) -> Any:
    """Undoes `pack_value`. It builds only the types above, and raises ValueError for anything else."""
    try:
        value = _unpack(packed)
        hash(value)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"A saved label, level or name is not valid: {error}") from error
    return value


def _unpack(packed: Any) -> Any:
    if _is_plain(packed):
        return packed
    if not isinstance(packed, list):
        raise TypeError(f"expected a tagged list, got {type(packed).__name__}")
    tag, *parts = packed
    if tag == "object" and _pickling.get():
        return parts[0]
    return _CODECS[tag].join(*map(_unpack, parts))
