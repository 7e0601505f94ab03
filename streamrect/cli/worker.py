"""`streamrect worker`: run stages for a graph on another host."""

import os
import signal
from pathlib import Path
from threading import Event
from typing import Annotated

from typer import Argument, Option

from streamrect.engine.process import with_one_thread
from streamrect.errors import UsageError


def worker(
    address: Annotated[str, Argument(help="Where to listen, such as tcp://0.0.0.0:5590.")],
    key: Annotated[Path, Option(metavar="FILE", help="This worker's .key_secret.")],
    clients: Annotated[
        list[str], Option(metavar="PATH", help="A .key file, or a folder of them; may be repeated.")
    ],
) -> None:
    """Run the stages that configs on other hosts place here."""
    os.environ.update(with_one_thread())
    from streamrect.engine.remote.server import serve
    from streamrect.publishing import keys
    from streamrect.publishing.address import Address

    if not (allowed := keys.load_allowed(clients)):
        raise UsageError("--clients must name at least one .key file")
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    serve(Address.parse(address), keys.Curve(*keys.load_pair(key), allowed), stop)
