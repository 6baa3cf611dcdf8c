"""Hosts and sessions as Mooncake's callers write them, in the forms that zcube takes."""

import contextlib
import ipaddress
import socket


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """None for a name. As for the resolver, "0" and "127.1" are addresses."""
    with contextlib.suppress(OSError):
        return ipaddress.IPv4Address(socket.inet_aton(host))
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return None
    return address.ipv4_mapped or address


def host_of(name: str) -> str:
    """Drops the port, if there is one, and an IPv6 address's brackets."""
    if name.startswith("["):
        return name[1:].partition("]")[0]
    for host in (name, name.rpartition(":")[0]):
        if address_of(host):
            return host
    return name.partition(":")[0]


def written(host: str) -> str:
    address = address_of(host)
    return host if address is None else f"[{address}]" if address.version == 6 else str(address)


def peer_address(session: str) -> str:
    """Some callers join an IPv6 address and a port with no brackets. There is always a port, so that is clear."""
    if not isinstance(session, str):
        raise TypeError(f"a session must be a string, not {type(session).__name__}")
    host, _, port = session.strip().rpartition(":")
    address = address_of(host.strip("[]"))
    if address is None:
        return session
    # As for a socket, dialling the wildcard means this host.
    if address.is_unspecified:
        return f"{'127.0.0.1' if address.version == 4 else '[::1]'}:{port}"
    return f"{written(str(address))}:{port}"
