"""Stores one run's files in a private directory. The page refers to them by id, never by path."""

import hashlib
import re
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from leastbias.errors import InputError

MAX_UPLOAD_BYTES = 200 * 10**6  # the browser and the server each hold an upload in memory
UPLOAD_LIMIT_MESSAGE = (
    f"The panel takes files of up to {MAX_UPLOAD_BYTES // 10**6} MB. Use the command line."
)
_ID_LENGTH = 32  # hexadecimal digits; 128 bits make a collision negligible
_ID_PATTERN = f"[0-9a-f]{{{_ID_LENGTH}}}"
_MAX_NAME_BYTES = 200  # file systems allow 255, and an output's name adds a suffix


class FileHandle(TypedDict):
    """The page's reference to a stored file."""

    id: str
    name: str


class FileNotStored(InputError):
    """A handle is from an earlier run of the server, so the page must upload the file again."""


class UploadStore:
    """Uploads and generated downloads, each at ``directory/id/name``."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def add(self, name: str, content: bytes) -> FileHandle:
        """Store a file. Its id depends only on `name` and `content`, so it survives a restart."""
        name = _sanitize_name(name)
        digest = hashlib.sha256(name.encode() + b"/")
        digest.update(content)
        path = self.directory / digest.hexdigest()[:_ID_LENGTH] / name
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        return _create_handle(path)

    def add_copy(self, path: Path) -> FileHandle:
        """Store a copy of a local file."""
        try:
            with path.open("rb") as file:
                content = file.read(MAX_UPLOAD_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.", location=str(path)) from None
        if len(content) > MAX_UPLOAD_BYTES:
            raise InputError(f"{path} is too large. {UPLOAD_LIMIT_MESSAGE}", location=str(path))
        return self.add(path.name, content)

    def add_output(self, name: str, write: Callable[[Path], object]) -> FileHandle:
        """Store the file that `write(path)` creates, for one download."""
        path = self.directory / secrets.token_hex(_ID_LENGTH // 2) / _sanitize_name(name)
        path.parent.mkdir()
        write(path)
        return _create_handle(path)

    def get_path(self, handle: FileHandle) -> Path:
        """Locate a file by its id alone. The page is not trusted to supply any part of a path."""
        file_id = str(handle["id"])
        if re.fullmatch(_ID_PATTERN, file_id):
            for path in (self.directory / file_id).glob("*"):
                return path
        raise FileNotStored(f"{handle['name']} is no longer stored. Open it again.")

    def remove(self, handle: FileHandle) -> None:
        shutil.rmtree(self.get_path(handle).parent, ignore_errors=True)

    def strip_directories(self, message: str) -> str:
        """Return `message` with the path of each stored file reduced to its name."""
        return re.sub(rf"{re.escape(str(self.directory))}[/\\]{_ID_PATTERN}[/\\]", "", message)


def get_stem(handle: FileHandle) -> str:
    """Return the file's name without its suffix, or without both suffixes of ``data.csv.gz``."""
    return Path(handle["name"].removesuffix(".gz")).stem


def _create_handle(path: Path) -> FileHandle:
    return {"id": path.parent.name, "name": path.name}


def _sanitize_name(name: str) -> str:
    """Return a name that is valid on every file system, and is neither a path nor a flag."""
    name = name.encode(errors="ignore")[-_MAX_NAME_BYTES:].decode(errors="ignore")
    name = re.sub(r'[\x00-\x1f\x7f/\\<>:"|?*]', "_", name)
    return name.lstrip(".- ").rstrip(". ") or "file"
