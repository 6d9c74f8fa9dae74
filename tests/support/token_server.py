"""An OAuth server on loopback. Its tokens are unsigned, as Kafka's default validator wants."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus

from recallq.dev.process import HOST


@contextmanager
def token_server(client_id, secret):
    """A server with `url` and the `issued` tokens. Tests may set `lifetime` and `is_down`."""
    with ThreadingHTTPServer((HOST, 0), _Handler) as server:
        server.url = f"http://{HOST}:{server.server_port}/token"
        server.login = [client_id, secret]
        server.lifetime = 3600
        server.is_down = False
        server.refused = 0
        server.issued = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        if server.is_down:
            server.refused += 1
            self.send_error(503)
        elif list(map(unquote_plus, login.split(":"))) != server.login:
            self.send_error(401)
        elif form["grant_type"] != ["client_credentials"]:
            self.send_error(400)
        else:
            self._grant(form.get("scope", []))

    def _grant(self, scopes):
        server, now = self.server, time.time()
        claims = {"sub": server.login[0], "scope": scopes, "iat": now, "exp": now + server.lifetime}
        token = f"{_encode({'alg': 'none'})}.{_encode(claims)}."
        server.issued.append(token)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps({"access_token": token, "expires_in": server.lifetime}).encode()
        )

    def log_message(self, *_):
        pass


def _encode(part):
    return base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
