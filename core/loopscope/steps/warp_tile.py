"""The step that gives each warp of a block a compact patch of the block's tile."""

from collections.abc import Iterator
from typing import Any

from ..errors import ScheduleError
from ..ir.nest import THREAD_AXES, WARP
from ..language.definition import fresh_name
from ..plan.placed import PlacedLoop
from ..plan.plan import Plan
from .fuse import Flattening
from .reorder import reordered
from .split import split_loop
from .step import Step
from .support.fields import FactorArg
from .support.menu import Focus, MenuEntry
from .support.relating import with_moved_attachments, with_relation

_X, _Y = THREAD_AXES[:2]


class WarpTile(Step):
    """Renumbers a block's threads, so that each warp of 32 takes `rows` rows of them and 32 / `rows` columns.

    The rows are the loop that is bound to threadIdx.y, and the columns the one that is bound to threadIdx.x. In
    a product, a warp reads one value from shared memory for each of its rows and each of its columns. A patch of
    4 × 8 threads reads 12 where a strip of 2 × 16 reads 18.

    threadIdx.y for i in range(16):          ->    threadIdx.y for warp in range(8):
        threadIdx.x for j in range(16):                threadIdx.x for lane in range(32):
    """

    kind = "warp_tile"
    summary = "Give each warp a compact patch of the block's threads, so that it reads less from shared memory."
    menu_order = 66
    printed_without_keyword = ("rows",)

    rows: FactorArg = 4

    def transform(self, plan: Plan) -> Plan:
        stage, loops = plan.editable(self.stage), _thread_loops(plan, self.stage)
        if not loops:
            raise ScheduleError(
                f"{stage.name} needs two adjacent loops, bound to {_Y} and {_X}, of which neither is a reduce loop"
            )
        if packs := [each.name for each in plan.attached_to(self.stage) if each.is_pack and each.is_shared]:
            raise ScheduleError(
                f"{packs[0]} has an axis for each loop, so every thread would get a copy of its own.\n"
                "Make that copy by cache_read instead."
            )
        if self.rows not in _fitting_rows(loops):
            shape, ways = " × ".join(str(loop.var.extent.constant) for loop in loops), _fitting_rows(loops)
            advice = f"Use {' or '.join(map(str, ways))} rows" if ways else "Split the loops by powers of two"
            raise ScheduleError(
                f"warps of {WARP} threads in {self.rows} rows do not tile a block of {shape} threads.\n{advice}."
            )
        for loop, factor in zip(loops, (self.rows, WARP // self.rows), strict=True):
            stage = split_loop(stage, loop.var.name, factor, None, None)
        warps, lanes = zip(*(relation.new for relation in stage.relations[-2:]), strict=True)
        stage = reordered(stage, warps + lanes)
        for old, name, axis in ((warps, "warp", _Y), (lanes, "lane", _X)):
            new = fresh_name(name, [*(loop.name for loop in stage.loops), *(each.name for each in stage.axes)])
            stage = with_relation(stage, Flattening(old, (new,)), [axis])
        return with_moved_attachments(plan, stage)

    @classmethod
    def offers_for_stage(cls, focus: Focus) -> Iterator[Step]:
        if focus.gpu and (loops := _thread_loops(focus.plan, focus.stage)):
            as_it_is = max(WARP // (loops[1].var.extent.constant or 1), 1)
            yield from (cls(focus.stage, rows) for rows in _fitting_rows(loops) if rows > as_it_is)

    def menu_entry(self, focus: Focus) -> MenuEntry:
        return MenuEntry("warp tile", f"{self.rows} × {WARP // self.rows}", prominence=2)

    @staticmethod
    def example(samples: Any) -> Any:
        return samples.attention.bind("O", "i", "threadIdx.y").bind("O", "j", "threadIdx.x").warp_tile("O", 4)


def _thread_loops(plan: Plan, stage: str) -> list[PlacedLoop]:
    """The loops over the rows and the columns of threads, or none if they are not a pair that can be changed."""
    own = plan.placed[stage].loops
    places = [n for axis in (_Y, _X) for n, loop in enumerate(own) if loop.kind == axis and not loop.reduces]
    return [own[n] for n in places] if len(places) == 2 and abs(places[0] - places[1]) == 1 else []


def _fitting_rows(loops: list[PlacedLoop]) -> list[int]:
    height, width = (loop.var.extent.constant for loop in loops)
    divisors = (rows for rows in range(1, WARP + 1) if WARP % rows == 0)
    return [rows for rows in divisors if height and width and height % rows == 0 and width % (WARP // rows) == 0]
