"""Which code produced a result."""

import hashlib
import sys
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

from .models import BUILT_IN, Model

COMMON = ("numpy", "pandas", "scikit-learn")
DEPENDENCIES = {"npt_sklearn": ("skorch", "torch"), "pytabkit": ("pytabkit", "torch")}


def versions_of(model: Model, classification: bool) -> dict[str, str]:
    """Library versions, with a hash of the source for code that changes between releases."""
    package = model.module.partition(".")[0]
    found = {name: _installed(name) for name in COMMON + DEPENDENCIES.get(package, ())}
    for name in model.needs or [package]:
        if name not in ("sklearn", __package__, *found):
            found[name] = str(getattr(import_module(name), "__version__", None) or _installed(name))
    if model.is_ours or model.module not in {known.module for known in BUILT_IN.values()}:
        found["source"] = _source_hash(model.estimator_class(classification).__module__.partition(".")[0])
    return found


@cache
def _installed(name: str) -> str:
    try:
        return metadata.version(name).partition("+")[0]  # Torch's CPU and CUDA builds are one release.
    except metadata.PackageNotFoundError:
        return "unknown"


@cache  # A process goes on running the code that it imported, whatever happens to the files.
def _source_hash(package: str) -> str:
    module = sys.modules[package]
    files = [
        path for folder in getattr(module, "__path__", ()) for path in sorted(Path(folder).rglob("*.py"))
    ]
    digest = hashlib.sha256()
    for path in files or [Path(module.__file__ or "")]:
        if path.is_file():
            digest.update(path.name.encode() + path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]
