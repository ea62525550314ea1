"""The model of a table without a usable column."""

import torch

from .._networks.network import Network
from .._prediction.calibration import calibrate
from .._prediction.table import StoredTable
from .errors import answer_errors
from .finishing import Finish


@torch.no_grad()
def answer_base_rate(network: Network, table: StoredTable) -> tuple[float, Finish]:
    """Give every row the best constant answer, and return its loss. No row need be held out."""
    labels, weights = (
        values[table.informative].to(network.dtype) for values in (table.rows.labels, table.weights)
    )
    shares = weights @ labels / weights.sum()
    # A regressor's labels are centred on the best constant.
    network.answer_only(
        shares.clamp(min=1e-30).log() if network.schema.classify else torch.zeros_like(shares)
    )
    row = table.rows[:1].to(network.device, network.dtype)
    context = network.eval().encode_context(row, row.labels.new_zeros(network.size.members, 1))
    output = network.predict(row.without_labels(), context)
    loss = float(
        weights @ answer_errors(network.schema, network.average(output.labels).cpu(), labels) / weights.sum()
    )
    if not network.has_quantiles:
        return loss, Finish()
    knots = network.quantiles(output).mean(0).cpu().expand(len(labels), -1, -1)
    return loss, Finish(calibration=calibrate(knots, labels, weights, len(labels)))
