"""`loopscope grade`: judging a folder of saved schedules and histories, as a table or for Gradescope."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from loopscope import FileError, LoopscopeError
from loopscope.inspection.files import PathLike, as_path, write_atomically
from loopscope.inspection.mistaken_files import WrongKindOfFile
from loopscope.inspection.text import counted, tracked

from .. import course
from ..exercises.exercise import Exercise, OtherComputation, Outcome
from ..state.storage import saved_schedule
from ..tables import as_csv

_CONSTANTS = re.compile(r"\.[0-9a-f]{12}\.bin$")
_FAILURES: dict[type, str] = {OtherComputation: "another computation", WrongKindOfFile: "wrong kind of file"}


class HandIn(NamedTuple):
    """The verdict on one file. One that could not be graded has a `message`, and no `outcomes`."""

    file: str
    status: str
    outcomes: tuple[Outcome, ...] = ()
    steps: int = 0
    message: str = ""

    @property
    def goals_met(self) -> int:
        return sum(each.met for each in self.outcomes)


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


def _judged(exercise: Exercise, path: Path, file: str) -> HandIn:
    try:
        schedule = saved_schedule(path)
        grade = exercise.check(schedule)
    except LoopscopeError as error:
        message = " / ".join(str(error).replace(str(path), path.name).splitlines())
        return HandIn(file, _FAILURES.get(type(error), "unreadable"), message=message)
    return HandIn(file, "passed" if grade else "failed", grade.outcomes, len(schedule.steps))


class Grading:
    """The verdicts on every file in a folder, other than the exercise's own and the `report` that is to be written."""

    def __init__(self, name: str, folder: PathLike, report: PathLike) -> None:
        self.exercise, self.folder, self.report = find_exercise(name), as_path(folder), report
        if not self.folder.is_dir():
            raise self._no_files()
        paths = list(_submissions(self.folder, {as_path(each).resolve() for each in (name, report)}))
        self.exercise.check(self.exercise.start)  # so that a missing compiler is not held against the students
        self.goals = [each.text for each in self.exercise.goals if each.judge]
        self.hand_ins = [
            _judged(self.exercise, path, path.relative_to(self.folder).as_posix())
            for path in tracked(paths, len(paths), "Grading")
        ]

    def _no_files(self) -> FileError:
        return FileError(f"{self.folder} is not a folder with files in it; name the one with the saved schedules")

    def write_table(self) -> list[dict[str, Any]]:
        """A row for each file."""
        if not self.hand_ins:
            raise self._no_files()
        rows = [_row(each) for each in self.hand_ins]
        write_atomically(self.report, as_csv(["file", "status", "goals met", *self.goals, "steps", "message"], rows))
        return rows

    def write_gradescope(self) -> str:
        """Takes the folder as one student's, and writes a test for each goal, worth one point. Returns a summary.

        A student who hands in nothing that can be graded gets no points and the reason, and not a failed autograder.
        """
        graded = [each for each in self.hand_ins if each.outcomes]
        best = max(graded, key=lambda each: each.goals_met, default=None)
        if best:
            choice = f", the best of {counted(len(graded), 'schedule')}" if len(graded) > 1 else ""
            summary = f"{best.file}{choice}, meets {best.goals_met} of {counted(len(self.goals), 'goal')}."
        else:
            summary = (
                "No file is a schedule of this exercise. Click Hand in, in the explorer, and upload what it saves."
            )
        left_out = [f"{each.file} was not graded: {each.message}" for each in self.hand_ins if not each.outcomes]
        outcomes = best.outcomes if best else [Outcome(goal, False, "Nothing was graded.") for goal in self.goals]
        results = {
            "output": "\n".join([f"{self.exercise.title}: {summary}", *left_out]),
            # Students choose their files' names, which must not be read as HTML.
            **dict.fromkeys(["output_format", "test_output_format", "test_name_format"], "text"),
            "tests": [
                {
                    "name": goal,
                    "score": int(met),
                    "max_score": 1,
                    "status": "passed" if met else "failed",
                    "output": found,
                }
                for goal, met, found in outcomes
            ],
        }
        write_atomically(self.report, json.dumps(results, indent=2) + "\n")
        return summary


def _row(hand_in: HandIn) -> dict[str, Any]:
    row = {"file": hand_in.file, "status": hand_in.status}
    if not hand_in.outcomes:
        return row | {"message": hand_in.message}
    found = {goal: f"{'met' if met else 'missed'}: {text}" for goal, met, text in hand_in.outcomes}
    return {**row, "goals met": hand_in.goals_met, "steps": hand_in.steps, **found}


def grade_folder(name: str, folder: PathLike, out: PathLike) -> list[dict[str, Any]]:
    if as_path(out).suffix.lower() != ".csv":
        raise FileError(f"the grades are a table, so {out} must end in .csv")
    return Grading(name, folder, out).write_table()


def grade_student(name: str, folder: PathLike, out: PathLike) -> str:
    if as_path(out).suffix.lower() != ".json" or as_path(out).resolve() == as_path(name).resolve():
        raise FileError(f"Gradescope reads a JSON file of its own, so write results.json in place of {out}")
    return Grading(name, folder, out).write_gradescope()
