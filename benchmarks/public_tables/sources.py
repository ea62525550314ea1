"""Where each table comes from, and getting its files."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pooch
from harness import InputError

from public_tables.archives import Folder, read_folder

GITHUB = "https://raw.githubusercontent.com"
GITHUB_ARCHIVES = "https://codeload.github.com"


@dataclass(frozen=True)
class Source:
    credit: str
    folders: Sequence[str]
    files: dict[str, str]  # each path's SHA-256
    package: str | None = None
    set_aside: bool = False  # from the tuning of the defaults

    def fetch(self, server: str, cache: Path) -> list[Path | Folder]:
        """The files, checked. One that is already in `cache` is not downloaded again."""
        if self.package:
            return [_from_package(self.package, path, sha256) for path, sha256 in self.files.items()]
        return [
            (_fetch_folder if path.endswith("/") else _fetch_file)(server.rstrip("/"), path, sha256, cache)
            for path, sha256 in self.files.items()
        ]


def _fetch_file(server: str, path: str, sha256: str, cache: Path) -> Path:
    return _download(f"{server}/{path}", sha256, cache / f"{sha256[:12]}-{path.rpartition('/')[2]}")


def _fetch_folder(server: str, path: str, sha256: str, cache: Path) -> Folder:
    """One archive of the commit saves thousands of requests. A mirror holds it beside the single files."""
    owner, repository, commit, folder = path.split("/", 3)
    url = f"{GITHUB_ARCHIVES if server == GITHUB else server}/{owner}/{repository}/zip/{commit}"
    archive = cache / f"{repository}-{commit}.zip"
    if files := read_folder(archive, folder, sha256):
        return files
    archive.unlink(missing_ok=True)
    if files := read_folder(_download(url, None, archive), folder, sha256):
        return files
    raise InputError(
        f"{url} has changed: it no longer holds a folder {folder} with the SHA-256 {sha256}. "
        f"Put a copy of the original at {archive}."
    )


def _download(url: str, sha256: str | None, file: Path) -> Path:
    try:
        return Path(pooch.retrieve(url, sha256, file.name, file.parent))
    except OSError as error:
        raise InputError(f"Cannot download {url} ({error}). Try again, or put a copy at {file}.") from error
    except ValueError as error:
        raise InputError(
            f"{url} has changed: its SHA-256 is no longer {sha256}. Put a copy of the original at {file}."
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
