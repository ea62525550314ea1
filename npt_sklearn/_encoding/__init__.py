"""Any table -> arrays of numbers, level codes and gaps, and back."""

from .arrays import as_array
from .classes import ClassEncoder
from .frames import as_frame
from .records import frame_by_name
from .table import Cells, TableEncoder
from .tagging import pack_value, pickling, unpack_value
from .targets import TargetScaler
from .twins import find_twins
from .weights import check_weights, encode_groups

__all__ = [
    "Cells",
    "ClassEncoder",
    "TableEncoder",
    "TargetScaler",
    "as_array",
    "as_frame",
    "check_weights",
    "encode_groups",
    "find_twins",
    "frame_by_name",
    "pack_value",
    "pickling",
    "unpack_value",
]
