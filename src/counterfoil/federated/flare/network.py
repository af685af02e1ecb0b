"""Keeping a FLARE process off every network that it has no business on."""

import ipaddress
import socket
import ssl
import sys
from typing import Any

LOOPBACK, EVERYWHERE = "127.0.0.1", "0.0.0.0"
DIAL_SECONDS = 20

_SOCKET_EVENTS = {"socket.bind", "socket.connect", "socket.sendto", "socket.sendmsg"}
_LOOKUP_EVENTS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def refuse_all_but_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. Python calls it before a socket call, which an error here prevents."""
    if event in _SOCKET_EVENTS and isinstance(arguments[1], tuple):  # other addresses are files
        host = arguments[1][0]
    elif event in _LOOKUP_EVENTS:
        host = arguments[0]
    else:
        return
    if not is_loopback(host):
        raise PermissionError(f"{event} of {host!r} is refused: this process keeps to loopback")


def is_free(port: int, host: str = LOOPBACK) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True


def is_certified(host: str, port: int, authority: str) -> bool:
    """Whether `authority` vouches for the server. Raises OSError if none answers.

    FLARE itself would retry the server of another federation for ever, in silence.
    """
    context = ssl.create_default_context(cadata=authority)
    context.check_hostname = False  # FLARE checks the name in the certificate, which is not the host's
    try:
        with socket.create_connection((host, port), DIAL_SECONDS) as plain:
            context.wrap_socket(plain).close()
    except ssl.SSLCertVerificationError:
        return False
    return True


def restrain(*, to_loopback: bool) -> None:
    """Call this before FLARE starts. Only a process that talks to another machine has `to_loopback` off."""
    if to_loopback:
        sys.addaudithook(refuse_all_but_loopback)
    from nvflare.fuel.f3.drivers import net_utils
    from nvflare.private.fed import authenticator

    # FLARE learns the machine's address by connecting a UDP socket to 10.255.255.255, and tells it to the server.
    replace(authenticator, "_get_client_ip", lambda: LOOPBACK)
    # It looks for a free port for its job processes by binding all interfaces, though it then listens on loopback.
    replace(net_utils, "check_tcp_port", is_free)


def replace(owner: object, name: str, value: object) -> None:
    """Swap a private part of FLARE, and fail if a release has moved it."""
    getattr(owner, name)
    setattr(owner, name, value)
