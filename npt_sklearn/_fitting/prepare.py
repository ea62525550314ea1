"""The first stage of a fit: from the user's table to encoded rows. No later stage reads a column."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from torch import Tensor

from .._encoding.columns.children import Children
from .._encoding.declared import offset_position
from .._encoding.features import Cells
from .._networks.rows import Rows
from .._plan import Plan
from .._table.data_warnings import warn_of_training_table
from .._table.derived import Batch, Draft
from .._table.duplicates import merge_copies
from .._table.encoder import DERIVED, RowEncoder
from .._table.inputs import FitInputs, errors_in
from .._table.seen import row_hashes
from .._table.split import Split
from .._table.stored import StoredTable
from .._table.timeline import Timeline
from .._targets.target import Target
from .start import Start


@dataclass(frozen=True)
class Prepared:
    encoder: RowEncoder
    rows: Rows  # The distinct rows of X come first, then those of X_val, then those of X_unlabeled.
    weights: Tensor
    split: Split
    timeline: Timeline
    hashes: np.ndarray  # By these, a warm start knows the rows again.
    stored: StoredTable  # It has every row, the copies included.


def prepare(given: FitInputs, target: Target, start: Start, plan: Plan) -> Prepared:
    params = start.params
    # 1. Merge the copies of rows, order them in time, and draw the split, which hides the held-out labels.
    inputs, places = merge_copies(given, target)
    timeline = start.timeline(inputs, target)
    inputs, new_places = timeline.put_in_order(inputs)
    target = target.in_time_order(inputs.y) if timeline.in_order else target
    split = Split.draw(inputs, target, timeline, params["validation_fraction"], plan.seed)

    # 2. Decide how each column is read, and encode the rows.
    encoder = RowEncoder(start.features(inputs, target, split, timeline), target)
    inputs = inputs.with_extra_frames(encoder.features.kinds)
    batches, cells, rows = _encode(inputs, encoder)
    class_weights = given.class_weights(target, params.get("class_weight"))
    weights = inputs.row_weights(rows, class_weights)

    # 3. Add what is learnt from other rows' labels.
    hashes, offset = row_hashes(rows), offset_position(params, inputs.frame)
    split = start.narrowed(replace(split, inputs=inputs), hashes[: len(inputs.frame)])
    draft = Draft(
        encoder.features, encoder.schema, batches, cells, rows, weights, split, plan, timeline, offset, hashes
    )
    for name in DERIVED:
        part, draft = start.derive(name, draft)
        encoder = encoder.with_part(name, part)
    encoder = replace(encoder, target=draft.schema.target)
    warn_of_training_table(inputs, encoder, draft.rows, split.in_time_order)
    stored = StoredTable.of(given, new_places[places], draft.rows, draft.weights, class_weights)
    return Prepared(encoder, draft.rows, draft.weights, split, timeline, draft.hashes, stored)


def _encode(inputs: FitInputs, encoder: RowEncoder) -> tuple[list[Batch], Cells, Rows]:
    """A batch for each of X, X_val and X_unlabeled; and their cells and their rows together."""
    batches = [Batch(inputs.frame, inputs.y, encoder.target, encoder.features.transform(inputs.frame))]
    parts = [encoder.plain_rows(batches[0].cells, inputs.y)]
    for name, X, y in ("X_val", inputs.X_val, inputs.y_val), ("X_unlabeled", inputs.X_unlabeled, None):
        if X is not None:
            with errors_in(name):
                batches.append(Batch(X, y, encoder.target, encoder.features.transform(X)))
                parts.append(encoder.plain_rows(batches[-1].cells, y, "y_val"))
    rows, cells = Rows.join(parts), [batch.cells for batch in batches]
    ids = np.concatenate([each.ids for each in cells])
    terms = [sparse.vstack(text, "csr") for text in zip(*(each.terms for each in cells), strict=True)]
    children = [Children.join(sets) for sets in zip(*(each.children for each in cells), strict=True)]
    return batches, Cells(rows.numbers.numpy(), rows.levels.numpy(), ids, terms, children), rows
