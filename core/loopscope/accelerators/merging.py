"""Neighbouring matches of one accelerator become one region, unless that would make a cycle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..language.offloading import Match, Operation
from .operator_graph import OperatorGraph


@dataclass(eq=False)
class Cluster:
    """A region as it grows, or one operator of the host's, which has no `owner`."""

    owner: str | None
    matches: list[Match]
    readers: dict["Cluster", None] = field(default_factory=dict)
    sources: dict["Cluster", None] = field(default_factory=dict)

    def absorb(self, other: "Cluster") -> None:
        self.matches += other.matches
        for reader in other.readers:
            del reader.sources[other]
            if reader is not self:
                self.readers[reader] = reader.sources[self] = None
        for source in other.sources:
            del source.readers[other]
            if source is not self:
                self.sources[source] = source.readers[self] = None


class Apart(NamedTuple):
    """A match is not in the region of its `producer`, since that would both feed and need `through`."""

    producer: Operation
    through: Operation


def _detour(start: Cluster, end: Cluster) -> Cluster | None:
    """The first cluster of a path from one to the other that passes through a third."""
    seen = {start, end}
    for first in start.readers if len(end.sources) > 1 else ():
        waiting = [first] * (first not in seen)
        seen.add(first)
        while waiting:
            readers = waiting.pop().readers
            if end in readers:
                return first
            waiting += (each for each in readers if each not in seen)
            seen.update(readers)
    return None


def merged(
    graph: OperatorGraph, matches: Sequence[Match], owners: Mapping[Match, str]
) -> tuple[list[Cluster], dict[Match, Apart]]:
    """`matches` cover the graph, producers first. Paths are sought among whole clusters, since a region is one step."""
    clusters: dict[Operation, Cluster] = {}
    apart: dict[Match, Apart] = {}
    for match in matches:
        own = clusters[match.root] = Cluster(owners.get(match), [match])
        producers = [each for node in match.nodes for each in graph.producers[node] if each not in match.nodes]
        for producer in producers:
            own.sources[clusters[producer]] = clusters[producer].readers[own] = None
        for producer in producers if own.owner else ():
            other = clusters[producer]
            if other is own or other.owner != own.owner:
                continue
            if through := _detour(other, own):
                apart[match] = Apart(producer, through.matches[0].root)
                continue
            own, smaller = sorted((own, other), key=lambda each: -len(each.matches))
            own.absorb(smaller)
            clusters.update((each.root, own) for each in smaller.matches)
    return [each for each in dict.fromkeys(clusters.values()) if each.owner], apart
