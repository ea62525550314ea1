"""Reading a folder of many small files from the zip archive of its commit.

GitHub does not promise the same bytes for an archive twice, so the checksum is of the folder's files alone.
"""

import hashlib
import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

#: Each file's content by its name, in the order of the names.
Folder = dict[str, bytes]


def read_folder(archive: Path, folder: str, sha256: str) -> Folder | None:
    """The files of `folder`, such as "qm7/". None if the archive is absent or damaged, or they differ."""
    files = {}
    try:
        with ZipFile(archive) as zipped:
            for member in sorted(zipped.namelist()):
                path = member.partition("/")[2]  # all is in one folder, named after the commit
                if path.startswith(folder) and not path.endswith("/"):
                    files[path.removeprefix(folder)] = zipped.read(member)
    except (FileNotFoundError, BadZipFile, zlib.error):
        return None
    return files if _checksum(files) == sha256 else None


def _checksum(files: Folder) -> str:
    """What `LC_ALL=C sha256sum * | sha256sum` prints in the folder."""
    lines = (f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in files.items())
    return hashlib.sha256("".join(lines).encode()).hexdigest()
