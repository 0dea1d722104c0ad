"""A schedule as text: its formulas, the lines of its loop nest, its source code and its machine instructions."""

from ..analysis.listings import assembly_listing, source_listing
from ..api import Schedule
from ..codegen.listing import SourceLine as SourceLine
from ..language.display import code_html as code_html
from ..language.display import formula
from ..lower.nest_text import Line as Line
from ..lower.nest_text import LoopNest as LoopNest
from ..runtime.deadline import Deadline
from ..targets import Target


def formulas(schedule: Schedule, with_inputs: bool = False) -> dict[str, str]:
    """The formula of each computed tensor, by its name. `with_inputs` adds a line for each input and constant."""
    definition = schedule.definition
    tensors = definition.names if with_inputs else definition.computed
    return {definition.names[tensor]: formula(definition, tensor) for tensor in tensors}


def origins(schedule: Schedule) -> dict[str, str]:
    """The line of a traced function that made each stage, by the stage's name."""
    made = {name: (tensor.owner or tensor).origin for tensor, name in schedule.definition.names.items()}
    return {name: origin for name, origin in made.items() if origin}


def source_lines(schedule: Schedule, target: Target) -> list[SourceLine]:
    """The kernel's source code and then that of its regions. Each line names the stage and loop that it comes from."""
    return source_listing(schedule.program, target, with_regions=True)


def assembly_lines(schedule: Schedule, target: Target, timeout: float) -> list[SourceLine]:
    """The instructions that the target's compiler makes of the kernel. It may take `timeout` seconds to do so."""
    return assembly_listing(source_listing(schedule.program, target), target, Deadline(timeout))
