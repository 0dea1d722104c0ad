"""Rebuilding values and indices, with each shared part visited once and the result simplified."""

from collections.abc import Callable, Mapping

from . import algebra
from .index import Atom, Clamp, Index, Opaque, Quotient, Var, product, total
from .nodes import (
    TRUE,
    Bundle,
    Cast,
    Const,
    FromPartner,
    Holds,
    IndexValue,
    Load,
    Node,
    Op,
    Operand,
    Part,
    Reduce,
    Scatter,
    Select,
    cast,
    fold,
    holds,
    index_value,
    part,
)


class Rewriter:
    """Rebuilds a value or an index unchanged. A subclass changes parts of it in `visit`, `visit_atom` or `load`."""

    def __init__(self) -> None:
        self._nodes: dict[Node, Node] = {}
        self._atoms: dict[Atom, Index] = {}

    def node(self, node: Node) -> Node:
        if node not in self._nodes:
            self._nodes[node] = self.visit(node)
        return self._nodes[node]

    def index(self, index: Index) -> Index:
        changed = False
        for atom in index.atoms:
            if atom not in self._atoms:
                self._atoms[atom] = self.visit_atom(atom)
            changed = changed or self._atoms[atom] != atom.index
        if not changed:
            return index
        return total(product(self._atoms[a] for a in monomial) * k for monomial, k in index.terms.items())

    def indices(self, indices: tuple[Index, ...]) -> tuple[Index, ...]:
        return tuple(self.index(index) for index in indices)

    def visit_atom(self, atom: Atom) -> Index:
        if isinstance(atom, Opaque):
            return Opaque(self.node(atom.node)).index
        parts = self.indices(atom.parts)
        if parts == atom.parts:
            return atom.index
        if isinstance(atom, Quotient):
            return algebra.floor_div(*parts)
        assert isinstance(atom, Clamp)
        return algebra.clamp(atom.is_max, *parts)

    def load(self, load: Load, indices: tuple[Index, ...]) -> Node:
        return Load(load.source, indices, load.dtype)

    def visit(self, node: Node) -> Node:
        match node:
            case Load():
                return self.load(node, self.indices(node.indices))
            case Op():
                return fold(node.name, *[self.node(operand) for operand in node.operands])
            case IndexValue():
                return index_value(self.index(node.index))
            case Holds():
                return holds(self.index(node.index))
            case Cast():
                return cast(self.node(node.value), node.dtype)
            case Select():
                condition = self.node(node.condition)
                if isinstance(condition, Const):
                    return self.node(node.then if condition is TRUE else node.otherwise)
                return Select(condition, self.node(node.then), self.node(node.otherwise), node.guards)
            case FromPartner():
                return FromPartner(self.node(node.value), node.bit, node.width)
            case Reduce():
                return Reduce(node.reducer, self.node(node.term), node.axes, self.indices(node.conditions))
            case Bundle():
                return Bundle(*[self.node(each) for each in node.operands])
            case Part():
                return part(self.node(node.whole), node.number, node.dtype)
            case Scatter():
                term, initial = self.node(node.term), self.node(node.initial)
                return Scatter(node.rule, term, initial, node.over, self.indices(node.target))
        return node


class Substitution(Rewriter):
    """Puts indices in the place of variables."""

    def __init__(self, values: Mapping[Var, Index]) -> None:
        super().__init__()
        self.values = values

    def visit_atom(self, atom: Atom) -> Index:
        if isinstance(atom, Var):
            return self.values.get(atom, atom.index)
        return atom.index if atom.variables.isdisjoint(self.values) else super().visit_atom(atom)

    def visit(self, node: Node) -> Node:
        return node if node.variables.isdisjoint(self.values) else super().visit(node)


class LoadReplacement(Rewriter):
    """Puts other values in the place of reads of tensors."""

    def __init__(self, replace: Callable[[Load], Node]) -> None:
        super().__init__()
        self.replace = replace

    def load(self, load: Load, indices: tuple[Index, ...]) -> Node:
        return self.replace(Load(load.source, indices, load.dtype))


class OperandReplacement(Rewriter):
    """Applies the formulas of a `Combiner` to a total and a term."""

    def __init__(self, total: tuple[Node, ...], term: tuple[Node, ...]) -> None:
        super().__init__()
        self.sides = total, term

    def visit(self, node: Node) -> Node:
        return self.sides[node.side][node.number] if isinstance(node, Operand) else super().visit(node)
