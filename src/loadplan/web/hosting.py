"""Listens on a port, and serves an application until a signal says to stop."""

import errno
import os
import signal
import socket
import ssl
from collections.abc import Callable, Sequence
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI

from loadplan.model.errors import InvalidError

GRACE_SECONDS = 10  # for requests under way
_MENDS = {
    errno.EADDRINUSE: "Another program has that port, perhaps another 'loadplan serve'. End it, or choose a --port.",
    errno.EACCES: "Ports below 1024 are for root. Choose a higher --port.",
}


def listen(host: str, port: int) -> socket.socket:
    try:
        # Of a name such as localhost, the IPv4 address.
        family, *_, address = min(socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM))
        listener = socket.create_server(address[:2], family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else "there is no such host"
        mend = _MENDS.get(code, "--host takes an address of this machine, or 0.0.0.0 for all of them.")
        raise InvalidError(f"cannot listen on {host} port {port}: {cause}. {mend}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # which connections inherit
    return listener


def is_private(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def own_url(listener: socket.socket, host: str, has_tls: bool) -> str:
    address, port, *_ = listener.getsockname()
    name = socket.gethostname() if ip_address(address).is_unspecified else host.strip("[]")
    return f"http{'s' * has_tls}://{f'[{name}]' if ':' in name else name}:{port}"


def check_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip().rstrip("/"))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not {*"?#@ "} & {*url.strip()}:
            default_port = ":443" if parts.scheme == "https" else ":80"  # which browsers leave out
            return parts._replace(netloc=parts.netloc.lower().removesuffix(default_port)).geturl()
    except ValueError:
        pass
    raise InvalidError("--url is the address that users type, such as https://loads.example.com.")


def check_proxies(proxies: Sequence[str]) -> None:
    for proxy in proxies:
        try:
            ip_network(proxy)
        except ValueError:
            raise InvalidError(f"--proxy takes an address or a network, such as 10.0.0.0/24, not '{proxy}'.") from None


def check_tls(certificate: str | None, key: str | None) -> None:
    if key and not certificate:
        raise InvalidError("--tls-key goes with --tls-cert. Give both.")
    try:
        if certificate:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        cause = "they must be PEM files that belong together, and the key must have no passphrase"
        raise InvalidError(
            f"cannot use --tls-cert and --tls-key: {cause if isinstance(error, ssl.SSLError) else error.strerror}."
        ) from None


def host_app(
    app: FastAPI,
    listener: socket.socket,
    certificate: str | None,
    key: str | None,
    proxies: Sequence[str],
    on_ready: Callable[[], None],
) -> None:
    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            on_ready()

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            app.state.hub.close()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        ssl_certfile=certificate,
        ssl_keyfile=key,
        proxy_headers=bool(proxies),
        forwarded_allow_ips=list(proxies),
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again at its end, which must not kill us
        signal.signal(number, server.handle_exit)
    server.run([listener])
