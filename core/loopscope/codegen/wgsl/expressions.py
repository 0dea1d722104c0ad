"""Values, indices and stores as WGSL.

Indices are worked out in 32 bits. Sums and products may overflow on the way, since they wrap and the result is still
right. Only what is compared, divided or used as a value must fit. Where it may not, we use a pair of words.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from ...ir import dtypes
from ...ir.index import Atom, Clamp, Index, Opaque, Quotient, Var
from ...ir.nest import Buffer, Store
from ...ir.nodes import (
    COMPARISONS,
    VIEWS,
    Cast,
    Const,
    Holds,
    IndexValue,
    Load,
    Node,
    Op,
    Select,
    cast,
    combine,
    const,
    loads,
)
from ...ir.printing import ATOM, COMPARE, INFIX, OR, UNARY, Text, call, infix, sides_of
from ..expressions import HELPER_NAMES, StoreWriter, indented
from ..names import Scope
from ..types import CType
from .dialect import Wgsl, held_as

_BITWISE = ("and", "or", "xor")
_NEVER_WRAP = (*_BITWISE, "maximum", "minimum", "rshift", "mod")


def fits_a_word(index: Index) -> bool:
    return index.range[0] >= -(2**31) and index.range[1] < 2**31


@dataclass
class Context:
    """What the writers of one module's stores share."""

    dialect: Wgsl
    names: dict[Any, str]
    scope: Scope
    atomic: set[Buffer] = field(default_factory=set)  # in the present kernel, where every access must then be atomic
    assumed: set[Index] = field(default_factory=set)  # to fit a word, which depends on the sizes and is checked later


