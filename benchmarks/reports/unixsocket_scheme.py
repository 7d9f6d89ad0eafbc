"""requests refuses the http+unix scheme (own server, on a socket in the working folder)."""

import http.server
import socketserver
import threading

import requests_unixsocket


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 204 No Content\r\n\r\n")


server = socketserver.UnixStreamServer("own.sock", Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
session = requests_unixsocket.Session()
session.trust_env = False
response = session.get("http+unix://own.sock/", timeout=10)
assert response.status_code == 204
