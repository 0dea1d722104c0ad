"""`loopscope grade`: a row for each file in a folder of saved schedules and histories."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loopscope import FileError, LoopscopeError
from loopscope.inspection.files import PathLike, as_path, write_atomically
from loopscope.inspection.text import tracked

from .. import course
from ..exercises.exercise import Exercise, OtherComputation
from ..state.storage import saved_schedule
from ..tables import as_csv

_CONSTANTS = re.compile(r"\.[0-9a-f]{12}\.bin$")


def find_exercise(name: str) -> Exercise:
    return course.exercise(name) if name in course.EXERCISES or not as_path(name).exists() else Exercise.load(name)


def _submissions(folder: Path, skipped: set[Path]) -> Iterator[Path]:
    """The files to grade. It skips hidden files, and the files of constants that are saved beside a schedule."""
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        if (
            (path.is_file() or path.is_symlink())
            and not hidden
            and not _CONSTANTS.search(path.name)
            and path.resolve() not in skipped
        ):
            yield path


def _row(exercise: Exercise, path: Path) -> dict[str, Any]:
    try:
        schedule = saved_schedule(path)
        grade = exercise.check(schedule)
    except LoopscopeError as error:
        status = "another computation" if isinstance(error, OtherComputation) else "unreadable"
        return {"status": status, "message": " / ".join(str(error).replace(str(path), path.name).splitlines())}
    row = {"status": "passed" if grade else "failed", "goals met": sum(each.met for each in grade.outcomes)}
    found = {goal: f"{'met' if met else 'missed'}: {text}" for goal, met, text in grade.outcomes}
    return row | {"steps": len(schedule.steps)} | found


def grade_folder(name: str, folder: PathLike, out: PathLike) -> list[dict[str, Any]]:
    exercise, directory, table = find_exercise(name), as_path(folder), as_path(out)
    if table.suffix.lower() != ".csv":
        raise FileError(f"the grades are a table, so {table} must end in .csv")
    paths = list(_submissions(directory, {table.resolve(), as_path(name).resolve()}))
    if not paths:
        raise FileError(f"{folder} is not a folder with files in it; name the one with the saved schedules")
    exercise.check(exercise.start)  # so that a missing compiler is not held against the students
    rows = [
        {"file": p.relative_to(directory).as_posix()} | _row(exercise, p) for p in tracked(paths, len(paths), "Grading")
    ]
    columns = ["file", "status", "goals met", *(each.text for each in exercise.goals if each.judge), "steps", "message"]
    write_atomically(table, as_csv(columns, rows))
    return rows
