"""Works out how many blocks and threads each top-level nest needs, and refuses a nest that a GPU cannot launch.

    blockIdx.x for io in range(4):             ->    # launch 4 blocks of 32 threads
        threadIdx.x for ii in range(32):             blockIdx.x for io in range(4):
            ...                                          threadIdx.x for ii in range(32):

Each top-level nest becomes one launch, which is one call of a function on the GPU.
"""

from dataclasses import replace

from ...errors import BuildError
from ...ir.index import product
from ...ir.nest import GPU_AXES, THREAD_AXES, Allocate, For, statements, stores
from ...ir.printing import show, show_shape
from ..launch_shape import shape_of
from ..lowering_pass import program_pass
from ..program import Program, Root


@program_pass
def size_launches(program: Program) -> Program:
    if regions := program.definition.regions:
        raise BuildError(f'the region {regions[0].name} is C code, so its host must be the target "cpu", not a GPU')
    for root in program.roots:
        if not root.twin:
            _check_bound(root)
            _check_fixed_threads(root)
            _check_fixed_scratch(root)
    return replace(program, roots=tuple(replace(root, launch=shape_of(root.body)) for root in program.roots))


def _check_bound(root: Root) -> None:
    """A stage runs in one thread only if it has no loop that could be bound."""
    own = [each for each in statements(root.body) if isinstance(each, For) and each.stage == root.stage]
    if root.part or any(loop.kind in GPU_AXES for loop in own) or product(root.buffer.shape).constant in (0, 1):
        return
    if free := [loop for loop in own if _is_free(loop, root)]:
        names = ", ".join(dict.fromkeys(f"`{loop.var.name}`" for loop in free))
        raise BuildError(
            f"{root.stage} is not bound to the GPU yet: none of its loops ({names}) is bound.\n"
            'Bind one to "blockIdx.x" and one to "threadIdx.x", or let map_to_gpu() do it for every stage.'
        )


def _is_free(loop: For, root: Root) -> bool:
    if loop.var in root.scans.carriers or loop.count == 1:
        return False
    written = [each for each in stores(root.body) if each.buffer is root.buffer]
    if scatter := next((each for each in written if each.role == "scatter"), None):
        is_ordinary = any(loop.var in each.target.variables for each in written if each is not scatter)
        return scatter in stores(loop.body) and (is_ordinary or scatter.reducer != "last")
    return any(loop.var in index.loops for store in written for index in store.indices)


def _check_fixed_threads(root: Root) -> None:
    for loop in statements(root.body):
        if isinstance(loop, For) and loop.kind in THREAD_AXES and loop.var.extent.constant is None:
            raise BuildError(
                f"`{loop.var.name}` of {loop.stage} runs {show(loop.var.extent)} times, but a block's size is fixed.\n"
                "Split it by a factor such as 256, which leaves the inner loop bound."
            )


def _check_fixed_scratch(root: Root) -> None:
    for each in statements(root.body):
        if isinstance(each, Allocate) and each.buffer.bytes.constant is None:
            raise BuildError(
                f"{each.buffer.name} has the shape {show_shape(each.buffer.shape)}, but memory inside a GPU's kernel "
                "has a fixed size.\nCompute it inside a loop that is split by a factor, or at the root."
            )
