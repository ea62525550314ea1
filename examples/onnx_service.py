"""Answer JSON records over HTTP from a file that `to_onnx` wrote. It needs onnxruntime, and nothing of ours.

python onnx_service.py model.onnx --port 8000
curl localhost:8000 --data '[{"income": 41000, "home": "rent", "applied": "2024-05-01"}]'
"""

import argparse
import datetime as dt
import json
import math
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np
import onnxruntime


class Model:
    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path)
        described = json.loads(self.session.get_modelmeta().custom_metadata_map["inputs"])
        self.units = {each["name"]: each["unit"] for each in described}

    def answer(self, records: Any) -> list[dict[str, Any]]:
        """`records` is one record, or a list of them."""
        records = records if isinstance(records, list) else [records]
        if not all(isinstance(record, dict) for record in records):
            raise ValueError("Send a JSON object for each record, alone or in a list.")
        feed = {}
        for each in self.session.get_inputs():
            cells = [self.cell(record, each, number) for number, record in enumerate(records)]
            feed[each.name] = np.array(cells, object if is_text(each) else float).reshape(-1, each.shape[1])
        names = [output.name for output in self.session.get_outputs()]
        outputs = (output.tolist() for output in self.session.run(None, feed))
        return [dict(zip(names, row, strict=True)) for row in zip(*outputs, strict=True)]

    def cell(self, record: dict[str, Any], column: Any, number: int) -> Any:
        if column.name not in record:
            raise ValueError(f"Record {number} lacks {column.name!r}. Send null if it is unknown.")
        value, width = record[column.name], column.shape[1]
        is_date = self.units[column.name].startswith("seconds since 1970")
        try:
            if is_text(column):
                return as_category(value)
            if is_date and isinstance(value, str):
                moment = dt.datetime.fromisoformat(value)
                offset = (moment.utcoffset() or dt.timedelta()).total_seconds()
                return [moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp(), offset][:width]
            return as_numbers(value, width)
        except (ValueError, OverflowError):
            numbers = "a finite number" if width == 1 else f"{width} finite numbers"
            wanted = "a category" if is_text(column) else "an ISO date" if is_date else numbers
            raise ValueError(
                f"In record {number}, {column.name!r} must be {wanted}, got {value!r:.40}."
            ) from None


def is_text(column: Any) -> bool:
    return column.type == "tensor(string)"


def as_category(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError
    return "" if value is None else str(value)


def as_numbers(value: Any, width: int) -> list[float]:
    values = [None] * width if value is None else value if isinstance(value, list) else [value]
    if len(values) != width or not all(
        x is None or (type(x) in (int, float) and math.isfinite(x)) for x in values
    ):
        raise ValueError
    return [math.nan if x is None else x for x in values]


def server(model: Model, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            reply: Any
            try:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, reply = 200, model.answer(json.loads(body))
            except json.JSONDecodeError as error:
                status, reply = 400, {"error": f"The body is not JSON: {error}."}
            except ValueError as error:
                status, reply = 400, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    args = parser.parse_args()
    with server(Model(args.path), args.port) as running:
        print(f"Listening on http://127.0.0.1:{running.server_port}", flush=True)
        running.serve_forever()
