"""Merges neighbouring matches of one accelerator into regions.

A region runs as one piece. So two matches stay apart if a value goes from one to the other by way of a third part of
the graph: their region would have to run both before and after that part.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..language.offloading import Match, Operation
from .operator_graph import OperatorGraph


@dataclass(eq=False)
class Piece:
    """A region that is still growing, or else one operator that stays on the host, which has no `owner`."""

    owner: str | None
    matches: list[Match]
    readers: dict["Piece", None] = field(default_factory=dict)
    sources: dict["Piece", None] = field(default_factory=dict)

    def absorb(self, other: "Piece") -> None:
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
    """Why a match did not join the region of its `producer`: the operator `through` lies between the two."""

    producer: Operation
    through: Operation


def _detour(start: Piece, end: Piece) -> Piece | None:
    """If some path from `start` to `end` passes through other pieces, returns the first of those."""
    seen = {start, end}
    for first in start.readers if len(end.sources) > 1 else ():
        if first in seen:
            continue
        waiting = [first]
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
) -> tuple[list[Piece], dict[Match, Apart]]:
    """Returns the regions, and for each match that could not be merged, why not.

    `matches` must cover the graph, producers first. Paths are followed between whole pieces, since each runs as one.
    """
    pieces: dict[Operation, Piece] = {}
    apart: dict[Match, Apart] = {}
    for match in matches:
        own = pieces[match.root] = Piece(owners.get(match), [match])
        producers = [each for node in match.nodes for each in graph.producers[node] if each not in match.nodes]
        for producer in producers:
            own.sources[pieces[producer]] = pieces[producer].readers[own] = None
        for producer in producers if own.owner else ():
            other = pieces[producer]
            if other is own or other.owner != own.owner:
                continue
            if through := _detour(other, own):
                apart[match] = Apart(producer, through.matches[0].root)
                continue
            own, smaller = sorted((own, other), key=lambda each: -len(each.matches))
            own.absorb(smaller)
            pieces.update((each.root, own) for each in smaller.matches)
    return [each for each in dict.fromkeys(pieces.values()) if each.owner], apart
