"""A loopback proxy that passes for one Redis, but takes only scripts whose keys share a slot."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import hiredis
from redis.crc import key_slot

from recallq.dev.process import HOST


@contextmanager
def sharding_proxy(redis_url, refusal_text):
    """The URL of a proxy in front of the Redis at `redis_url`."""
    target = urlsplit(redis_url)
    with socketserver.ThreadingTCPServer((HOST, 0), _Relay) as proxy:
        proxy.daemon_threads = True
        proxy.target = (target.hostname, target.port)
        proxy.refusal_text = refusal_text
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"redis://{HOST}:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        commands = hiredis.Reader()
        with suppress(OSError), socket.create_connection(self.server.target) as upstream:
            threading.Thread(target=self._relay_replies, args=(upstream,), daemon=True).start()
            while data := self.request.recv(1 << 16):
                commands.feed(data)
                while command := commands.gets():
                    upstream.sendall(hiredis.pack_command(self._vetted(command)))
            upstream.shutdown(socket.SHUT_RDWR)

    def _vetted(self, command):
        if command[0].upper() in (b"EVAL", b"EVALSHA"):
            keys = command[3 : 3 + int(command[2])]
            if len(set(map(key_slot, keys))) > 1:
                # Redis itself gives the refusal, so that replies stay in order.
                return "EVAL", "return redis.error_reply(ARGV[1])", 0, self.server.refusal_text
        return tuple(command)

    def _relay_replies(self, upstream):
        with suppress(OSError):
            while reply := upstream.recv(1 << 16):
                self.request.sendall(reply)
