"""Mooncake's arguments and variables as zcube's settings."""

import ipaddress
import os

_WIRES = {"rdma": "verbs", "tcp": "tcp"}


def _host_of(name: str) -> str:
    """Drops the port, since each start takes a fresh one, and an IPv6 address's brackets."""
    if name.startswith("["):
        return name[1:].partition("]")[0]
    return name.partition(":")[0] if name.count(":") == 1 else name


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def settings_for(name: str, metadata: str, protocol: str | None, devices: str) -> dict[str, str]:
    """The keywords of `zcube.Engine` for the arguments of `initialize`. A `protocol` of None chooses no wire."""
    if metadata != "P2PHANDSHAKE":
        raise ValueError(f"the metadata server must be 'P2PHANDSHAKE', not {metadata!r}: zcube uses no such service")
    if protocol is not None and protocol not in _WIRES:
        raise ValueError(f"the protocol must be 'rdma' or 'tcp', not {protocol!r}")
    host = _host_of(name.strip())
    if not host:
        raise ValueError(f"{name!r} names no host")
    bracketed = f"[{host}]" if ":" in host else host
    settings = {"advertise": bracketed}
    if protocol is not None:
        settings["wire"] = _WIRES[protocol]
    # Otherwise it listens on every address, so that a session can be redialled when the host's own port is cut.
    if _is_loopback(host) and not os.environ.get("ZCUBE_LISTEN"):
        settings["listen"] = f"{bracketed}:0"
    if ports := ",".join(filter(None, map(str.strip, devices.split(",")))):
        settings["ports"] = ports
    if traffic_class := os.environ.get("MC_IB_TC", "").strip():
        if not traffic_class.isdecimal() or int(traffic_class) > 255:
            raise ValueError(f"MC_IB_TC must be from 0 to 255, not {traffic_class!r}")
        settings["traffic_class"] = traffic_class
    return settings
