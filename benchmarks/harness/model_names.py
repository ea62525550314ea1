"""The syntax of ``--models`` and ``--param``."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from . import InputError
from .models import Model, get_model

WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_models(text: str, our_params: Mapping[str, Any]) -> list[Model]:
    """Read a list such as ``npt,npt(transductive=False),hgb``. Each model is named as it was written."""
    models = []
    for label in dict.fromkeys(_split(text)):
        match = re.fullmatch(r"([^()\s]+)(?:\((.*)\))?", label, re.DOTALL)
        if match is None:
            raise InputError(f"Cannot read the model {label!r}. Write a variant like 'npt(n_layers=2)'.")
        name, params = match[1], parse_params(_split(match[2] or ""))
        model = get_model(name, **params)
        if model.is_ours:
            model = get_model(name, **{**our_params, **params})
        models.append(replace(model, name=label))
    if not models:
        raise InputError("--models is empty. Name at least one, such as npt.")
    return models


def parse_params(assignments: Iterable[str]) -> dict[str, Any]:
    """Read ``NAME=VALUE`` pairs. A value is a Python literal, or else text."""
    params = {}
    for assignment in assignments:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if not name.isidentifier() or not value:
            raise InputError(f"Expected NAME=VALUE, such as max_steps=500, but got {assignment!r}.")
        try:
            params[name] = ast.literal_eval(value)
        except (SyntaxError, ValueError):
            params[name] = WORDS.get(value.lower(), value)
    return params


def _split(text: str) -> list[str]:
    """Cut at the commas that are outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]
