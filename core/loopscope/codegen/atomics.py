"""Updates that many threads of a GPU may make to one element at the same time.

Where the device has an instruction for the update, we use it. Every other update is a loop around compare-and-swap,
which writes a word only if no other thread has changed it since it was read.
"""

from typing import Any

from ..ir import dtypes
from ..ir.index import ZERO, Var, as_index
from ..ir.nest import Buffer, Store
from ..ir.nodes import Load
from .dialects import Cuda, Dialect
from .expressions import StoreWriter, indented
from .names import Scope
from .types import CType

_WORD_BYTES = 4  # the least that can be swapped
_CUDA_TYPES = {
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float32": "float",
}
_OPENCL_WIDE = "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable"


def padded_bytes(count: int) -> int:
    """The room for a buffer of so many bytes, in which the word around the last element can be swapped too."""
    return max(-(-count // _WORD_BYTES), 1) * _WORD_BYTES


class Atomics:
    """Collects the functions for atomic updates that one program needs."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self._is_cuda = dialect, isinstance(dialect, Cuda)
        self._functions: dict[str, str] = {}

    def text(self) -> str:
        text = "\n\n".join(self._functions.values())
        return f"{_OPENCL_WIDE}\n{text}" if "atom_" in text else text

    def function(self, rule: str, buffer: Buffer) -> str:
        """Its parameters are the buffer, the element's place in it, and the term."""
        ctype, space = CType(buffer.dtype), self.dialect.spaces[buffer.shared]
        name = f"ls_atomic_{rule}_{buffer.dtype}{'_shared' * bool(buffer.shared and space)}"
        if name not in self._functions:
            parameters = f"{space}{ctype.name} *all, {self.dialect.index_type.name} at, {ctype.name} term"
            body = self._native(rule, buffer.dtype, space) or self._swapping(rule, buffer.dtype, space)
            head = f"{self.dialect.qualifiers} void {name}({parameters}) {{"
            self._functions[name] = "\n".join([head, *indented(body), "}"])
        return name

    def _native(self, rule: str, dtype: str, space: str) -> list[str] | None:
        """No instruction takes the maximum of floats as NumPy does, keeping a NaN."""
        if rule == "prod":
            return None
        word, is_integer = "add" if rule == "sum" else rule, dtype in dtypes.INTEGERS
        if not self._is_cuda:
            if is_integer and (dtypes.BYTES[dtype] == 4 or (dtypes.BYTES[dtype] == 8 and rule == "sum")):
                return [f"{'atomic' if dtypes.BYTES[dtype] == 4 else 'atom'}_{word}(all + at, term);"]
            return None
        if (dtype, rule) == ("float64", "sum"):
            swapping = self._swapping(rule, dtype, space)
            return ["#if __CUDA_ARCH__ >= 600", "atomicAdd(all + at, term);", "#else", *swapping, "#endif"]
        if dtype not in _CUDA_TYPES or not (is_integer or rule == "sum"):
            return None
        own = _CUDA_TYPES["uint64" if (dtype, rule) == ("int64", "sum") else dtype]  # it adds no signed ones
        return [f"atomic{word.title()}(({own} *)all + at, ({own})term);"]

    def _swapping(self, rule: str, dtype: str, space: str) -> list[str]:
        """Bits are compared, not values, since a NaN equals nothing and the loop would never end."""
        ctype = CType(dtype)
        count, bits = max(_WORD_BYTES // ctype.element_bytes, 1), 64 if ctype.element_bytes == 8 else 32
        word = _CUDA_TYPES[f"uint{bits}"] if self._is_cuda else f"uint{bits}_t"
        swap = "atomicCAS" if self._is_cuda else "atomic_cmpxchg" if bits == 32 else "atom_cmpxchg"
        parts, term = Buffer("next.parts", dtype, (as_index(count),)), Buffer("terms", dtype, (as_index(1),))
        part = Var(f"at % {count}", as_index(count), "atomics")
        names: dict[Any, str] = {each: each.name for each in (parts, term, part)}
        update = Store(parts, (part.index if count > 1 else ZERO,), Load(term, (ZERO,), dtype), "", reducer=rule)
        # In OpenCL, a plain read of a word that others swap is a data race. A wrong guess costs one more turn.
        guess = f"*(volatile {word} *)word" if self._is_cuda else "0"
        turn = [
            "next.bits = before = seen;",
            *StoreWriter(self.dialect, names, Scope(), False).write(update),
            f"seen = {swap}(word, before, next.bits);",
        ]
        return [
            f"const {ctype.name} terms[] = {{term}};",
            f"{space}{word} *word = ({space}{word} *)all + at{f' / {count}' * (count > 1)};",
            f"union {{ {word} bits; {ctype.name} parts[{count}]; }} next;",
            f"{word} before, seen = {guess};",
            "do {",
            *indented(turn),
            "} while (seen != before);",
        ]


class AtomicStoreWriter(StoreWriter):
    """Writes a scatter's update as a call of an atomic function."""

    def __init__(self, atomics: Atomics, names: dict[Any, str], scope: Scope) -> None:
        super().__init__(atomics.dialect, names, scope, False)
        self.atomics = atomics

    def assign(self, store: Store) -> None:
        assert isinstance(store.reducer, str)
        place, term = self.index(store.buffer.offset(store.indices)).text, self.value(store.value).text
        function = self.atomics.function(store.reducer, store.buffer)
        self.lines.append(f"{function}({self.names[store.buffer]}, {place}, {term});")
