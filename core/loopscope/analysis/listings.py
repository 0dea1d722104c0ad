"""A kernel's source and its instructions, each line with the stage and loop that it comes from."""

from .. import pipeline
from ..codegen.listing import SourceLine, annotated_lines
from ..lower.program import Program
from ..runtime.deadline import Deadline
from ..targets import Target
from ..targets import target as make_target


def source_listing(program: Program, target: Target, with_regions: bool = False) -> list[SourceLine]:
    writer = pipeline.writer(program, target, target.annotating_writer)
    files = writer.external_text() if with_regions else []
    regions = [SourceLine(line, stage) for text, stage in files for line in text.splitlines()]
    return annotated_lines(writer.text()) + regions


def assembly_listing(
    source: list[SourceLine], target: Target | str = "cpu", deadline: Deadline | None = None
) -> list[SourceLine]:
    """What the target's compiler makes of a source listing."""
    return make_target(target).instructions(source, deadline)
