"""The loop nest as a textbook would print it. Each line carries its stage and loop as data."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..errors import listing
from ..ir.index import ONE, ZERO, Index, Quotient, Remainder, Var, as_index
from ..ir.nest import SERIAL, Allocate, Barrier, Block, Buffer, For, If, Store, statements, variables_of
from ..ir.nodes import Load, combine, parts
from ..ir.printing import MULTIPLY, Text, ValuePrinter, call, infix, show
from ..language.definition import fresh_name
from ..language.display import code_html
from .program import Program, is_bound


@dataclass(frozen=True)
class Line:
    """`kind` is "signature", "allocate", "loop", "guard", "barrier" or "store". `loop` is set on loops.

    `role` is set on an assignment, and says which of its stage's it is, such as the "init" or the "update" of a sum.
    """

    depth: int
    text: str
    kind: str
    stage: str | None = None
    loop: str | None = None
    role: str | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return "    " * self.depth + self.text


@dataclass(frozen=True)
class LoopNest:
    """The result of `Schedule.lower`. Print it, or read its `lines`."""

    lines: tuple[Line, ...]

    def __str__(self) -> str:
        return "\n".join(map(str, self.lines))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return code_html(str(self))


def print_program(program: Program) -> LoopNest:
    printer = _NestPrinter(program)
    parameters, results = (", ".join(map(_declaration, group)) for group in (program.inputs, program.outputs))
    printer.lines.append(Line(0, f"def kernel({parameters}) -> ({results}):", "signature"))
    for constant in program.constants:
        printer.lines.append(Line(1, f"{constant.name} = constant({printer.allocation(constant)})", "allocate"))
    for root, made in program.roots_with_scratch():
        scratch = tuple(Allocate(each, root.stage) for each in made)
        if root.once:
            printer.lines.append(
                Line(1, f"# {root.stage} is made once, when the kernel is built", "allocate", root.stage)
            )
        printer.block(scratch, 1)
        depth = printer.enter_host_loops(root.repeats)
        if root.launch.loops:
            blocks, threads = _counted(root.launch.grid, "block"), _counted(root.launch.block, "thread")
            printer.lines.append(Line(depth, f"# launch {blocks} of {threads}", "allocate", root.stage))
        printer.block(root.body, depth)
        if twin := root.twin:
            reads = ", ".join(each.name for each in twin.buffers.values() if each not in root.made)
            writes = ", ".join(each.name for each in root.made)
            printer.lines.append(Line(1, f"{writes} = same_code_as_{twin.stage}({reads})", "store", root.stage))
        if call := root.handover:
            reads, writes = (", ".join(each.name for each in group) for group in (call.inputs, call.outputs))
            about = f"on {call.region.accelerator}: {listing((node.operator for node in call.region.nodes), 8)}"
            printer.lines.append(Line(1, f"{writes} = {call.region.name}({reads})  # {about}", "store", root.stage))
    return LoopNest(tuple(printer.lines))


def _counted(extents: Sequence[Index | int], noun: str) -> str:
    """Along x, y and z, without the ones at the end."""
    texts = [show(as_index(extent)) for extent in extents]
    while texts[1:] and texts[-1] == "1":
        texts.pop()
    return f"1 {noun}" if texts == ["1"] else f"{' × '.join(texts)} {noun}s"


def _declaration(buffer: Buffer) -> str:
    return f"{buffer.name}: {buffer.dtype}[{', '.join(map(show, buffer.shape)) or '()'}]"


def _divisions(*indices: Index) -> int:
    return sum(isinstance(atom, Quotient) for index in indices for atom in index.all_atoms())


def _is_written_out(loop: For) -> bool:
    """Whether it stands for one iteration of a longer loop, whose value a pass has put into the body."""
    if loop.count != 1 or loop.var.extent == ONE:
        return False
    return not any(loop.var in variables_of(each) for each in statements(loop.body))


class _NestPrinter(ValuePrinter):
    """Collects the lines of a nest, and gives a loop a longer name where it would hide another."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self.on_gpu = is_bound(program)
        self.loop_names: dict[Var, str] = {}
        self.host_loops: list[Var] = []
        self.taken = {*program.definition.names.values(), *(size.name for size in program.definition.sizes)}

    def variable(self, var: Var) -> str:
        return self.loop_names.get(var, var.name)

    def index(self, index: Index) -> Text:
        """A transposed index reads `i % 4 * 8 + i // 4`, and not as the difference that it is kept as."""
        for atom in (each for each in index.with_remainders.atoms if isinstance(each, Quotient)):
            paired, whole = index.with_remainders, atom.numerator
            if len(whole.atoms) == 1 and whole == whole.atoms[0].index:
                times, slope = paired.split(whole.atoms[0])[0], paired.split(atom)[0]
                if slope.range[1] < 0 < (slope + times * atom.divisor).range[0]:
                    index = paired + times * (Remainder(whole, atom.divisor).index - whole + atom.divisor * atom.index)
        return super().index(index)

    def division(self, numerator: Index, divisor: Index, is_quotient: bool) -> Text:
        rounds_up = is_quotient and not numerator.loops and (divisor - 1).constant == numerator.offset
        if rounds_up:  # the number of blocks that a split makes
            return call("ceil", [infix(self.index(numerator - numerator.offset), "/", self.index(divisor), MULTIPLY)])
        return super().division(numerator, divisor, is_quotient)

    def allocation(self, buffer: Buffer) -> str:
        extents = [self.index(extent).text for extent in buffer.shape]
        return f"({', '.join(extents)}{',' * (len(extents) == 1)}), {buffer.dtype}"

    def load(self, node: Load) -> Text:
        if _divisions(*node.indices):
            offset = node.source.offset(node.indices)
            # A transposed offset also has fewer divisions, but only as a difference that nobody can read.
            plain = not _divisions(offset) or all(factor > 0 for _, factor in offset.with_remainders.ordered)
            if plain and _divisions(offset) < _divisions(*node.indices):
                return Text(f"{node.source.name}.flat[{self.index(offset).text}]")
        return Text(f"{node.source.name}[{', '.join(self.index(index).text for index in node.indices) or '()'}]")

    def block(self, block: Block, depth: int) -> None:
        for statement in block:
            match statement:
                case Allocate(buffer=buffer):
                    scope = "shared" if buffer.shared else "private" if self.on_gpu and depth > 1 else "empty"
                    text = f"{buffer.name} = {scope}({self.allocation(buffer)})"
                    self.lines.append(Line(depth, text, "allocate", statement.stage))
                case If():
                    test = " and ".join(self.condition(condition).text for condition in statement.conditions)
                    self.lines.append(Line(depth, f"if {test}:", "guard", statement.stage))
                    self.block(statement.body, depth + 1)
                    if statement.otherwise:
                        self.lines.append(Line(depth, "else:", "guard", statement.stage))
                        self.block(statement.otherwise, depth + 1)
                case Barrier():
                    later = f"copies_in_flight={statement.copies_in_flight}" if statement.copies_in_flight else ""
                    self.lines.append(Line(depth, f"barrier({later})", "barrier", statement.stage))
                case For():
                    self._loop(statement, depth)
                case Store():
                    self._store(statement, depth)

    def enter_host_loops(self, loops: tuple[Var, ...]) -> int:
        """Leaves those that a launch does not share with the one before, starts its own, and gives its depth."""
        while tuple(self.host_loops) != loops[: len(self.host_loops)]:
            self.taken.remove(self.loop_names[self.host_loops.pop()])
        for var in loops[len(self.host_loops) :]:
            self.host_loops.append(var)
            name = fresh_name(f"{var.owner}.{var.name}", self.taken) if var.name in self.taken else var.name
            self.loop_names[var] = name
            self.taken.add(name)
            text = f"host for {name} in range({self.index(var.extent).text}):"
            self.lines.append(Line(len(self.host_loops), text, "loop", str(var.owner), var.name))
        return len(loops) + 1

    def _loop(self, loop: For, depth: int) -> None:
        name = loop.var.name
        if name in self.taken:  # it would hide an outer loop, a size or a tensor
            name = fresh_name(f"{loop.stage}.{name}", self.taken)
        if _is_written_out(loop):
            self.lines.append(
                Line(depth, f"# {name} = {self.index(loop.start).text}", "loop", loop.stage, loop.var.name)
            )
            self.block(loop.body, depth)
            return
        bounds = [self.index(each).text for each in (loop.start, loop.stop)[loop.start == ZERO :]]
        prefix = "" if loop.kind == SERIAL else f"{loop.kind} "
        text = f"{prefix}for {name} in range({', '.join(bounds)}):"
        self.lines.append(Line(depth, text, "loop", loop.stage, loop.var.name))
        self.loop_names[loop.var] = name
        self.taken.add(name)
        self.block(loop.body, depth + 1)
        self.taken.remove(name)

    def _store(self, store: Store, depth: int) -> None:
        if store.role == "across":
            element, axes = ", ".join(self.value(each).text for each in parts(store.value)), ", ".join(store.axes)
            function = f"{store.reducer}_{'by_shuffles' if store.by_shuffles else 'across'}"
            self.lines.append(Line(depth, f"{element} = {function}({axes}, {element})", "store", store.stage))
            return
        for each in store.prefetches:
            address = self.index(each.source.offset(each.indices)).text
            self.lines.append(Line(depth, f"prefetch({each.source.name}.flat[{address}])", "store", store.stage))
        adds = store.reducer == "sum" and store.buffer.dtype != "bool"
        value = store.value
        if store.reducer and not (adds or store.is_atomic):
            value = combine(store.reducer, store.target, value)
        temporaries: list[str] = []

        def fresh() -> str:
            temporaries.append(fresh_name(f"t{len(temporaries)}", self.taken))
            return temporaries[-1]

        bindings, text = self.statement(value, fresh)
        assignment = f"{self.load(store.target).text} {'+=' if adds else '='} {text}"
        if store.is_atomic:
            assignment = f"atomic_{store.reducer}({self.load(store.target).text}, {text})"
        assignment += f"  # {store.intrinsic.name}" if store.intrinsic else ""
        self.lines += [Line(depth, line, "store", store.stage) for line in bindings]
        self.lines.append(Line(depth, assignment, "store", store.stage, role=store.role))
