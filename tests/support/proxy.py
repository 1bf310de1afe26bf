"""A loopback proxy in front of a test server, which can lose a connection at a chosen statement."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port, self.is_down, self.cuts, self.orphans = urlsplit(url).port, False, [], []
        self.url = url.replace(f":{self.port}/", f":{self.server_address[1]}/")
        self.url += "?ssl_disabled=true" * url.startswith("mariadb")  # statements must be readable here
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def cut(self, text, fate, then_down=False):
        """At the next statement with that text. It is "answered", only "sent", or "dropped"; the client hears nothing.

        The server is not told, as in a real break of the network, so the old session lives on there.
        """
        self.cuts.append((text.lower().encode(), fate, then_down))

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
        for orphan in self.orphans:
            orphan.close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        if proxy.is_down:
            return
        server = socket.create_connection(("127.0.0.1", proxy.port))
        with suppress(OSError):
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    break
                if source is client and proxy.cuts and proxy.cuts[0][0] in data.lower():
                    _, fate, proxy.is_down = proxy.cuts.pop(0)
                    if fate != "dropped":
                        server.sendall(data)
                    if fate == "answered":
                        server.recv(1 << 16)
                    proxy.orphans.append(server)
                    return
                (server if source is client else client).sendall(data)
        server.close()
