"""Where a fit begins: from nothing, or from an earlier model. The stages do not know which."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from sklearn.utils import check_random_state

from .._encoding.declared import directions_of, offset_position
from .._encoding.features import FeatureEncoder
from .._legacy.model import made_current
from .._model.calibration import Calibration
from .._model.model import FittedModel
from .._model.read_out import ReadOut
from .._networks.network import Network
from .._networks.rows import Rows, Schema
from .._plan import Plan
from .._settings import SIZE_SETTINGS, Settings, build_network, resolve
from .._table.derived import Derived, Draft
from .._table.derived.offset import refuse_infinite
from .._table.encoder import DERIVED
from .._table.entities import find_entities
from .._table.inputs import FitInputs
from .._table.row_numbers import row_numbers
from .._table.seen import Seen
from .._table.split import Split
from .._table.timeline import Timeline
from .._targets.target import Target
from .._warnings import unchangeable
from ..nn._layers import drawing_from

if TYPE_CHECKING:
    from .prepare import Prepared


class FreshStart:
    def __init__(self, params: Mapping[str, Any]) -> None:
        self.params, self.seed = params, int(check_random_state(params["random_state"]).randint(2**31))
        self.history: list[dict[str, Any]] = []
        self.read_out, self.calibration, self.seen = ReadOut(), Calibration(), Seen.nothing()

    def timeline(self, inputs: FitInputs, target: Target) -> Timeline:
        return Timeline.find(inputs.frame, self.params).with_series(inputs, target, self.params)

    def features(self, inputs: FitInputs, target: Target, split: Split, timeline: Timeline) -> FeatureEncoder:
        """Only the labels that are not held out help to decide how a column is read."""
        has_labels = target.n_outputs and self.params["p_target"] != 1
        values = target.values(inputs.labels(target)) if has_labels else None
        weights = ~split.shared * inputs.relative_weights
        position, keys = timeline.position, timeline.keys or ()
        if (offset := offset_position(self.params, inputs.frame)) is not None:
            refuse_infinite(inputs.frame, offset)
        features = FeatureEncoder.fit(inputs.frame, self.params, values, weights, position, keys)
        if offset is not None:
            if getattr(features.columns[offset], "measure", None) != "number" or offset == position:
                raise ValueError(
                    f"offset_feature names {features.names[offset]!r}, which must hold plain numbers."
                )
            features = features.ignoring(inputs.frame, [offset])
        if values is None or timeline.in_order:
            return features
        return features.ignoring(inputs.frame, row_numbers(features, inputs.frame, values))

    def derive(self, name: str, draft: Draft) -> tuple[Derived | None, Draft]:
        return DERIVED[name].fit(draft)

    def settings(self, schema: Schema, n_rows: int, plan: Plan) -> Settings:
        return resolve(self.params, schema, n_rows, **_fixed_by(plan))

    def network(self, settings: Settings, schema: Schema, rows: Rows) -> Network:
        with drawing_from(torch.Generator().manual_seed(self.seed)):
            network = build_network(settings, schema)
            network.adapt_to(rows)
        return network

    def narrowed(self, split: Split, hashes: np.ndarray) -> Split:
        return split

    def entity_keys(self, prepared: "Prepared") -> tuple[int, ...]:
        """None are sought if the user has given groups or holds nothing out, or if there are series."""
        inputs, encoder = prepared.split.inputs, prepared.encoder
        is_settled = inputs.has_users_groups or not self.params["validation_fraction"]
        if is_settled or encoder.history or not encoder.target.n_outputs or self.params["p_target"] == 1:
            return ()
        return find_entities(encoder, prepared.rows, prepared.weights, barred={prepared.timeline.position})


class WarmStart:
    """It keeps the seed, and so the held-out rows; how the columns are read; and the network."""

    def __init__(self, params: Mapping[str, Any], earlier: FittedModel) -> None:
        self.params, self.seed, self.earlier = params, earlier.settings.seed, made_current(earlier)
        self.history, self.calibration = earlier.history, earlier.calibration
        self.read_out = self.earlier.read_out
        self.seen = earlier.seen  # It is None for a model of format 3 or earlier, which did not keep it.

    def timeline(self, inputs: FitInputs, target: Target) -> Timeline:
        timeline, history = Timeline.find(inputs.frame, self.params), self.earlier.encoder.history
        if history:
            known = replace(timeline, position=history.time_position, in_order=True)
            return replace(known, keys=list(history.keys), calendar=history.calendar)
        return timeline.with_series(inputs, target, {**self.params, "series_features": None})

    def features(self, inputs: FitInputs, target: Target, split: Split, timeline: Timeline) -> FeatureEncoder:
        """In time order, the time's scale grows to these rows."""
        features = self.earlier.encoder.features
        wanted = directions_of(self.params.get("monotonic_cst"), features.names)
        offset = self.earlier.encoder.offset
        if offset_position(self.params, inputs.frame) != (offset and offset.position):
            raise unchangeable("offset_feature")
        for j, column in enumerate(features.columns):
            if column.kind != "ignored" and getattr(column, "direction", 0) != wanted.get(j, 0):
                raise unchangeable("monotonic_cst")
        return features if timeline.orders is None else features.widened(inputs.frame, timeline.orders)

    def derive(self, name: str, draft: Draft) -> tuple[Derived | None, Draft]:
        part = getattr(self.earlier.encoder, name)
        return part.refit(draft) if part else (None, draft)

    def settings(self, schema: Schema, n_rows: int, plan: Plan) -> Settings:
        earlier, params = self.earlier.settings, self.params
        kept = {name: getattr(earlier, name) for name in ("architecture", *SIZE_SETTINGS)}
        if "dropout" not in earlier.adaptive and params["dropout"] == "auto":
            params = {**params, "dropout": kept["dropout"]}
        if changed := [name for name in kept if params.get(name, "auto") not in ("auto", kept[name])]:
            raise unchangeable(", ".join(changed))
        return resolve(params, schema, n_rows, **kept | _fixed_by(plan))

    def network(self, settings: Settings, schema: Schema, rows: Rows) -> Network:
        network = copy.deepcopy(self.earlier.network)
        # The target is this fit's, since a saved one has lost a callable loss.
        for module in network.modules():
            if hasattr(module, "schema"):
                vars(module)["schema"] = schema
        return network

    def narrowed(self, split: Split, hashes: np.ndarray) -> Split:
        if self.seen is None:
            return split
        trained = self.seen.by(self.earlier.settings.n_estimators, hashes)
        return replace(split, trained=trained, is_met=np.isin(hashes, self.seen.hashes))

    def entity_keys(self, prepared: "Prepared") -> tuple[int, ...]:
        return () if prepared.split.inputs.has_users_groups else self.earlier.entity_keys


Start = FreshStart | WarmStart


def _fixed_by(plan: Plan) -> dict[str, Any]:
    return {"device": str(plan.hardware.device), "precision": plan.hardware.precision, "seed": plan.seed}
