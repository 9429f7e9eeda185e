"""A loopback relay that breaks the connection when set numbers of bytes have gone up."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from tests.services import HOST


class Link(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port, cuts):
        super().__init__((HOST, 0), Relay)
        self.target, self.cuts = (HOST, port), sorted(cuts)
        self.url = f"http://{HOST}:{self.server_address[1]}"
        self.sent = 0
        self.lock = threading.Lock()

    def breaks_after(self, data):
        with self.lock:
            self.sent += len(data)
            return bool(self.cuts and self.sent >= self.cuts[0] and self.cuts.pop(0))


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as upstream:
            answers = threading.Thread(target=pump, args=(upstream, self.request, lambda _: False))
            answers.start()
            pump(self.request, upstream, self.server.breaks_after)
            answers.join()


def pump(source, target, breaks_after):
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
            if breaks_after(data):
                break
    for end in (source, target):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


@contextmanager
def flaky_link(server_url, cuts):
    """A link to a server on loopback. `link.cuts` holds the cuts that are still to come."""
    with Link(urlsplit(server_url).port, cuts) as link:
        threading.Thread(target=link.serve_forever, args=(0.02,)).start()
        try:
            yield link
        finally:
            link.shutdown()
