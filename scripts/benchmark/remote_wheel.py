"""Reads a wheel's metadata from a server, without the rest of the wheel."""

import io
import urllib.request
import zipfile
from typing import Any

from wheel_index import read_metadata

READ_AHEAD_BYTES = 256 * 1024


def fetch_metadata(url: str, size: int) -> bytes:
    with zipfile.ZipFile(io.BufferedReader(RemoteFile(url, size), READ_AHEAD_BYTES)) as archive:
        return read_metadata(archive)


class RemoteFile(io.RawIOBase):
    def __init__(self, url: str, size: int) -> None:
        self._url = url
        self._size = size
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._offset, io.SEEK_END: self._size}[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._offset)
        if length <= 0:
            return 0
        headers = {"Range": f"bytes={self._offset}-{self._offset + length - 1}"}
        with urllib.request.urlopen(urllib.request.Request(self._url, headers=headers), timeout=120) as reply:
            # A server may ignore the range, and send the whole file.
            if reply.headers.get("Content-Range") is None:
                reply.read(self._offset)
            data = reply.read(length)
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)
