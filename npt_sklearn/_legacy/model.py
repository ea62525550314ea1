"""The models of formats 1 and 2, and how a warm start makes a current one of them."""

from dataclasses import fields, replace
from typing import Any

from .._model.model import FittedModel
from .._model.read_out import ReadOut
from .._networks.network import Constants
from .._saved import saved, state_of
from .._settings import saved_network

#: The constants that no weight depends on, so that a warm start can give them today's values.
_RENEWED = "solved_rows", "read_out_rows", "has_peers", "district_size", "draws_in_full_cells"


@saved
class OldModel(FittedModel):
    """It explains a row against a blank one, and cannot be exported."""

    tag = "old model"


def made_current(model: FittedModel) -> FittedModel:
    """The model with its weights, and without the parts that are no longer trained: peers and a read-out."""
    if not isinstance(model, OldModel):
        return model
    constants = replace(model.settings.constants, **{name: getattr(Constants, name) for name in _RENEWED})
    settings = replace(model.settings, constants=constants)
    network = saved_network(state_of(model.network), settings, model.encoder.schema)
    read_out = ReadOut().trained_on(len(model.table.own)) if network.attends_locally else ReadOut()
    kept = {each.name: getattr(model, each.name) for each in fields(model) if each.init}
    renewed: dict[str, Any] = {
        "settings": settings,
        "network": network,
        "read_out": read_out,
        "spreading_guard": None,
        "regions": None,
    }
    return FittedModel(**kept | renewed)
