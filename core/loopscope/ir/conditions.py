"""Decides conditions from what is known about indices."""

from . import dtypes, ranges
from .index import Index, Var
from .nodes import Const, Holds, Node, Op, Select
from .ranges import Facts
from .reads import facts_of, to_index
from .rewrite import Rewriter


def decided(condition: Node, facts: Facts) -> bool | None:
    """The condition's value wherever the facts hold, or None if that is not shown."""
    if isinstance(condition, Const):
        return bool(condition.value)
    if isinstance(condition, Holds):
        index = condition.index
        return True if ranges.proves(index, facts) else False if ranges.proves(-index - 1, facts) else None
    if not isinstance(condition, Op):
        return None
    name, operands = condition.name, condition.operands
    if name == "not":
        return None if (value := decided(operands[0], facts)) is None else not value
    if name in ("and", "or"):
        values, decisive = {decided(each, facts) for each in operands}, name == "or"
        return decisive if decisive in values else None if None in values else not decisive
    if name in ("eq", "ne") and operands[0].dtype in dtypes.INTEGERS:
        gap = to_index(operands[0], exact=True) - to_index(operands[1], exact=True)
        equal = decided(Op("and", Holds(gap), Holds(-gap)), facts)
        return None if equal is None else equal == (name == "eq")
    return None


def equivalent_facts(condition: Node, truth: bool, known: Facts = ()) -> Facts | None:
    """Further facts that all hold exactly where the condition has this truth value, if there are such."""
    facts = facts_of(condition, truth, known)
    return facts[len(known) :] if decided(condition, facts) == truth else None


class Deciding(Rewriter):
    """Replaces each `where` that the facts decide by its side. `given` are conditions whose values are known too."""

    def __init__(self, facts: Facts, given: dict[Node, bool] | None = None) -> None:
        super().__init__()
        self.facts, self.given = facts, given or {}

    def visit(self, node: Node) -> Node:
        if isinstance(node, Select):
            truth = self.given.get(node.condition)
            if (truth := decided(node.condition, self.facts) if truth is None else truth) is not None:
                return self.node(node.then if truth else node.otherwise)
        return super().visit(node)


def projected(facts: Facts, gone: Var) -> Facts | None:
    """Facts without `gone` that hold exactly where some value of it meets all these. None if they are too tangled.

    This is Fourier and Motzkin's elimination: there is a value if no lower bound is above an upper one.
    """
    bounds: dict[int | None, list[Index]] = {0: [], 1: [], -1: []}
    for fact in (*facts, gone.index, gone.extent - 1 - gone.index):
        if (slope := fact.slope(gone)) is None or slope.constant not in bounds:
            return None
        bounds[slope.constant].append(fact)
    found = dict.fromkeys((*bounds[0], *(low + high for low in bounds[1] for high in bounds[-1])))
    return tuple(each for each in found if not ranges.proves(each))
