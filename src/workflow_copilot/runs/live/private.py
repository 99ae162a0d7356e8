"""Keeps Skyvern's browser away from private addresses, but for those that the operator allows."""

import asyncio
import contextlib
import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

LOOKUP_SECONDS = 5
LOCAL_NAME = r"[^.]+|.+\.(?:localhost|localdomain|local|internal|intranet|lan|home|corp|svc|arpa)"

_NAT64 = ip_network("64:ff9b::/96")


class PrivateHosts:
    def __init__(self, allowed: str) -> None:
        """`allowed` is the setting: names, addresses and networks, with commas between."""
        entries = allowed.lower().replace(",", " ").split()
        self._names = {entry.removesuffix(".") for entry in entries}
        self._networks = []
        for entry in entries:
            with contextlib.suppress(ValueError):
                self._networks.append(ip_network(entry.strip("[]"), strict=False))

    async def forbid(self, host: str) -> bool:
        """Before a page is opened. Skyvern's resolver may answer otherwise than ours, so ask again afterwards."""
        if host in self._names:
            return False
        if _as_address(host):
            return self.forbid_server(host, host)
        if re.fullmatch(LOCAL_NAME, host):
            return True
        return any(self.forbid_server(host, found) for found in await _look_up(host))

    def forbid_server(self, host: str, server: str) -> bool:
        """Whether `host` must not be at the IP address `server`."""
        address = _as_address(server)
        if address is None or host in self._names or any(address in network for network in self._networks):
            return False
        return not address.is_global or address.is_multicast


def _as_address(host: str) -> IPv4Address | IPv6Address | None:
    """An IPv6 address that stands for an IPv4 one is given as that."""
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return None
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


async def _look_up(host: str) -> list[str]:
    if host.endswith((".example", ".invalid")):  # Reserved for names that nobody can look up.
        return []
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):  # This service may have no way out, where Skyvern has.
        return []
    return [str(item[4][0]) for item in found]
