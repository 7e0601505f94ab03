"""Which stages run on the nodes, near the pixels, and which in the command, for the whole run."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from streamrect.arrays import Size
from streamrect.engine import messages, registry
from streamrect.engine.graph import Graph, Node
from streamrect.engine.wiring import ancestors_in
from streamrect.errors import UsageError
from streamrect.frame import Frame
from streamrect.picture import Picture
from streamrect.stage import Options, Source, SourceInfo
from streamrect.stages.annotate import Annotate

OUTLET = "to the command"


class Arrivals(Source[Options]):
    """In the command, it stands for all the stages on the nodes."""

    @classmethod
    def find(cls, options: Options, inputs: Sequence[str]) -> list[SourceInfo]:
        return []

    def read(self, source: SourceInfo) -> Generator[Frame, None, None]:
        yield from ()


@dataclass(frozen=True)
class Split:
    near: Graph
    """Its last stage is `OUTLET`, which has yet to be given a class."""
    far: Graph

    @property
    def origin(self) -> str:
        return self.far.nodes[0].name

    def takes_parts(self, origin: str) -> bool:
        """Whether the nodes run the chain alone, so that any of them can take any part."""
        chain = self.near.chain(origin)
        return self.near.is_joined(origin) and len(chain) + 1 == len(self.near.nodes)

    def near_with(self, outlet: type) -> Graph:
        last = replace(self.near.nodes[-1], target=registry.target_of(outlet))
        return replace(self.near, nodes=(*self.near.nodes[:-1], last))


def split(graph: Graph) -> Split:
    parents = {node.name: node.after for node in graph.nodes}
    needed = {node.name for node in graph.nodes if "picture" not in node.unread}
    needed |= {
        node.name for head in graph.nodes if not head.after for node in graph.chain(head.name)
    }
    needed = needed.union(*(ancestors_in(name, parents) for name in needed))
    near = [node for node in graph.nodes if node.name in needed]
    far = [node for node in graph.nodes if node.name not in needed]
    for node in near:
        if node.stage_class().outputs and not issubclass(node.stage_class(), Annotate):
            raise UsageError(f"--cluster: {node.name} reads pixels and writes one file for the run")
    edges = {node.after for node in far if needed.intersection(node.after)}
    if len(edges) != 1:
        raise UsageError("--cluster needs sinks that read no pixels, all after the same stage")
    (edge,) = edges
    origin = near[0].name
    head = Node(
        name=origin,
        target=registry.target_of(Arrivals),
        table={},
        after=(),
        worker="",
        inputs=(),
        origins=(origin,),
    )
    outlet = replace(
        head,
        name=OUTLET,
        after=edge,
        worker=next(node.worker for node in near if node.name in edge),
        origins=tuple(node.name for node in near if not node.after),
        unread=graph.unread(far),
    )
    far = [
        replace(n, after=(origin,) if n.after == edge else n.after, origins=(origin,)) for n in far
    ]
    return Split(replace(graph, nodes=(*near, outlet)), replace(graph, nodes=(head, *far)))


class _Carried(Struct, array_like=True):
    size: Size
    findings: bytes


_DECODER = msgspec.msgpack.Decoder(_Carried)


def pack(frame: Frame, unread: frozenset[str]) -> bytes:
    """All but its pixels."""
    findings = messages.encode_struct(messages.Findings.of(frame, unread))
    return msgspec.msgpack.encode(_Carried((frame.picture.width, frame.picture.height), findings))


def unpack(frames: Sequence[bytes]) -> Iterator[Frame]:
    for carried in map(_DECODER.decode, frames):
        yield messages.decode_findings(carried.findings).with_picture(Picture.blank(carried.size))
