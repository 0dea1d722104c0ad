"""Keeps an explorer's histories on disk as they change, and offers those that earlier explorers kept."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakSet

from loopscope import ArgumentError, FileError

from ..gallery import EXAMPLES
from ..opening import as_schedule
from .background_call import BackgroundCall
from .kept import Offer, Subject
from .session import Session, describe
from .shelf import MOST_PER_CELL, Shelf, Shelved
from .storage import encoded_work, load_session
from .workbench import Workbench

_MOST_READ = 2 * MOST_PER_CELL
_keepers: WeakSet["Keeper"] = WeakSet()


def _effort(session: Session) -> tuple[Any, ...]:
    """What only the user changes. Timings arrive by themselves, and alone they are not worth a file."""
    states = session.history.states
    return len(states), [each.name for each in states if each.name], len(session.sweeps), session.hints_shown


@dataclass(eq=False)
class _Kept:
    """One session's file. `absorbed` are the files that it has continued, which go once it is written."""

    subject: Subject
    path: Path
    effort_at_first: tuple[Any, ...] | None
    offers: list[Offer] = field(default_factory=list)
    absorbed: list[Shelved] = field(default_factory=list)
    written: dict[str, Any] | None = None


class Keeper:
    """With no shelf, it keeps nothing and offers nothing. `troubles` are for the page to show."""

    def __init__(self, workbench: Workbench, shelf: Shelf | None) -> None:
        self._bench, self._shelf = workbench, shelf
        self._kept: dict[Session, _Kept] = {}
        self._unreadable: dict[Path, str] = {}
        self._unwritable = ""
        self._writing = threading.Lock()
        self.saving = BackgroundCall(self.save)
        self._for_gallery: list[Offer] = []
        if shelf:
            for other in list(_keepers):  # the cell may be run again just after a click
                other.saving.finish()
            _keepers.add(self)
            if not workbench.sessions:
                self._for_gallery = self._read([file for file in shelf.files() if file.cell == shelf.cell])

    @property
    def troubles(self) -> list[str]:
        unreadable = [f"A kept history cannot be offered: {each}" for each in self._unreadable.values()]
        return [*filter(None, [self._unwritable]), *unreadable[:2]]

    @property
    def offers(self) -> list[Offer]:
        """For what the explorer is showing, the likeliest first."""
        if self._bench.active is None:
            return self._for_gallery
        kept = self._kept.get(self._bench.active)
        return kept.offers if kept else []

    def is_of_this_notebook(self, offer: Offer) -> bool:
        return self._shelf is not None and offer.file.path.parent == self._shelf.folder

    def notice_sessions(self) -> None:
        """Looks for the kept work of each session that is new."""
        for session in self._bench.sessions:
            if self._shelf and session.whole is None and session not in self._kept:
                subject = Subject(session)
                kept = self._kept[session] = _Kept(subject, self._shelf.new_path(subject.computation), _effort(session))
                kept.offers = self._offers_for(subject, self._shelf)

    def _offers_for(self, subject: Subject, shelf: Shelf) -> list[Offer]:
        """This cell's histories, and then other cells' that began at the same steps, since cells get copied."""
        in_use = {each.path for keeper in _keepers for each in keeper.files_of_other_cell(shelf)}
        files = [file for file in shelf.files() if file.computation == subject.computation and file.path not in in_use]
        offers = self._read(sorted(files, key=lambda file: (file.cell != shelf.cell, not shelf.is_of_this_cell(file))))
        return [e for e in offers if e.file.cell == shelf.cell or e.content["kept"]["start"] == subject.start]

    def files_of_other_cell(self, shelf: Shelf) -> list[_Kept]:
        is_other = self._shelf and self._shelf.cell != shelf.cell and not self._bench.closed
        return list(self._kept.values()) if is_other else []

    def _read(self, files: list[Shelved]) -> list[Offer]:
        offers = []
        for file in files[:_MOST_READ]:
            try:
                offers.append(Offer.read(file))
            except FileError as error:
                self._unreadable[file.path] = f"{error}\nDelete the file to be rid of this message."
        return offers

    def resume(self, name: str | None) -> None:
        """Continues the offer whose file has this name. With None it hides the offers, whose files stay."""
        if name is None:
            self.offers.clear()
        offer = next((each for each in self.offers if each.file.path.name == name), None)
        if offer is None or self._shelf is None:
            return  # as on the second click of a double-click
        with suppress(OSError, FileError):  # in another window, the work may have gone on
            offer = Offer.read(Shelved.at(offer.file.path))
        if self._bench.active is None:
            self._bench.open(self._session_for(offer))
            self.notice_sessions()
        session = self._bench.session
        if session.errand:
            raise ArgumentError(f"it is still {session.errand.label}; wait for that, or click Stop")
        kept = self._kept[session]
        offer.add_to(kept.subject, self._bench.clock.cluster)
        kept.offers, kept.effort_at_first = [], None
        self._for_gallery = [each for each in self._for_gallery if each.file.path != offer.file.path]
        if self._shelf.is_of_this_cell(offer.file):
            kept.absorbed.append(offer.file)

    def _session_for(self, offer: Offer) -> Session:
        """For an offer in the gallery: a session that is open, or else an example, or else the file's own."""
        bench, wanted = self._bench, offer.file.computation
        for session, kept in self._kept.items():
            if kept.subject.computation == wanted:
                return session
        for example in EXAMPLES.values():
            session = Session(as_schedule(example.define()), bench.target, baseline=bench.with_baselines)
            if Subject(session).computation == wanted:
                return session
        return load_session(offer.file.path, bench.target, None, None, bench.with_baselines)

    def changed(self) -> None:
        if self._shelf:
            self.saving.ask()

    def save(self) -> None:
        """Writes each history that has changed. The workbench is locked only while the states are listed."""
        if self._shelf is None:
            return
        trouble = ""
        with self._writing:
            with self._bench.lock:
                worked_on = [(s, kept) for s, kept in self._kept.items() if _effort(s) != kept.effort_at_first]
                works = [(kept, encoded_work(session), list(kept.absorbed)) for session, kept in worked_on]
            for kept, work, absorbed in works:
                try:
                    self._write(kept, work, self._shelf)
                    self._shelf.remove_unchanged(absorbed)
                except Exception as error:
                    cause = describe(error).removesuffix("; choose another place")
                    trouble = (
                        f"Your work is not being kept: {cause}.\nSave it with Export → Whole history, "
                        "or name another folder with `explore(..., keep=folder)`."
                    )
        if trouble != self._unwritable:
            self._unwritable = trouble
            self._bench.redraw()

    def _write(self, kept: _Kept, work: dict[str, Any], shelf: Shelf) -> None:
        if work == kept.written and kept.path.exists():
            return
        shelf.write(kept.path, kept.subject.file_text(work))
        kept.written = work
