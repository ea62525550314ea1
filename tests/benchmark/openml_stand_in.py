"""A loopback HTTP server that answers the real ``openml`` client."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import arff
import numpy as np
import xmltodict

API = "/api/v1/xml"
HANG, UNAVAILABLE = "hang", "unavailable"


def xml(root, content):
    def prefixed(key, value):
        return key if key[0] in "@#" else f"oml:{key}", value

    document = {root: {"@xmlns:oml": "http://openml.org/openml", **content}}
    return xmltodict.unparse(document, preprocessor=prefixed)


def splits_of(n_rows):
    """Two repeats of three folds, which no seeded KFold would give: {(repeat, fold): test rows}."""
    rows = np.arange(n_rows)
    return {(r, f): rows[rows // (r + 1) % 3 == f] for r in range(2) for f in range(3)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        reply = self.server.replies.get(self.path.partition("?")[0])
        if reply == HANG:
            self.server.stopping.wait()
            return
        status = 412 if reply is None else 503 if reply == UNAVAILABLE else 200
        body = {412: xml("error", {"code": 151, "message": "Unknown item"}), 503: "<html>Busy</html>"}
        body = body.get(status, reply)
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.requests = {}, []
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def add_suite(self, alias, task_ids):
        study = dict.fromkeys(["name", "description", "status", "creation_date"], "x")
        study |= {"id": 7, "alias": alias, "creator": 1, "main_entity_type": "task"}
        for name in (7, alias):
            self.replies[f"{API}/study/{name}"] = xml("study", study | {"tasks": {"task_id": task_ids}})

    def add_task(self, number, name, frame, parquet=False, sparse=False):
        """A task and a dataset with one id. The target is the column ``target``."""
        self._add_dataset(number, name, frame, parquet, sparse)
        lines = [
            ["TEST" if row in test else "TRAIN", row, repeat, fold]
            for (repeat, fold), test in splits_of(len(frame)).items()
            for row in range(len(frame))
        ]
        columns = [("type", ["TRAIN", "TEST"]), *((name, "NUMERIC") for name in ("rowid", "repeat", "fold"))]
        self.replies[f"/splits/{number}"] = arff.dumps(
            {"relation": "s", "attributes": columns, "data": lines}
        )
        procedure = {"id": 1, "type": "crossvalidation", "data_splits_url": f"{self.url}/splits/{number}"}
        procedure["parameter"] = [{"@name": "number_repeats", "#text": "2"}, {"@name": "number_folds"}]
        inputs = [
            {"@name": "source_data", "data_set": {"data_set_id": number, "target_feature": "target"}},
            {"@name": "estimation_procedure", "estimation_procedure": procedure},
        ]
        kind = 1 if frame["target"].dtype == "category" else 2
        task = {"task_id": number, "task_type_id": kind, "task_type": "Supervised", "input": inputs}
        self.replies[f"{API}/task/{number}"] = xml("task", task)

    def _add_dataset(self, number, name, frame, parquet, sparse):
        levels = {key: list(column.cat.categories) for key, column in frame.select_dtypes("category").items()}
        cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        if sparse:  # without the zeros, and the first level of a nominal column
            omitted = [levels.get(key, [0])[0] for key in frame]
            cells = [{j: cell for j, cell in enumerate(row) if cell != omitted[j]} for row in cells]
        columns = [(key, levels.get(key, "NUMERIC")) for key in frame]
        data = arff.dumps({"relation": name, "attributes": columns, "data": cells})
        description = {
            "id": number,
            "name": name,
            "version": 1,
            "format": "Sparse_ARFF" if sparse else "ARFF",
            "description": "x",
        }
        description |= {
            "url": f"{self.url}/data/{number}",
            "md5_checksum": hashlib.md5(data.encode()).hexdigest(),
        }
        if parquet:
            description["parquet_url"] = f"{self.url}/bucket/{number}.pq"
            self.replies["/bucket"] = "<LocationConstraint/>"
            self.replies[f"/bucket/{number}.pq"] = frame.to_parquet()
        features = [
            {"index": i, "name": key, "number_of_missing_values": 0}
            | (
                {"data_type": "nominal", "nominal_value": levels[key]}
                if key in levels
                else {"data_type": "numeric"}
            )
            for i, key in enumerate(frame)
        ]
        sizes = zip(["NumberOfInstances", "NumberOfFeatures"], frame.shape, strict=True)
        qualities = [{"name": key, "value": value} for key, value in sizes]
        self.replies |= {
            f"/data/{number}": data,
            f"{API}/data/{number}": xml("data_set_description", description),
            f"{API}/data/features/{number}": xml("data_features", {"feature": features}),
            f"{API}/data/qualities/{number}": xml("data_qualities", {"quality": qualities}),
        }

    def add_recorded(self, folder):
        """Task 1882, anneal, with its download addresses pointed here."""
        files = {
            f"{API}/task/1882": "tasks/1882/task.xml",
            f"{API}/data/2": "datasets/2/description.xml",
            f"{API}/data/features/2": "datasets/2/features.xml",
            f"{API}/data/qualities/2": "datasets/2/qualities.xml",
            "/data_splits_url": "tasks/1882/datasplits.arff",
            "/url": "datasets/2/dataset.arff",
        }
        for route, name in files.items():
            text = (folder / name).read_bytes().decode()
            self.replies[route] = re.sub(r"<oml:(\w*url)>[^<]*", rf"<oml:\1>{self.url}/\1", text)
