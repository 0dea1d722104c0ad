"""A schedule for WebGPU as one page of HTML, which runs the kernel on its reader's GPU, and checks and times it."""

import base64
import html
import json
from typing import Any

import numpy as np

from .. import pipeline
from ..lower.program import Program
from ..measure.measuring import Problem
from ..runtime.gpu.webgpu_common import as_words, dispatches, host_script
from ..targets import Target
from ..targets.launcher import MARK, bundled_template
from .self_test import reference_samples


def page_text(name: str, story: str, program: Program, problem: Problem, target: Target) -> str:
    writer, definition = pipeline.writer(program, target), problem.definition
    plan = target.page_plan(writer, problem.sizes)
    samples = reference_samples(problem, program)
    given = [*samples.inputs, *pipeline.constants(writer.program).arrays(definition)]
    outputs = [
        {
            "name": definition.names[tensor],
            "dtype": as_words(records["value"]).dtype.name,
            "offsets": _encoded(records["offset"].astype("float64")),
            "slack": _encoded(records["slack"]),
            "values": _encoded(as_words(records["value"])),
            "strays": strays,
        }
        for tensor, (records, strays) in zip(definition.outputs, samples.outputs, strict=True)
    ]
    content: dict[str, Any] = {
        "code": json.loads(plan.binary),
        "dispatches": [each._asdict() for each in dispatches(plan.calls, plan.sizes)],
        "bytes": plan.slot_bytes,
        "given": [_encoded(as_words(each)) for each in given],
        "outputs": outputs,
        "doubt": samples.doubt,
    }
    return bundled_template("page.html.in", __package__).substitute(
        mark=MARK,
        name=html.escape(name),
        story=html.escape(story),
        source=html.escape(writer.text()),
        content=json.dumps(content).replace("<", "\\u003c"),  # so that no name can end the script
        host=host_script(),
    )


def _encoded(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()
