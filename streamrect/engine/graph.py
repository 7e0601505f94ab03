"""From a config to a graph that is checked whole, with each stage placed in a worker."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from streamrect.engine import registry
from streamrect.engine.config import Config, Settings, Table, checked
from streamrect.engine.registry import StageClass
from streamrect.engine.wiring import Remote, Wiring, ancestors_in, in_order, place, wire
from streamrect.engine.wording import suggest
from streamrect.errors import UsageError
from streamrect.publishing import keys
from streamrect.publishing.address import Address
from streamrect.stage import Options, Source, SourceInfo
from streamrect.weights import Weights

DASHBOARD = "streamrect.web.sink:Web"
"""The one stage that needs something of whoever runs the graph: a server."""


class Node(Struct, frozen=True, kw_only=True):
    """A stage's place in the graph, as plain data that can be sent to a worker."""

    name: str
    target: str
    """module:Class or file.py:Class"""
    table: Table
    """The stage's options as the config gives them."""
    after: tuple[str, ...]
    worker: str
    inputs: tuple[str, ...]
    origins: tuple[str, ...]
    """The source stages whose frames reach this one. A source stage is its own origin."""
    given: frozenset[str] = frozenset()
    """The fields that its frames come with."""
    lookahead_frames: int = 0
    in_parts: bool = False
    unread: frozenset[str] = frozenset()
    lanes: int = 1
    remote: Remote | None = None

    @property
    def workers(self) -> list[str]:
        """One for each lane."""
        numbered = (f"{self.worker} {lane + 1}" for lane in range(self.lanes))
        return list(numbered) if self.lanes > 1 else [self.worker]

    def stage_class(self) -> StageClass:
        return registry.load_stage(self.target)

    def options(self) -> Options:
        return checked(self.table, registry.options_class(self.stage_class()), self.name)


class Graph(Struct, frozen=True, kw_only=True):
    nodes: tuple[Node, ...]
    """Each comes later than those that it is `after`."""
    settings: Settings
    left_out: dict[str, str]
    """Stages that went because one before them was taken out, and the fields that they lacked."""

    def workers(self) -> dict[str, list[str]]:
        """The names of the stages in each worker."""
        stages: dict[str, list[str]] = {}
        for node in self.nodes:
            for worker in node.workers:
                stages.setdefault(worker, []).append(node.name)
        return stages

    def children(self, name: str) -> list[Node]:
        return [node for node in self.nodes if name in node.after]

    def chain(self, origin: str) -> list[Node]:
        """A source stage, and the unbranched run of stages after it that can work in parts."""
        chain = [node for node in self.nodes if node.name == origin]
        while chain[0].in_parts and len(after := self.children(chain[-1].name)) == 1:
            if not after[0].in_parts or len(after[0].after) > 1:
                break
            chain += after
        return chain

    def in_lanes(self, name: str) -> bool:
        return any(node.name == name and node.lanes > 1 for node in self.nodes)

    def is_joined(self, origin: str) -> bool:
        """Whether a source stage's videos are taken in parts, and joined for the stages after."""
        chain = self.chain(origin)
        return bool(chain[1:] and self.children(chain[-1].name))

    def unread(self, nodes: Iterable[Node]) -> frozenset[str]:
        """What none of these stages reads, nor any after them."""
        unread = frozenset({"picture", "landmarks"})
        for node in nodes:
            unread &= node.unread & self.unread(self.children(node.name))
        return unread

    def weights(self) -> list[Weights]:
        return [item for node in self.nodes for item in node.stage_class().weights]

    def outputs(self) -> list[str]:
        return [name for node in self.nodes for name in node.stage_class().outputs]

    def totals(self, counts: Mapping[str, Mapping[str, int]]) -> dict[str, int]:
        """Add up the stages' counts. Of two that count the same in one source, the first holds."""
        totals: Counter[str] = Counter()
        counted: defaultdict[str, set[str]] = defaultdict(set)
        for node in self.nodes:
            for name, count in counts[node.name].items():
                if counted[name].isdisjoint(node.origins):
                    counted[name].update(node.origins)
                    totals[name] += count
        return dict(totals)


def build_graph(
    config: Config, without: Iterable[str] = (), source_options: Table | None = None
) -> Graph:
    """Check a config and place its stages. `source_options` go to every source stage."""
    removed = set(without)
    try:
        return _build(config, removed, source_options or {})
    except UsageError as error:
        try:
            if config.file:
                _build(replace(config, stages=config.from_file), removed & {*config.from_file}, {})
        except UsageError as own:
            if str(own) == str(error):
                raise UsageError(f"{config.file}: {error}") from error.__cause__
        raise


