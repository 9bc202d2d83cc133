"""Give a file new contents, and change nothing else about it."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import IO


def replace_file(path: Path, data: bytes) -> None:
    """Rewrite an existing file, keeping its mode, its owner and every link to it. An OSError leaves it as it was.

    A new file takes the old one's place in one move where it can, so that even a crash leaves one of them whole.
    """
    path = path.resolve()
    with path.open("r+b", buffering=0) as file:  # a rename alone would get past a read-only file
        status = os.fstat(file.fileno())
    if status.st_nlink > 1:
        _overwrite(path, data)
        return
    try:
        _swap(path, data, status)
    except OSError:  # the file is somebody else's, or is mounted on its own, or its folder takes no new files
        _overwrite(path, data)


def _swap(path: Path, data: bytes, status: os.stat_result) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".torchdevice-")
    try:
        with os.fdopen(descriptor, "wb", buffering=0) as file:
            if hasattr(os, "fchown"):
                os.fchown(descriptor, status.st_uid, status.st_gid)
            shutil.copystat(path, temporary)  # first, since the bytecode cache needs the time of the write
            _fill(file, data)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _overwrite(path: Path, data: bytes) -> None:
    with path.open("r+b", buffering=0) as file:
        old = file.read()
        try:
            _fill(file, data)
        except BaseException:
            _fill(file, old)  # into blocks that the file still has, so a full disk does not stop it
            raise


def _fill(file: IO[bytes], data: bytes) -> None:
    file.seek(0)
    while file.tell() < len(data):
        file.write(data[file.tell() :])
    file.truncate()
    os.fsync(file.fileno())
