"""Reading and writing files: the explorer's own documents, and exported C projects.

A document is a JSON file with a kind and a version. `Arrays` holds its large constants, which go in a file beside it.
Inside `blamed_on_file`, an error in what was read becomes a `FileError` that names the file.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..api import FORMAT_VERSION, Schedule
from ..auto.fusion import with_batch_of_one as with_batch_of_one
from ..export.project import default_name as default_name
from ..export.project import project_files
from ..formats.documents import Arrays as Arrays
from ..formats.documents import blamed_on_file as blamed_on_file
from ..formats.documents import read_document as read_document
from ..formats.documents import write_document as write_document
from ..formats.files import PathLike as PathLike
from ..formats.files import as_path as as_path
from ..formats.files import read_bytes as read_bytes
from ..formats.files import write_atomically as write_atomically
from ..language.definition import concrete
from ..language.swapped_inputs import OrderCheck
from ..measure.measuring import Problem
from ..targets import Target

SCHEDULE_VERSION = FORMAT_VERSION


def decoded_inputs(
    schedule: Schedule, sizes: Mapping[str, int], entries: Mapping[str, Any], arrays: Arrays
) -> dict[str, np.ndarray]:
    """The input arrays that `Arrays.encode` turned into `entries`, by name. Each must have its input's shape."""
    definition = schedule.definition
    inputs, bound = {definition.names[each]: each for each in definition.inputs}, definition.bind_sizes(sizes, {})
    return {
        name: arrays.decode(entry, concrete(inputs[name].extents, bound), inputs[name].dtype)
        for name, entry in entries.items()
    }


def c_project(schedule: Schedule, problem: Problem, target: Target, name: str) -> dict[str, bytes]:
    """The files that `Schedule.export` would write, by name. Their self-test runs on the problem's sizes and inputs."""
    definition, sizes = schedule.definition, problem.named_sizes
    return project_files(name, definition, schedule.program, schedule.steps, target, sizes, problem.given)


def input_order_warning(schedule: Schedule, name: str) -> str | None:
    """What `Schedule.export` would warn of, if the function takes its inputs in a surprising order."""
    return OrderCheck(schedule.definition).of_export(name)