class WgslStoreWriter(StoreWriter):
    """Writes one store, after the temporaries that it needs."""

    def __init__(self, context: Context) -> None:
        super().__init__(context.dialect, context.names, context.scope, False)
        self.context = context

    def _call(self, name: str, dtype: str, *arguments: Text) -> Text:
        return call(self.helpers.function(name, CType(dtype)), arguments)

    # Indices

    def _are_narrow(self, *indices: Index) -> bool:
        unsure = [index for index in indices if not fits_a_word(index)]
        if any(index.data or max(map(abs, index.terms.values())) >= 2**31 or _is_bounded(index) for index in unsure):
            return False
        self.context.assumed.update(unsure)
        return True

    def _wide(self, index: Index) -> Text:
        def product(monomial: tuple[Atom, ...], factor: int) -> Text:
            factors = [*map(self._wide_atom, monomial), *[self.spelled(const(factor, "int64"))] * (factor != 1)]
            return reduce(lambda a, b: self._call("mul", "int64", a, b), factors or [self.spelled(const(1, "int64"))])

        if index.constant is not None:
            return self.spelled(const(index.constant, "int64"))
        if self._are_narrow(index):
            return self._call("from_i32", "int64", self.index(index))
        terms = (product(tuple(monomial), factor) for monomial, factor in index.with_remainders.terms.items())
        return reduce(lambda a, b: self._call("add", "int64", a, b), terms)

    def _wide_atom(self, atom: Atom) -> Text:
        if isinstance(atom, Var):
            return self._call("from_i32", "int64", Text(self.variable(atom)))
        if isinstance(atom, Opaque):
            return self.value(cast(atom.node, "int64"))
        if isinstance(atom, Clamp):
            name = "max" if atom.is_max else "min"
        else:
            name = "floordiv" if isinstance(atom, Quotient) else "mod"
        return self._call(name, "int64", *map(self._wide, atom.parts))

    def atom(self, atom: Atom) -> Text:
        return super().atom(atom) if self._are_narrow(*atom.parts) else _low_word(self._wide_atom(atom), "i32")

    def index(self, index: Index) -> Text:
        if all(abs(factor) < 2**31 for factor in index.with_remainders.terms.values()):
            return super().index(index)
        return _low_word(self._wide(index), "i32")

    def opaque(self, node: Node) -> Text:
        is_widened = isinstance(node, Cast) and node.dtype == "int64" and node.value.dtype not in dtypes.FLOATS
        return self.value(cast(node.operands[0] if is_widened else node, "int32"))

    def condition(self, index: Index) -> Text:
        left, _, right = sides_of(index)
        if self._are_narrow(left, right):
            return super().condition(index)
        return Text(f"!{self._call('is_negative', 'int64', self._wide(index)).text}", UNARY)

    # Stores

    def element(self, load: Load) -> str:
        """A place that is a constant beyond the array is an error in WGSL, even where it is never reached."""
        offset, size = load.source.offset(load.indices), load.source.bytes.constant
        place = self.index(offset)
        if (at := offset.constant) is not None and (at < 0 or (size is not None and at * _width(load) >= size)):
            place = self._call("at_run_time", "int32", place)
        return f"{self.names[load.source]}[{place.text}]"

    def assign(self, store: Store) -> None:
        if store.is_atomic:
            self._update(store)
            return
        value = combine(store.reducer, store.target, store.value) if store.reducer else store.value
        if store.reducer == "sum" and store.buffer.dtype == "float32" and isinstance(term := store.value, Op):
            is_product = term.name == "mul"
            text = call("fma", map(self.value, (*term.operands, store.target))) if is_product else self.value(value)
        else:
            text = self.value(value)
        stored, element = self._to_memory(text, store.buffer), self.element(store.target)
        is_atomic = store.buffer in self.context.atomic
        self.lines.append(f"atomicStore(&{element}, {stored});" if is_atomic else f"{element} = {stored};")

    def _to_memory(self, value: Text, buffer: Buffer) -> str:
        if buffer.dtype in dtypes.FLOATS and buffer in self.context.atomic:
            return f"bitcast<u32>({value.text})"
        return f"u32({value.text})" if buffer.dtype == "bool" else value.text

    def _from_memory(self, word: str, buffer: Buffer) -> Text:
        if buffer.dtype in dtypes.FLOATS and buffer in self.context.atomic:
            return Text(f"bitcast<f32>({word})")
        return Text(f"{word} != 0u", COMPARE) if buffer.dtype == "bool" else Text(word)

    def _update(self, store: Store) -> None:
        """WGSL has instructions only for integers. The rest swap the word, until no other thread got in between."""
        assert store.reducer
        dtype, element, term = store.buffer.dtype, self.element(store.target), self.value(store.value)
        native = {"max": "Max", "min": "Min", "sum": "Add" if dtypes.BYTES[dtype] == 4 else ""}.get(str(store.reducer))
        if native and dtype in dtypes.INTEGERS:
            self.lines.append(f"atomic{native}(&{element}, {term.text});")
            return
        word, given, seen, swap = (self.temporary() for _ in range(4))
        old, new = (Load(Buffer(name, dtype, ()), (), dtype) for name in (seen, given))
        self._known |= {(old, False): self._from_memory(seen, store.buffer), (new, False): Text(given)}
        self.lines += [f"let {word} = &{element};", f"let {given} = {term.text};", f"var {seen} = atomicLoad({word});"]
        with self.branch() as turn:
            updated = self._to_memory(self.value(combine(store.reducer, old, new)), store.buffer)
        turn += [f"let {swap} = atomicCompareExchangeWeak({word}, {seen}, {updated});"]
        turn += [f"if ({swap}.exchanged) {{ break; }}", f"{seen} = {swap}.old_value;"]
        self.lines += ["loop {", *indented(turn), "}"]

    # Values

    def named_value(self, name: str, type_name: str, value: Text) -> str:
        return f"let {name} = {value.text};"

    def variable_of(self, name: str, type_name: str) -> str:
        return f"var {name}: {type_name};"

    def choice(self, node: Select, condition: Text, then: Text, otherwise: Text) -> Text:
        """Both sides are evaluated, which is safe since WebGPU keeps every read inside its buffer."""
        return Text(f"select({otherwise.at(COMPARE + 1)}, {then.at(COMPARE + 1)}, {condition.at(OR)})")

    def without_halves(self, node: Node) -> Node:
        return node

    def spelled(self, node: Node) -> Text:
        match node:
            case Const():
                text = self.helpers.literal(node.value, node.dtype)
                return Text(text, UNARY if text.startswith("-") else ATOM)
            case IndexValue():
                return self._wide(node.index)
            case Holds():
                return self.condition(node.index)
            case Load():
                element = self.element(node)
                word = f"atomicLoad(&{element})" if node.source in self.context.atomic else element
                return self._from_memory(word, node.source)
            case Cast():
                if isinstance(node.value, IndexValue) and node.dtype != "uint64" and self._are_narrow(node.value.index):
                    return self._converted(self.index(node.value.index), "int32", node.dtype)
                return self._converted(self._operands(node)[0], node.value.dtype, node.dtype)
            case Select():
                return self.choose(node, self.value, held_as(node.dtype))
        assert isinstance(node, Op)
        operands = self._operands(node)
        if node.name in VIEWS:
            return self._viewed(operands[0], node.operands[0].dtype, node.dtype)
        result = self._computed(node, operands)
        return (
            result
            if node.name in _NEVER_WRAP and node.dtype not in dtypes.FLOATS
            else self._wrapped(result, node.dtype)
        )

    def _operands(self, node: Node) -> list[Text]:
        """WGSL works out arithmetic on constants as it compiles, and then calls an overflow an error."""
        first, *rest = map(self.value, node.operands)
        is_constant = not (node.variables or loads(node)) and not any(isinstance(e, Op | Cast) for e in node.operands)
        return [self._call("at_run_time", node.operands[0].dtype, first) if is_constant else first, *rest]

    def _wrapped(self, value: Text, dtype: str) -> Text:
        return self._call("wrapped", dtype, value) if dtypes.BYTES[dtype] < 4 and dtype != "bool" else value

    def _computed(self, node: Op, operands: list[Text]) -> Text:
        name, dtype = node.name, dtypes.computed_in(node.operands[0].dtype)
        held = held_as(dtype)
        if name == "not":
            return Text(("!" if held == "bool" else "~") + operands[0].at(ATOM), UNARY)
        if name in _BITWISE:
            symbol = "!=" if (name, held) == ("xor", "bool") else INFIX[name][0]
            return Text(f"{operands[0].at(UNARY)} {symbol} {operands[1].at(UNARY)}", COMPARE)
        if held != "vec2u" and name == "neg":
            return Text(f"-{operands[0].at(ATOM)}", UNARY) if held != "u32" else Text(f"(0u - {operands[0].at(UNARY)})")
        if held != "vec2u" and name in ("add", "sub", "mul", "div", *COMPARISONS):
            return infix(operands[0], INFIX[name][0], operands[1], INFIX[name][1])
        return self._call(HELPER_NAMES.get(name, name), dtype, *operands)

    def _converted(self, value: Text, source: str, target: str) -> Text:
        ours, theirs = held_as(source), held_as(target)
        if target == "bool":
            return Text(f"any({value.at(UNARY)} != vec2u())") if ours == "vec2u" else call("bool", [value])
        if ours == "f32" and theirs != "f32":  # by way of a signed integer, so that -1.0 wraps as it does in NumPy
            if dtypes.truncated_in(target) == "int32":
                return self._converted(call("i32", [value]), "int32", target)
            return self._converted(self._call("from_f32", "int64", value), "int64", target)
        if theirs == "vec2u" and ours != theirs:
            return self._call("from_i32", target, value) if ours == "i32" else Text(f"vec2u(u32({value.text}), 0u)")
        if ours == "vec2u" and ours != theirs:
            value = self._call("to_f32", source, value) if theirs == "f32" else _low_word(value, theirs)
        elif ours != theirs:
            value = call(theirs, [value])
        return value if theirs != "f32" and dtypes.fits_in(source, target) else self._wrapped(value, target)

    def _viewed(self, value: Text, source: str, target: str) -> Text:
        if dtypes.BYTES[source] != 2:
            same = held_as(source) == held_as(target)
            return value if same else self._wrapped(Text(f"bitcast<{held_as(target)}>({value.text})"), target)
        bits = {
            "float16": f"pack2x16float(vec2f({value.text}, 0.0))",
            "bfloat16": f"(bitcast<u32>({value.text}) >> 16u)",
        }.get(source, f"(u32({value.text}) & 0xffffu)")
        floats = {"float16": f"unpack2x16float({bits}).x", "bfloat16": f"bitcast<f32>({bits} << 16u)"}
        return Text(floats[target]) if target in floats else self._converted(Text(bits), "uint32", target)


class WgslBoundWriter(WgslStoreWriter):
    """Writes the bounds of loops and the tests of guards, where there is no place for a temporary."""

    def once(self, node: Node, wide: bool, spell: Callable[[], Text], type_name: Callable[[], str]) -> Text:
        return spell()


def _is_bounded(index: Index) -> bool:
    """Whether its range is known whatever the sizes are."""
    return max(map(abs, index.range)) < float("inf")


def _low_word(pair: Text, type_name: str) -> Text:
    return Text(f"{type_name}({pair.at(ATOM)}.x)")


def _width(load: Load) -> int:
    return dtypes.BYTES[load.dtype]