def _build(config: Config, without: set[str], source_options: Table) -> Graph:
    removed = {*config.settings.without, *without}
    for name in removed - config.stages.keys():
        known = suggest(name, config.stages)
        raise UsageError(f"--without: the graph has no stage {name!r}; {known}")
    wirings = wire(config.stages, removed)
    order = in_order(wirings)
    workers = place(order, wirings, config.settings)

    nodes: dict[str, Node] = {}
    fields: dict[str, frozenset[str]] = {}  # what a stage's frames carry as they leave it
    bypasses: dict[str, tuple[str, ...]] = {}  # the stages that feed one that was taken out
    left_out = {}
    for name in order:
        wiring = wirings[name]
        after = tuple(fed for parent in wiring.parents for fed in bypasses.get(parent, [parent]))
        if name in removed or (wiring.parents and not after):
            bypasses[name] = after
            continue
        target = wiring.target(name)
        stage = registry.load_stage(target)
        given = frozenset.intersection(*(fields[fed] for fed in after)) if after else frozenset()
        if lacking := ", ".join(sorted(stage.needs - given)):
            if not ancestors_in(name, {n: each.parents for n, each in wirings.items()}) & removed:
                raise UsageError(f"{name} needs {lacking}, which no stage before it provides")
            left_out[name] = lacking
            bypasses[name] = after
            continue
        table = {k: v for k, v in config.stages[name].items() if k not in Wiring.__struct_fields__}
        node = Node(
            name=name,
            target=target,
            table=table if after else table | source_options,
            after=after,
            worker=workers[name],
            inputs=wiring.inputs,
            given=given,
            remote=wiring.remote,
            origins=tuple(origin for fed in after for origin in nodes[fed].origins) or (name,),
        )
        _check_position(node, stage)
        options = node.options()
        nodes[name] = replace(
            node,
            lookahead_frames=stage.lookahead_frames(options),
            in_parts=stage.in_parts,
            unread=stage.unread(options),
        )
        fields[name] = given | stage.provides

    if not nodes:
        raise UsageError("the graph has no source stage")
    graph = Graph(nodes=tuple(nodes.values()), settings=config.settings, left_out=left_out)
    for output in _repeated(graph.outputs()):
        raise UsageError(f"two stages would write {output}; leave one out")
    return graph


def find_sources(graph: Graph, inputs: Sequence[str]) -> dict[str, list[SourceInfo]]:
    """List each source stage's sources. `inputs` go to the one that names none of its own."""
    heads = [node for node in graph.nodes if not node.after]
    unnamed = [n.name for n in heads if not (n.inputs or _source(n).has_inputs(n.options()))]
    if len(unnamed) > 1:
        raise UsageError(f"only one of {', '.join(unnamed)} may go without `inputs` in the config")
    if unnamed and not inputs:
        raise UsageError("name an input: a video, a picture, a folder, a URL or a camera")
    if inputs and not unnamed:
        raise UsageError("the config names every source's inputs; give none on the command line")
    found = {}
    for node in heads:
        given = inputs if node.name in unnamed else node.inputs
        found[node.name] = _source(node).find(node.options(), given)
    for name in _repeated(source.name for sources in found.values() for source in sources):
        raise UsageError(f"two source stages would read {name}, or two inputs have that name")
    for node in graph.nodes:
        reaching = [source for origin in node.origins for source in found[origin]]
        node.stage_class().check(node.options(), reaching)
    return found


def _source(node: Node) -> type[Source[Any]]:
    stage = node.stage_class()
    assert issubclass(stage, Source)
    return stage


def _check_position(node: Node, stage: StageClass) -> None:
    if issubclass(stage, Source):
        if node.after:
            raise UsageError(f"{node.name} is a source, so it cannot come after another stage")
    elif not node.after:
        raise UsageError(f"{node.name} needs `after`: the stage whose frames it takes")
    elif node.inputs:
        raise UsageError(f"{node.name} is not a source, so it takes no `inputs`")
    if node.remote:
        if stage.outputs or not node.after:
            raise UsageError(f"{node.name} reads or writes files, so it cannot be remote")
        registry.name_of(node.target)
        Address.parse(node.remote.address)
        keys.load_pair(node.remote.key)
        keys.load_public(node.remote.server_key)
    for origin in _repeated(node.origins):
        raise UsageError(f"{node.name} would get each frame of {origin} twice")


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
