"""What `streamrect run` does for the `zmq` sink."""

import sys
from collections.abc import Mapping

from streamrect.engine.config import Config
from streamrect.engine.graph import Graph
from streamrect.errors import UsageError
from streamrect.publishing.address import Address
from streamrect.publishing.sink import Publish, PublishOptions
from streamrect.stage import SourceInfo


def add_sink(config: Config, address: str | None) -> Config:
    """For `--publish`. Unless the config says otherwise, the sink takes what `records` takes."""
    if address is None and "zmq" not in config.stages:
        return config
    sink = dict(config.stages.get("zmq", {}))
    if "after" not in sink:
        if "records" not in config.stages:
            raise UsageError("say which stage to publish from: --set zmq.after=STAGE")
        sink["after"] = config.stages["records"].get("after", ())
    if address is not None:
        sink["address"] = address
    # First, so that in a shared worker an event goes out before other sinks do their work.
    return Config(settings=config.settings, stages={"zmq": sink, **config.stages} | {"zmq": sink})


def check_sinks(graph: Graph, sources: Mapping[str, list[SourceInfo]]) -> None:
    sinks = _sinks(graph)
    for options in sinks:
        Publish.check(options, [source for found in sources.values() for source in found])
    for options in sinks:
        line = f"Publishing on {Address.parse(options.address)}"
        if options.key:
            line += ", encrypted, to listed keys only"
        if count := options.wait_for:
            line += f"; the run waits for {count} subscriber{'s' * (count > 1)}"
        print(line, file=sys.stderr)


def _sinks(graph: Graph) -> list[PublishOptions]:
    found = (node.options() for node in graph.nodes)
    return [options for options in found if isinstance(options, PublishOptions)]
