"""Replacing a file in one step."""

import contextlib
import hashlib
import os
import shutil
import uuid
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """A crash or a full disk leaves the earlier file whole."""
    path = path.resolve()  # write through a link, not over it
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    prefix = f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}."
    while not _replace(path, path.with_name(f"{prefix}{uuid.uuid4().hex}.partial"), data):
        pass
    for stale in path.parent.glob(f"{prefix}*.partial"):  # of saves that were killed
        with contextlib.suppress(OSError):
            stale.unlink()


def _replace(path: Path, partial: Path, data: bytes) -> bool:
    """False if another save to the same path has meanwhile finished, and taken `partial` for a stale one."""
    file = partial.open("xb")
    try:
        with file:
            with contextlib.suppress(FileNotFoundError):  # there is no earlier file
                shutil.copymode(path, partial)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except FileNotFoundError:
        if partial.exists():
            raise
        return False
    finally:
        partial.unlink(missing_ok=True)
    return True
