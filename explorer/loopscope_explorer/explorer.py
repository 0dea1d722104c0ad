"""`explore`, and the object that it returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import ipywidgets

import loopscope as ls
from loopscope.inspection.computations import is_same_computation
from loopscope.inspection.files import PathLike, write_atomically
from loopscope.inspection.models import collected_rarely, is_module, open_module
from loopscope.inspection.timing import DEFAULT_TIMEOUT, check_timeout
from loopscope.inspection.tuning import Cluster

from .exercises.exercise import Exercise
from .opening import as_schedule, open_function, with_inputs
from .report import report_html
from .saved_outputs import WIDGET_VIEW
from .state.measurements import Clock
from .state.session import Session
from .state.shelf import Shelf, shelf_for
from .state.storage import load_session, model_session, save_session
from .state.workbench import Workbench
from .tables import COLUMNS, timing_rows
from .widget import Page

if TYPE_CHECKING:
    import pandas

Source = ls.Tensor | Sequence[ls.Tensor] | ls.Schedule | ls.Partition | Exercise | PathLike | Callable[..., Any]
_FALLBACK = (
    "Loopscope's explorer needs a running kernel and widget support. If you see this instead of it, run "
    "`pip install anywidget ipywidgets` in the environment that starts Jupyter (it may not be the kernel's), "
    "then restart Jupyter. In VS Code, install the Jupyter extension and allow it to load widgets."
)


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """The schedule explorer. Make one with `explore`, and show it as a cell's result."""

    def __init__(self, workbench: Workbench, shelf: Shelf | None = None) -> None:
        self._bench, self._page = workbench, Page(workbench, shelf)
        # The page's own stylesheet hides this, so it shows only where the page cannot load.
        self._fallback = ipywidgets.HTML(f'<p class="ls-fallback">{escape(_FALLBACK)}</p>')
        super().__init__([self.page, self._fallback])

    @property
    def workbench(self) -> Workbench:
        """:meta private:"""
        return self._bench

    @property
    def page(self) -> Page:
        """:meta private:"""
        return self._page

    @property
    def schedule(self) -> ls.Schedule:
        """The current schedule. Assigning one adds it to the history; another computation gets a history of its own."""
        return self.workbench.session.current.schedule

    @schedule.setter
    def schedule(self, schedule: ls.Schedule) -> None:
        if not isinstance(schedule, ls.Schedule):
            raise ls.ArgumentError(f"ex.schedule takes a Schedule, not {type(schedule).__name__}")
        workbench = self.workbench
        with workbench.lock:
            known = filter(None, [workbench.active, *workbench.sessions])
            same = (each for each in known if is_same_computation(each.start, schedule))
            session = next(same, None) or Session(schedule, workbench.target, baseline=workbench.with_baselines)
            session.go(session.history.follow(session.history.root, schedule.steps))
            workbench.open(session)
            workbench.changed()

    @property
    def timings(self) -> pandas.DataFrame:
        """Every measurement so far: schedules, baselines and the points of sweeps."""
        import pandas

        with self.workbench.lock:
            rows = timing_rows(self.workbench.active) if self.workbench.active else []
        return pandas.DataFrame(rows, columns=list(COLUMNS)).astype(
            {"state": "Int64", "steps": "Int64", "correct": bool}
        )

    @property
    def tuning(self) -> ls.TuneResult | None:
        """The result of the last click on Tune, which fills while it runs."""
        latest = self.workbench.session.tuning
        return latest.result if latest else None

    def wait(self, timeout: float = 600) -> bool:
        """Blocks until nothing is left to measure. Returns False if `timeout` seconds pass first."""
        return self.workbench.wait(timeout)

    def save(self, path: PathLike) -> None:
        """Writes the whole history with its timings, for `explore(path)`."""
        with self.workbench.lock:
            save_session(self.workbench.session, path)

    def save_report(self, path: PathLike) -> None:
        """Writes one HTML file that opens offline."""
        with self.workbench.lock:
            write_atomically(path, report_html(self.workbench.session))

    def close(self) -> None:
        """Stops measuring, and removes the explorer from the page."""
        if hasattr(self, "_fallback"):
            self.workbench.close()
            self.page.keeper.saving.finish()
            for widget in (
                self.page,
                self._fallback,
                self._fallback.style,
                self.page.layout,
                self._fallback.layout,
                self.layout,
            ):
                widget.close()
        super().close()

    def __repr__(self) -> str:
        return _FALLBACK + (f"\n\n{self.schedule.lower()}" if self.workbench.active else "")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        widget = getattr(super(), "_repr_mimebundle_", dict)  # ipywidgets 7 has none, and displays itself
        return {**widget(**options), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        self.page.outputs.display({WIDGET_VIEW: view, "text/plain": _FALLBACK}, self.__repr__)

    def _display_(self) -> Page:
        """What marimo shows. It draws anywidgets, and not the boxes of ipywidgets."""
        return self.page


@collected_rarely()
def explore(
    source: Source | None = None,
    target: str | ls.Target | None = None,
    baseline: Callable[..., Any] | bool | None = None,
    *,
    inputs: Sequence[ls.Tensor] | None = None,
    sizes: Mapping[str, int] | None = None,
    data: Mapping[str, Any] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    executor: Any = None,
    records: PathLike | None = None,
    keep: bool | PathLike | None = None,
    look_ahead: bool | None = None,
) -> Explorer:
    """Opens the explorer on a tensor, schedule, partition, exercise, saved file or ONNX model, or else on a gallery.

    It also takes a function that is written in NumPy, with its arguments in `data`. That is traced as by `ls.trace`,
    and the function itself is the baseline. A module of PyTorch is opened likewise, with an example of its arguments
    in `data`. Of a model or a module, it leaves out the nodes that cannot be converted, and lists them on the page.

    By default, `target` is the one that a history was saved at, and otherwise "cpu".
    `baseline` is a function of the input arrays that returns the outputs, or False for none. By default it is
    NumPy, where NumPy has a natural way. `timeout` limits each measurement, in seconds. With `executor`, a
    `distributed.Client`, it measures on the cluster, whose devices join the targets. Tune uses the file `records`.
    With tensors, `inputs` lists the placeholders in the order in which the kernel and `baseline` take them.

    In a notebook, the history is kept beside it, and running the cell again offers to continue. `keep` is another
    folder for that, or False to keep nothing. `look_ahead=False` keeps it from timing the steps on offer in the
    background.
    """
    check_timeout(timeout)
    shelf = shelf_for(keep, is_gallery=source is None)
    if is_module(source) and data is None and not isinstance(target, str | ls.Target | None):
        data, target = target, None  # as in `explore(module, (x,))`, which is how PyTorch's exporters take an example
    if inputs is not None:
        source = with_inputs(source, inputs)
    cluster = None if executor is None else Cluster(executor)
    wanted = "cpu" if target is None else target
    chosen = cluster.target(wanted, None) if cluster else ls.target(wanted)
    workbench = Workbench(chosen, Clock(timeout, cluster), baseline is not False, records)
    if look_ahead is not None:
        workbench.lookout.is_on = look_ahead
    if is_module(source):
        workbench.open(_module_session(source, workbench.target, data, baseline))
        return Explorer(workbench, shelf)
    if callable(source):
        source, data, function = open_function(source, data)
        baseline = function if baseline is None or baseline is True else baseline
    baseline = True if baseline is None else baseline
    if isinstance(source, str | os.PathLike):
        at_saved_target = target is None and cluster is None
        workbench.open(load_session(source, workbench.target, sizes, data, baseline, at_saved_target))
    elif isinstance(source, Exercise):
        workbench.open(Session.of_exercise(source, workbench.target, data, baseline))
    elif source is not None:
        workbench.open(Session(as_schedule(source), workbench.target, sizes, data, baseline))
    return Explorer(workbench, shelf)


def _module_session(module: Any, target: ls.Target, example: Any, baseline: Any) -> Session:
    if example is None:
        raise ls.ArgumentError('a module needs an example of its arguments, as in explore(module, data={"x": x})')
    schedule, data, in_pytorch = open_module(module, example)
    baseline = (in_pytorch or True) if baseline is None or baseline is True else baseline
    return model_session(schedule, type(module).__name__, target, None, data, baseline)
