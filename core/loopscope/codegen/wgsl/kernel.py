"""A program as one module of WGSL, with a kernel for each launch.

A kernel has no parameters. Its buffers are variables of the module, which the host binds by their numbers. Number 0
holds the sizes, and where this launch stands among those that the host repeats.
"""

from dataclasses import replace

from ...ir import dtypes
from ...ir.index import Index, product
from ...ir.nest import Buffer, For, Store, stores
from ..dialects import Dialect
from ..gpu_kernel import GpuWriter
from ..text import function
from ..types import CType
from .dialect import Wgsl, held_as, stored_dtype
from .expressions import Context, WgslBoundWriter, WgslStoreWriter

_PARAMETERS = ("@builtin(workgroup_id) ls_block: vec3u", "@builtin(local_invocation_id) ls_thread: vec3u")


class WgslWriter(GpuWriter):
    """Writes a lowered program as WGSL."""

    def set_up(self, dialect: type[Dialect]) -> None:
        self.dialect = wgsl = Wgsl(CType("int32"))
        self.context = Context(wgsl, self.names, self.scope)
        self.indices = WgslBoundWriter(self.context)

    def claim_names(self) -> None:
        self.scope.taken.update(self.kernel_names.values())
        for size in self.program.definition.sizes:
            self.names[size] = self.scope.claim(size.name)

    def text(self) -> str:
        deepest = max((len(launch.repeats) for launch in self.launches), default=0)
        sizes = (self.names[size] for size in self.program.definition.sizes)
        fields = ", ".join(f"{e}: i32" for e in ("ls_first_block", *sizes, *(f"ls_index{n}" for n in range(deepest))))
        given = f"struct ls_Given {{ {fields} }}\n@group(0) @binding(0) var<uniform> ls_given: ls_Given;"
        return "\n\n".join(filter(None, [given, self.dialect.text(), *self.kernels])) + "\n"

    def stored_bytes(self, buffer: Buffer) -> Index:
        return product(buffer.shape) * dtypes.BYTES[stored_dtype(buffer.dtype)]

    def kernel(self) -> str:
        launch, variables = self.launch, []
        self.context.atomic = {store.buffer for store in stores(launch.body) if store.is_atomic}
        for number, buffer in enumerate(launch.arguments, 1):
            access = "read_write" if buffer in launch.written else "read"
            variables.append(f"@group(0) @binding({number}) var<storage, {access}> {self._declared(buffer)}>;")
        variables += [f"var<workgroup> {self._declared(b)}, {_length(b)}>;" for b in launch.scratch if b.shared]
        of_the_module = set(self.scope.taken)
        lines = [f"let {self.names[size]} = ls_given.{self.names[size]};" for size in self.program.definition.sizes]
        for depth, var in enumerate(launch.repeats):
            self.names[var] = self.scope.claim(var.name)
            lines.append(f"let {self.names[var]} = ls_given.ls_index{depth};")
        lines += [f"var {self._declared(b)}, {_length(b)}>;" for b in launch.scratch if not b.shared]
        lines += [*self.positions(), *self.block(launch.body)]
        self.scope.taken = of_the_module
        head = self.dialect.kernel_head(self.kernel_names[launch], launch.shape.block)
        return "\n".join([*variables, function(head, _PARAMETERS, lines)])

    def _declared(self, buffer: Buffer) -> str:
        """Its name and the start of its type. Two kernels that use one buffer each have a name for it."""
        name = self.names[buffer] = self.scope.claim(buffer.name, f"{buffer.name}_in_{self.launch.stage}")
        element = held_as(stored_dtype(buffer.dtype))
        if buffer in self.context.atomic:
            element = f"atomic<{'u32' if element == 'f32' else element}>"
        return f"{name}: array<{element}"

    def store(self, store: Store) -> list[str]:
        return WgslStoreWriter(self.context).write(replace(store, prefetches=()))

    def vector(self, loop: For) -> list[str]:
        """An array of single elements cannot be read four at a time, so merging the loads is left to the driver."""
        return self.lane_by_lane(loop, loop.body)


def _length(buffer: Buffer) -> int:
    return max(product(buffer.shape).offset, 1)
