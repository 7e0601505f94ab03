"""Where events are published, and whether that is on this machine alone."""

import ipaddress
import re
from dataclasses import dataclass

from streamrect.errors import UsageError

DEFAULT_ADDRESS = "tcp://127.0.0.1:5570"

# Stricter than ZeroMQ, whose `;` and `*` forms could make an address mean something else.
_FORM = re.compile(r"(?:tcp://(\[[0-9a-fA-F:.]+\]|[\w.-]+|\*):)?(\d{1,5})", re.ASCII)
_ALIASES = {"localhost": "127.0.0.1", "*": "0.0.0.0"}


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str | int) -> "Address":
        """From tcp://HOST:PORT, or from a port alone, which is on loopback."""
        match = _FORM.fullmatch(str(text))
        if not (match and 0 < int(match[2]) < 1 << 16):
            # The text is not repeated: it may be a camera's URL, with its password.
            raise UsageError(
                f"an address for events is tcp://HOST:PORT, such as {DEFAULT_ADDRESS},"
                " or a port alone, from 1 to 65535"
            )
        host = (match[1] or "localhost").strip("[]")
        return cls(_ALIASES.get(host.lower(), host), int(match[2]))

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        """None if the host is a name."""
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        """A name never is, since what it stands for can change."""
        return self.ip is not None and self.ip.is_loopback

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    def __str__(self) -> str:
        host = f"[{self.host}]" if self.is_ipv6 else self.host
        return f"tcp://{host}:{self.port}"
