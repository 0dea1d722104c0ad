"""Define a tensor computation, schedule it step by step, and run the result."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import bundled, moved, other_names
from .api import Schedule, load
from .errors import ArgumentError, BuildError, DefinitionError, FileError, LoopscopeError, ScheduleError
from .language.expr import abs, cos, erf, exp, floor, log, maximum, minimum, power, round, sin, sqrt, tanh, where
from .language.operators import Operator, operator
from .language.reduce_axes import reduce_axis
from .language.reducers import argmax, argmin, max, min, prod, reducer, sum
from .language.scans import scan
from .language.scatters import scatter
from .language.swapped_inputs import InputOrderWarning
from .language.tensor import Tensor, compute, constant, placeholder, var
from .language.wrapping import WrapWarning

bundled.OPERATOR_LIBRARIES.append(lambda: import_module(".ops", __name__))
bundled.GENERATORS["ccompiler"] = lambda: import_module(".accelerators.ccompiler", __name__).generate
bundled.GENERATORS["dla"] = lambda: import_module(".accelerators.dla", __name__).generate
moved.keep_earlier_paths()

# Imported on first use, which keeps `import loopscope` quick.
_ON_FIRST_USE = {
    "Target": ".targets",
    "target": ".targets",
    "to_device": ".targets",
    "DeviceArray": ".runtime.gpu.arrays",
    "Call": ".auto.rules.call",
    "Accelerator": ".accelerators.accelerator",
    "Partition": ".accelerators.partitioning",
    "PartitionWarning": ".accelerators.partitioning",
    "partition": ".accelerators.partitioning",
    "Code": ".codegen.region_code",
    "register_codegen": ".codegen.external",
    "Match": ".language.offloading",
    "Operation": ".language.offloading",
    "Region": ".language.offloading",
    "Pattern": ".patterns",
    "Intrinsic": ".ir.instructions",
    "intrinsic": ".language.intrinsics",
    "Kernel": ".runtime.kernel",
    "Measurement": ".measure.measuring",
    "auto_schedule": ".auto.automatic",
    "check_operator": ".auto.verifying",
    "explain": ".auto.automatic",
    "Knobs": ".auto.rules.knobs",
    "RecordsWarning": ".auto.records",
    "Task": ".tuning.tasks",
    "extract_tasks": ".tuning.tasks",
    "TuneResult": ".tuning.tuner",
    "tune": ".tuning.tuner",
    "trace": ".tracing",
}

if TYPE_CHECKING:
    from . import ops, patterns
    from .accelerators.accelerator import Accelerator
    from .accelerators.partitioning import Partition, PartitionWarning, partition
    from .auto.automatic import auto_schedule, explain
    from .auto.records import RecordsWarning
    from .auto.rules.call import Call
    from .auto.rules.knobs import Knobs
    from .auto.verifying import check_operator
    from .codegen.external import register_codegen
    from .codegen.region_code import Code
    from .ir.instructions import Intrinsic
    from .language.intrinsics import intrinsic
    from .language.offloading import Match, Operation, Region
    from .measure.measuring import Measurement
    from .patterns import Pattern
    from .runtime.gpu.arrays import DeviceArray
    from .runtime.kernel import Kernel
    from .targets import Target, target, to_device
    from .tracing import trace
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
    "DeviceArray",
    "FileError",
    "InputOrderWarning",
    "Intrinsic",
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
    "argmax",
    "argmin",
    "auto_schedule",
    "check_operator",
    "compute",
    "constant",
    "cos",
    "erf",
    "exp",
    "explain",
    "extract_tasks",
    "floor",
    "intrinsic",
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
    "prod",
    "reduce_axis",
    "reducer",
    "register_codegen",
    "round",
    "scan",
    "scatter",
    "sin",
    "sqrt",
    "sum",
    "tanh",
    "target",
    "to_device",
    "trace",
    "tune",
    "var",
    "where",
]
