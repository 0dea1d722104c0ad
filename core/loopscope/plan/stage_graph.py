"""The stages of a plan in order, with the indexes that find the neighbours of one without looking at all the rest."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence

from .inlining import sources_read
from .stages import Stage

Rank = tuple[int, ...]


class StageGraph:
    """It never changes once it is made. `stages` lists producers first, and sorting by `ranks` lists readers first.

    One stage mentions another if it reads, caches or prefetches it, or is computed or stored in its loops.
    """

    def __init__(self, stages: Mapping[str, Stage]) -> None:
        self.stages = dict(stages)
        self.ranks: dict[str, Rank] = {name: (-place,) for place, name in enumerate(stages)}
        self.tiles: dict[str, str] = {}  # each tile of `cache_write`, with the stage that writes through it
        self.inlined_count = 0
        self.added: tuple[str, ...] = ()  # the stages and tiles that the last change added
        self._mentioned_by: dict[str, tuple[str, ...]] = {}
        for stage in stages.values():
            self._index(None, stage)

    def changed(self, replaced: Iterable[Stage], before: Mapping[str, Sequence[Stage]]) -> StageGraph:
        """A graph with these stages replaced, and new ones ahead of each stage named in `before`."""
        graph = copy.copy(self)
        StageGraph._take_changes(graph, replaced, before)
        return graph

    def _take_changes(self, replaced: Iterable[Stage], before: Mapping[str, Sequence[Stage]]) -> None:
        """Finishes a fresh copy of a graph. The tables are copied first, since the original has them too."""
        self.stages, self._mentioned_by, self.added = self.stages.copy(), self._mentioned_by.copy(), ()
        new = [(reader, stage) for reader, added in before.items() for stage in added]
        for reader, stage in new:
            self._insert(stage, reader)
        for stage in replaced:
            self._index(self.stages[stage.name], stage)
            self.stages[stage.name] = stage

    def _insert(self, stage: Stage, reader: str) -> None:
        items = list(self.stages.items())
        items.insert(list(self.stages).index(reader), (stage.name, stage))
        self.stages = dict(items)
        # This rank sorts after the reader's and ahead of those of earlier insertions, so no other rank has to move.
        self.ranks = self.ranks | {stage.name: (*self.ranks[reader], -len(items))}
        self.added += (stage.name,)
        self._index(None, stage)

    def _index(self, old: Stage | None, new: Stage) -> None:
        were, are = self._mentions(old) if old else set(), self._mentions(new)
        for name in were - are:
            self._mentioned_by[name] = tuple(each for each in self._mentioned_by[name] if each != new.name)
        for name in are - were:
            self._mentioned_by[name] = (*self._mentioned_by.get(name, ()), new.name)
        self.inlined_count += new.inlined - bool(old and old.inlined)
        if (tile := new.write_cache) and self.tiles.get(tile.name) != new.name:
            self.added += () if tile.name in self.tiles else (tile.name,)
            self.tiles = self.tiles | {tile.name: new.name}

    def _mentions(self, stage: Stage) -> set[str]:
        names = [name for node in stage.formulas for name in sources_read(node)]
        names += [name for redirect in stage.redirects for name in redirect]
        names += [name for name, _ in stage.prefetches]
        names += [site.stage for site in (stage.at, stage.store) if site]
        return {name for name in names if name in self.ranks}

    def mentioning(self, name: str) -> list[Stage]:
        """The stages that mention this one, producers first."""
        names = sorted(self._mentioned_by.get(name, ()), key=self.ranks.__getitem__, reverse=True)
        return [self.stages[each] for each in names]

    def affected_by(self, names: Iterable[str]) -> set[str]:
        """These stages, and those that mention them, directly or through stages that are inlined."""
        found = set(names)
        waiting = list(found)
        while waiting:
            for name in self._mentioned_by.get(waiting.pop(), ()):
                if name not in found and self.stages[name].inlined:
                    waiting.append(name)
                found.add(name)
        return found
