"""Where each table comes from, and getting its files."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pooch
from harness import InputError

GITHUB = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Source:
    credit: str
    folders: Sequence[str]
    files: dict[str, str]  # each path's SHA-256
    package: str | None = None
    set_aside: bool = False  # from the tuning of the defaults

    def fetch(self, server: str, cache: Path) -> list[Path]:
        """The files, checked. One that is already in `cache` is not downloaded again."""
        return [
            _from_package(self.package, path, sha256)
            if self.package
            else _download(f"{server.rstrip('/')}/{path}", sha256, cache)
            for path, sha256 in self.files.items()
        ]


def _download(url: str, sha256: str, cache: Path) -> Path:
    name = f"{sha256[:12]}-{url.rpartition('/')[2]}"
    try:
        return Path(pooch.retrieve(url, sha256, name, cache))
    except OSError as error:
        raise InputError(
            f"Cannot download {url} ({error}). Try again, or put a copy at {cache / name}."
        ) from error
    except ValueError as error:
        raise InputError(
            f"{url} has changed: its SHA-256 is no longer {sha256}. "
            f"Put a copy of the original at {cache / name}."
        ) from error


def _from_package(package: str, path: str, sha256: str) -> Path:
    """The package is found but not imported, which would read all of its tables."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f'It needs the {package} package. Run: pip install ".[benchmark]"')
    file = Path(spec.origin).parent / path
    if not file.exists() or pooch.file_hash(str(file)) != sha256:
        raise InputError(
            f"This version of {package} has another {path}. "
            'For the one that was measured, run: pip install ".[benchmark]"'
        )
    return file


_LISTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
SOURCES = {name: Source(**fields) for name, fields in _LISTED.items()}
