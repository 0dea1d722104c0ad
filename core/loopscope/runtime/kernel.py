"""A built schedule, callable on NumPy arrays."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..codegen.kernel import KernelWriter
from ..errors import ArgumentError, listing
from ..ir import algebra
from ..ir.index import Index
from ..language.definition import Definition, Sizes, concrete
from ..language.swapped_inputs import OrderCheck
from ..language.tensor import Tensor
from ..lower.memory import THREADS
from ..lower.program import Orders
from . import arguments, linking, machine
from .compiler import toolchain
from .deadline import Deadline
from .native import KernelFiles, Library, aligned_empty
from .repeats import CheckedCall

_CHARACTERS_FOR_A_CORE = 100_000  # of C; less is compiled sooner than a further compiler starts and links


class BuiltFor(Protocol):
    """What a kernel needs to know of its target."""

    @property
    def threads(self) -> int: ...

    @property
    def device(self) -> str: ...


class Built(NamedTuple):
    """A compiled kernel's library files, and the bytes of scratch memory that it needs, in terms of the sizes."""

    library: Path
    host_library: Path
    workspace: Index

    def workspace_bytes(self, sizes: Sizes, threads: int) -> int:
        return int(algebra.evaluate(self.workspace, {**sizes, THREADS: threads}))


def build(writer: KernelWriter, deadline: Deadline | None = None) -> Built:
    tools = toolchain()
    source = writer.text()
    count = min(machine.usable_cores(), len(source) // _CHARACTERS_FOR_A_CORE)
    # A subclass adds to the whole text, and the code of regions is linked in another way.
    if count > 1 and type(writer) is KernelWriter and not writer.externals.symbols:
        library = tools.compiler.build_in_pieces(writer.pieces(count), deadline)
    else:
        library = linking.build(tools.compiler, source, writer.externals, deadline)
    return Built(library, tools.host_library, writer.memory.total)


class Constants(NamedTuple):
    """How any process gets a kernel's constants: some are the definition's, and the rest are `made` by `setup`."""

    given: tuple[str, ...]
    made: tuple[tuple[tuple[int, ...], str], ...] = ()  # shapes and dtypes
    setup: KernelFiles | None = None

    def arrays(self, definition: Definition, replaced: Mapping[Tensor, np.ndarray] | None = None) -> list[np.ndarray]:
        own = {tensor: tensor.data for tensor in definition.constants if tensor.data is not None}
        data = {definition.names[tensor]: array for tensor, array in (own | dict(replaced or {})).items()}
        made = [aligned_empty(shape, dtype) for shape, dtype in self.made]
        if self.setup:
            for array in made:
                array.fill(0)  # the slots that pad a pack, so that an export is the same each time
            workspace = aligned_empty((self.setup.workspace_bytes,), np.uint8)
            library = Library(self.setup.library, self.setup.host_library)
            library.run([*data.values(), *made], [0] * len(definition.sizes), 1, workspace)
        return [*(data[name] for name in self.given), *made]


class Kernel:
    """Call it with an array for each input, by position or by name. It returns the output, or a tuple of them.

    An array may come from any library that shares its memory by DLPack, such as PyTorch, and is then not copied.

    The order of the inputs is that of the schedule's `inputs`. One that no formula reads may be left out.
    So may an input of a model that has a default. Those come after the others.
    `out=` gives arrays to write into. `sizes=` gives the sizes that no array's shape determines.
    """

    def __init__(self, definition: Definition, target: BuiltFor, constants: Constants, orders: Orders = ()) -> None:
        self._definition = definition
        self._orders = {t: o for t, o in zip(definition.inputs + definition.outputs, orders, strict=False) if o}
        self.target: Any = target
        self._inputs = {definition.names[tensor]: tensor for tensor in definition.inputs}
        self._constants, self._making = constants.arrays(definition), constants
        in_order = sorted(definition.constants, key=lambda tensor: tensor.serial)
        self._defaults = {tensor.default_of: tensor for tensor in in_order if tensor.default_of}
        self._last_call: tuple[Any, Sizes, int] | None = None
        self._unused = [definition.names[tensor] for tensor in definition.unused_inputs]
        self._order_check = OrderCheck(definition)

    def __repr__(self) -> str:
        outputs = (self._definition.names[tensor] for tensor in self._definition.outputs)
        return f"Kernel({', '.join(self._inputs)} -> {', '.join(outputs)}, on {self.target.device})"

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        definition, names = self._definition, self._definition.names
        arrays, constants = self._with_defaults_replaced(arrays, named) if self._defaults else (arrays, self._constants)
        given, out, sizes = self._sort_arguments(arrays, named)
        inputs = {
            t: arguments.checked_input(name, t, given[name], self._orders.get(t))
            for name, t in self._inputs.items()
            if name in given
        }
        shapes = {tensor: array.shape for tensor, array in inputs.items()}
        as_given = out
        if out is not None:
            out = tuple(arguments.as_array("out=", each) if hasattr(each, "__dlpack__") else each for each in out)
            others = {n: arguments.as_array(n, value) for n, value in given.items() if hasattr(value, "__dlpack__")}
            for tensor, array in zip(definition.outputs, out, strict=True):
                arguments.check_output(names[tensor], tensor, array)
                if shared := [name for name, other in others.items() if arguments.overlaps(array, other)]:
                    raise ArgumentError(
                        f"the out= array for {names[tensor]} overlaps {shared[0]}; pass a separate array"
                    )
                shapes[tensor], others[names[tensor]] = array.shape, array
        bound, workspace_bytes = self._bind(sizes, shapes, out is None)
        self._order_check.before_call(len(arrays), shapes, sizes)
        if len(inputs) < len(self._inputs):
            inputs = {t: inputs[t] if t in inputs else self._empty(t, bound) for t in definition.inputs}  # never read
        outputs = [
            out[place] if out and arguments.is_direct(self._stored(t, out[place])) else self._empty(t, bound)
            for place, t in enumerate(definition.outputs)
        ]
        stored_inputs, stored_outputs = (
            starmap(self._stored, inputs.items()),
            map(self._stored, definition.outputs, outputs),
        )
        self._run([*stored_inputs, *constants, *stored_outputs], bound, workspace_bytes)
        for array, result in zip(out or (), outputs, strict=False):
            if array is not result:
                array[...] = result
        results = as_given or outputs
        return results[0] if len(results) == 1 else tuple(results)

    def _stored(self, tensor: Tensor, array: np.ndarray) -> np.ndarray:
        """A view whose axes are in the order that `layout` gave the tensor."""
        return array.transpose(self._orders[tensor]) if tensor in self._orders else array

    def _empty(self, tensor: Tensor, sizes: Sizes) -> np.ndarray:
        shape, order = concrete(tensor.extents, sizes), self._orders.get(tensor)
        if order is None:
            return aligned_empty(shape, tensor.dtype)
        return aligned_empty([shape[axis] for axis in order], tensor.dtype).transpose(np.argsort(order))

    def _with_defaults_replaced(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, list[np.ndarray]]:
        """The other arrays, and the constants for this call. Whatever is made of a replaced one is made again."""
        count, replaced = len(self._inputs), {}
        given = dict(zip(self._defaults, arrays[count:], strict=False))
        others = (*arrays[:count], *arrays[count + len(given) :])
        given |= {name: named.pop(name) for name in self._defaults if name in named and name not in given}
        for name, value in given.items():
            tensor = self._defaults[name]
            replaced[tensor] = arguments.checked_input(name, tensor, value)
            if replaced[tensor].shape != tensor.shape:
                raise ArgumentError(f"{name} must have its default's shape, {tensor.shape}, but has {np.shape(value)}")
        return others, self._making.arrays(self._definition, replaced) if replaced else self._constants

    def _sort_arguments(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> tuple[dict[str, Any], Any, Any]:
        if len(arrays) > len(self._inputs):
            raise ArgumentError(
                f"the kernel's inputs are {listing(self._inputs)}, but {len(arrays)} arrays were given; "
                "pass an array for the result as out="
            )
        given = dict(zip(self._by_position(len(arrays), named), arrays, strict=False))
        given.update({name: named.pop(name) for name in self._inputs if name in named and name not in given})
        out, sizes = named.pop("out", None), named.pop("sizes", None)
        for name in named:
            fault = f"{name} is given twice" if name in given else f"there is no input {name}"
            raise ArgumentError(f"{fault}; the kernel takes {listing(self._inputs)}, out= and sizes=")
        if missing := [name for name in self._inputs if name not in given and name not in self._unused]:
            raise ArgumentError(f"no array was given for {listing(missing)}; the kernel takes {listing(self._inputs)}")
        if out is not None:
            out = tuple(out) if isinstance(out, tuple | list) else (out,)
            if len(out) != len(self._definition.outputs):
                wanted = listing(self._definition.names[tensor] for tensor in self._definition.outputs)
                raise ArgumentError(f"out= needs one array for each of {wanted}, but has {len(out)}")
        return given, out, sizes

    def _by_position(self, count: int, named: Mapping[str, Any]) -> Iterable[str]:
        """The inputs that `count` arrays stand for. A call may leave out all of a model's unused inputs."""
        if self._unused and self._definition.has_default_order:
            read = [name for name in self._inputs if name not in self._unused]
            if count == sum(name not in named for name in read) and not any(name in named for name in read[:count]):
                return read
        return self._inputs

    def _bind(self, sizes: Mapping[str, Any] | None, shapes: dict[Any, Any], allocates: bool) -> tuple[Sizes, int]:
        call, last = (repr(sizes), shapes), self._last_call
        if last is None or last[0] != call:
            bound = self._definition.bind_sizes(sizes, shapes)
            workspace = self._workspace_bytes(bound)
            arguments.check_memory(self._definition, self._definition.outputs * allocates, bound, workspace)
            last = self._last_call = (call, bound, workspace)
        return last[1], last[2]

    def _workspace_bytes(self, sizes: Sizes) -> int:
        raise NotImplementedError

    def _run(self, buffers: list[np.ndarray], sizes: Sizes, workspace_bytes: int) -> None:
        """`buffers` are the inputs, the constants and the outputs."""
        raise NotImplementedError


class _Repeat(NamedTuple):
    """How to make a call like an earlier one. `outputs` has the shape and dtype of each array to allocate for it."""

    keywords: tuple[str, ...]
    run: Callable[..., bool]
    outputs: list[tuple[tuple[int, ...], np.dtype[Any]]]


class CpuKernel(Kernel):
    """A kernel that is loaded into this process, and runs in its threads."""

    def __init__(self, writer: KernelWriter, target: BuiltFor, constants: Constants) -> None:
        super().__init__(writer.program.definition, target, constants, writer.program.orders)
        built = build(writer)
        self._built, self._library = built, Library(built.library, built.host_library)
        self._spare_workspaces: list[np.ndarray] = []  # fresh pages cost more than many kernels do
        self._last_looks: object = None
        self._repeat: _Repeat | None = None

    def __call__(self, /, *arrays: Any, **named: Any) -> Any:
        if self._repeat:
            keywords, run, outputs = self._repeat
            if keywords == tuple(named):
                if not outputs:
                    if run(*arrays, *named.values()):
                        return named["out"]
                elif self._last_looks is None:  # it is not worth allocating for a call that may be another kind
                    results = [aligned_empty(*each) for each in outputs]
                    if run(*arrays, *named.values(), *results):
                        return results[0] if len(results) == 1 else tuple(results)
        result = super().__call__(*arrays, **named)
        self._remember(arrays, named, result)
        return result

    def _remember(self, arrays: tuple[Any, ...], named: dict[str, Any], result: Any) -> None:
        """After two calls in a row that look the same, any further ones skip the checks."""
        names, given = [*self._inputs, "out"], (*arrays, *named.values())
        is_plain = all(type(each) is np.ndarray and arguments.is_direct(each) for each in given)
        is_whole = len(given) - ("out" in named) == len(self._inputs) and set(named) <= set(names[len(arrays) :])
        if not (is_plain and is_whole) or "out" in self._inputs or self._definition.regions or self._orders:
            return
        looks = (tuple(named), [each.shape for each in given])
        is_repeated, self._last_looks = looks == self._last_looks, looks
        if not is_repeated:
            return
        by_name = dict(zip(names, arrays, strict=False)) | named
        outputs = result if isinstance(result, tuple) else (result,)
        buffers = [*(by_name[name] for name in self._inputs), *self._constants, *outputs]
        places = [len(buffers) - 1 if name == "out" else names.index(name) for name in by_name]
        places += [] if "out" in named else range(len(buffers) - len(outputs), len(buffers))
        tensors = self._definition.inputs + self._definition.outputs
        shapes = (each.shape for each in (*buffers[: len(self._inputs)], *outputs))
        sizes, scratch = self._bind(None, dict(zip(tensors, shapes, strict=True)), False)
        numbers = [sizes[var] for var in self._definition.sizes]
        call = CheckedCall(buffers, places, len(outputs), numbers, self.target.threads, self._workspace(scratch))
        allocated = [] if "out" in named else [(each.shape, each.dtype) for each in outputs]
        self._repeat, self._last_looks = _Repeat(tuple(named), self._library.repeater(call), allocated), None

    def _workspace_bytes(self, sizes: Sizes) -> int:
        return self._built.workspace_bytes(sizes, self.target.threads)

    def _workspace(self, size: int) -> np.ndarray:
        """Scratch memory that no other thread is using."""
        with suppress(IndexError):
            if (spare := self._spare_workspaces.pop()).size >= size:
                return spare
        return aligned_empty((size,), np.uint8)

    def _run(self, buffers: list[np.ndarray], sizes: Sizes, workspace_bytes: int) -> None:
        workspace = self._workspace(workspace_bytes)
        self._library.run(buffers, [sizes[var] for var in self._definition.sizes], self.target.threads, workspace)
        self._spare_workspaces[:] = [workspace]
