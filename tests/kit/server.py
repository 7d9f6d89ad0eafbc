"""A threaded HTTP server on loopback that stops at once, open connections and all."""

import socket
import ssl
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    truncated: bool = False  # promise the whole body, send half


class Server(ThreadingTCPServer):
    """Serves from the moment it is made. `answer(path, headers)` returns None to hang up without a word."""

    allow_reuse_address = True
    request_queue_size = 128  # uv opens dozens of connections at once

    def __init__(
        self, port: int, answer: Callable[[str, Message], Reply | None], tls: ssl.SSLContext | None = None
    ) -> None:
        """With `tls` it speaks HTTPS, and as a proxy answers for every host itself."""
        super().__init__(("127.0.0.1", port), _Handler)
        self.answer = answer
        self.tls = tls
        self.port = self.server_address[1]
        self._connections: set[socket.socket] = set()
        self._stopping = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        socket.create_connection(self.server_address).close()  # wakes `_serve`, which never polls
        self._thread.join()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def _serve(self) -> None:
        while not self._stopping:
            self.handle_request()

    def process_request(self, request, client_address) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request, client_address) -> None:
        if not isinstance(
            sys.exception(), ConnectionError | ssl.SSLError
        ):  # clients die or refuse on purpose
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        if not self.server.tls:
            return super().handle()
        if self.request.recv(1, socket.MSG_PEEK) == b"C":  # CONNECT
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.finish()
        # On a copy, since wrapping detaches the socket that `stop` shuts down.
        with self.server.tls.wrap_socket(self.request.dup(), server_side=True) as self.request:
            self.setup()
            return super().handle()

    def do_GET(self) -> None:
        reply = self.server.answer(self.path, self.headers)
        if reply is None or reply.truncated:
            self.close_connection = True
        if reply is None:
            return
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body[: len(reply.body) // 2] if reply.truncated else reply.body)

    do_HEAD = do_GET

    def log_message(self, format, *args) -> None:
        """Stay quiet: the index keeps its own log."""
