"""One worker's place in the graph: which stages are its own, and whom it talks to."""

from collections import defaultdict

from streamrect.engine.graph import Graph, Node


class Routes:
    def __init__(self, graph: Graph, own: int) -> None:
        names = list(graph.workers())
        self._name = names[own]
        self._numbers = {node.name: [names.index(w) for w in node.workers] for node in graph.nodes}
        self.nodes = [node for node in graph.nodes if self._name in node.workers]
        self.away: dict[str, dict[int, frozenset[str]]] = {}
        """For each own stage: the other workers that take its frames, and what they do not read."""
        for node in self.nodes:
            takers = defaultdict(list)
            for child in graph.children(node.name):
                for worker in () if child in self.nodes else self._numbers[child.name]:
                    takers[worker].append(child)
            self.away[node.name] = {worker: graph.unread(each) for worker, each in takers.items()}
        self.parents = frozenset(p for node in self.nodes for p in node.after if p not in self.away)
        """The stages in other workers that feed this one."""
        self.peers = {worker for parent in self.parents for worker in self._numbers[parent]}
        self.peers |= {worker for workers in self.away.values() for worker in workers}

    def lane(self, node: Node) -> int:
        """Of an own stage."""
        return node.workers.index(self._name)

    def ends_awaited(self, node: Node) -> int:
        """How many of the stages before it, counting each lane's, must end before it does."""
        return sum(1 if name in self.away else len(self._numbers[name]) for name in node.after)
