"""Serves the mirror and the wheels on the loopback interface, using as little of the tools' CPU as it can."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote, urlsplit

from errors import BenchmarkError
from mirror import Mirror
from recorded_index import RecordedIndex
from repodata import EXTENSIONS
from throttle import CHUNK_BYTES, Link, Throttle
from wheel_index import WheelIndex

CHANNEL_HEADERS = {"Cache-Control": "public, max-age=86400"}


@dataclass
class Watch:
    """The link and the traffic of one timed run."""

    throttle: Throttle | None
    packages: list[str] = field(default_factory=list)
    wheels: list[str] = field(default_factory=list)
    shards: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


class Server(ThreadingHTTPServer):
    # Installers open 50 connections at once, and a dropped SYN costs a second.
    request_queue_size = 1024

    def __init__(self, mirror: Mirror, wheel_index: WheelIndex, recorded_index: RecordedIndex, port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.mirror = mirror
        self.wheel_index = wheel_index
        self.recorded_index = recorded_index
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.watch: Watch | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()
            self.server_close()

    @contextmanager
    def timed(self, link: Link | None) -> Iterator[Watch]:
        """Serve only what is on disk, and fail if more was wanted."""
        self.watch = watch = Watch(Throttle(link) if link else None)
        try:
            yield watch
        finally:
            self.watch = None
            if watch.refused:
                raise BenchmarkError(f"a timed run needed the network, for {watch.refused[0]}")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        self._own_throttle = Throttle(Link.PER_CONNECTION)
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Stay quiet: tools probe for files that a channel need not have."""

    def do_CONNECT(self) -> None:
        """The server is also the tools' HTTPS proxy, so that none reaches the internet unnoticed."""
        self._refuse(self.server.watch)

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_GET(self) -> None:
        watch = self.server.watch
        throttle = watch.throttle if watch else None
        if throttle and throttle.link is Link.PER_CONNECTION:
            throttle = self._own_throttle
        if throttle:
            time.sleep(throttle.link.latency_seconds)
        url_path = unquote(urlsplit(self.path).path)
        if found := self.server.wheel_index.locate(url_path, self.headers.get("Accept", "")):
            if watch and self.command == "GET" and url_path.endswith(".whl"):
                watch.wheels.append(url_path)
            return self._serve_path(*found, throttle)
        if found := self.server.recorded_index.locate(url_path):
            if self._obtain(found[0], self.server.recorded_index.fetch, watch):
                self._serve_path(*found, throttle)
            return None
        path = self.server.mirror.locate(url_path)
        if watch and path and path.parent.name == "shards":
            watch.shards.append(path.name)
        if path and path.name.endswith(EXTENSIONS):
            if watch:
                watch.packages.append(path.name)
            if not self._obtain(path, self.server.mirror.fetch_package, watch):
                return None
        self._serve_path(path, CHANNEL_HEADERS, throttle)

    def _obtain(self, path: Path, fetch: Callable[[Path], None], watch: Watch | None) -> bool:
        """Copy a missing file from upstream, unless the clock runs. On False, the client has been told."""
        if path.exists():
            return True
        if watch:
            self._refuse(watch)
            return False
        try:
            fetch(path)
        except BenchmarkError as error:
            print(error, file=sys.stderr)
            self._reply(HTTPStatus.BAD_GATEWAY)
            return False
        return True

    def _serve_path(self, path: Path | None, headers: dict[str, str], throttle: Throttle | None) -> None:
        if path is None or not path.is_file():
            return self._reply(HTTPStatus.NOT_FOUND)
        with path.open("rb") as file:
            self._serve(file, headers, throttle)

    def _serve(self, file: BinaryIO, headers: dict[str, str], throttle: Throttle | None) -> None:
        stat = os.fstat(file.fileno())
        etag, modified = f'"{stat.st_mtime_ns:x}-{stat.st_size:x}"', self.date_time_string(stat.st_mtime)
        headers = {**headers, "ETag": etag, "Last-Modified": modified}
        if self.headers.get("If-None-Match", self.headers.get("If-Modified-Since")) in (etag, modified):
            return self._reply(HTTPStatus.NOT_MODIFIED, headers, stat.st_size)

        headers["Accept-Ranges"] = "bytes"
        unchanged = self.headers.get("If-Range", etag) in (etag, modified)
        span = _parse_range(self.headers.get("Range", ""), stat.st_size) if unchanged else None
        if span is None:
            span = range(stat.st_size)
            self._reply(HTTPStatus.OK, headers, len(span))
        elif span:
            headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{stat.st_size}"
            self._reply(HTTPStatus.PARTIAL_CONTENT, headers, len(span))
        else:
            self._reply(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, {"Content-Range": f"bytes */{stat.st_size}"})
        if self.command == "GET":
            self._send(file, span, throttle)

    def _send(self, file: BinaryIO, span: range, throttle: Throttle | None) -> None:
        offset = span.start
        while offset < span.stop:
            size = span.stop - offset
            if throttle:
                size = min(size, CHUNK_BYTES)
                throttle.wait_to_send(size)
            offset += os.sendfile(self.connection.fileno(), file.fileno(), offset, size)

    def _refuse(self, watch: Watch | None) -> None:
        if watch:
            watch.refused.append(self.path)
        self._reply(HTTPStatus.FORBIDDEN)

    def _reply(self, status: HTTPStatus, headers: dict[str, str] | None = None, length: int = 0) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()


def _parse_range(header: str, size: int) -> range | None:
    """The bytes asked for: empty if they lie past the end, None if the header is to be ignored."""
    if match := re.fullmatch(r"bytes=(\d+)-(\d*)", header):
        return range(int(match[1]), min(int(match[2]) + 1, size) if match[2] else size)
    if match := re.fullmatch(r"bytes=-(\d+)", header):
        return range(max(size - int(match[1]), 0), size)
    return None
