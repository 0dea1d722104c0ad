"""Define a tensor computation, schedule it step by step, and run the result."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import other_names
from .errors import ArgumentError, BuildError, DefinitionError, FileError, LoopscopeError, ScheduleError
from .ir.expr import abs, erf, exp, floor, log, max, maximum, min, minimum, power, round, sqrt, sum, tanh, where
from .ir.operators import Operator, operator
from .ir.swapped_inputs import InputOrderWarning
from .ir.tensor import Tensor, compute, constant, placeholder, reduce_axis, var
from .ir.wrapping import WrapWarning
from .runtime.targets import Target, target
from .scheduling import Schedule, load

# Imported on first use, which keeps `import loopscope` quick.
_ON_FIRST_USE = {
    "Call": ".rules.call",
    "Accelerator": ".accelerators.accelerator",
    "Partition": ".accelerators.partitioning",
    "PartitionWarning": ".accelerators.partitioning",
    "partition": ".accelerators.partitioning",
    "Code": ".codegen.region_code",
    "register_codegen": ".codegen.external",
    "Match": ".ir.offloading",
    "Operation": ".ir.offloading",
    "Region": ".ir.offloading",
    "Pattern": ".patterns",
    "Kernel": ".runtime.kernel",
    "Measurement": ".runtime.measuring",
    "auto_schedule": ".graph.automatic",
    "check_operator": ".graph.verifying",
    "explain": ".graph.automatic",
    "Knobs": ".rules.knobs",
    "RecordsWarning": ".graph.records",
    "Task": ".tuning.tasks",
    "extract_tasks": ".tuning.tasks",
    "TuneResult": ".tuning.tuner",
    "tune": ".tuning.tuner",
}

if TYPE_CHECKING:
    from . import ops, patterns
    from .accelerators.accelerator import Accelerator
    from .accelerators.partitioning import Partition, PartitionWarning, partition
    from .codegen.external import register_codegen
    from .codegen.region_code import Code
    from .graph.automatic import auto_schedule, explain
    from .graph.records import RecordsWarning
    from .graph.verifying import check_operator
    from .ir.offloading import Match, Operation, Region
    from .patterns import Pattern
    from .rules.call import Call
    from .rules.knobs import Knobs
    from .runtime.kernel import Kernel
    from .runtime.measuring import Measurement
    from .tuning.tasks import Task, extract_tasks
    from .tuning.tuner import TuneResult, tune
else:

    def __getattr__(name: str) -> object:
        if name in ("ops", "patterns"):
            return import_module(f".{name}", __name__)
        if name not in _ON_FIRST_USE:
            raise other_names.missing_attribute(None, "module 'loopscope'", name, other_names.OF_THE_PACKAGE)
        return getattr(import_module(_ON_FIRST_USE[name], __name__), name)

    def __dir__() -> list[str]:
        return __all__


__version__ = "0.1.0"
__all__ = [
    "Accelerator",
    "ArgumentError",
    "BuildError",
    "Call",
    "Code",
    "DefinitionError",
    "FileError",
    "InputOrderWarning",
    "Kernel",
    "Knobs",
    "LoopscopeError",
    "Match",
    "Measurement",
    "Operation",
    "Operator",
    "Partition",
    "PartitionWarning",
    "Pattern",
    "RecordsWarning",
    "Region",
    "Schedule",
    "ScheduleError",
    "Target",
    "Task",
    "Tensor",
    "TuneResult",
    "WrapWarning",
    "abs",
    "auto_schedule",
    "check_operator",
    "compute",
    "constant",
    "erf",
    "exp",
    "explain",
    "extract_tasks",
    "floor",
    "load",
    "log",
    "max",
    "maximum",
    "min",
    "minimum",
    "operator",
    "ops",
    "partition",
    "patterns",
    "placeholder",
    "power",
    "reduce_axis",
    "register_codegen",
    "round",
    "sqrt",
    "sum",
    "tanh",
    "target",
    "tune",
    "var",
    "where",
]
