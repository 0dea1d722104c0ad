"""What the toolbar's Export menu hands to the browser."""

import io
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from loopscope.inspection.files import c_project, input_order_warning

from .report import report_html
from .state.session import Session
from .state.storage import save_session
from .tables import timings_csv


def _zipped(files: dict[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def _saved(stem: str, save: Callable[[Path], None]) -> tuple[str, bytes]:
    """The JSON file, or an archive if large constants lie beside it."""
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder) / f"{stem}.json")
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    return files.popitem() if len(files) == 1 else (f"{stem}.zip", _zipped(files))


def doubt_about(session: Session, kind: str) -> str | None:
    """What the user should know before using an export. A notebook shows no warning that a click causes."""
    if session.whole and kind != "history":
        return "this export holds only the open group. Click ↩ first to export the whole computation."
    return (
        input_order_warning(session.current.schedule, "kernel")
        if kind == "c" and not session.target.exports_a_page
        else None
    )


def exported(session: Session, kind: str) -> tuple[str, bytes]:
    """A file's name and its content."""
    schedule, exercise = session.current.schedule, session.exercise
    match kind:
        case "python":
            return "schedule.py", schedule.to_python().encode()
        case "c":
            files = c_project(schedule, session.problem, session.target, "kernel")
            if len(files) == 1:
                return files.popitem()
            return "kernel.zip", _zipped({f"kernel/{name}": content for name, content in files.items()})
        case "schedule" if exercise:
            return _saved(exercise.file_stem, partial(exercise.save_attempt, schedule))
        case "schedule":
            return _saved("schedule", schedule.save)
        case "history":
            return _saved(f"{exercise.file_stem}-history" if exercise else "history", partial(save_session, session))
        case "csv":
            return "timings.csv", timings_csv(session)
        case "report":
            return "report.html", report_html(session).encode()
    raise ValueError(f"there is no export {kind!r}")
