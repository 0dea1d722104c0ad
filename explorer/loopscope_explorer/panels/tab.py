"""What a panel states about itself to become a tab."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..state.session import Session
from ..state.workbench import Workbench

View = Callable[[Workbench], dict[str, Any]]

# From left to right, the questions that tabs answer. Each gathers the tabs whose `order` is in its range.
QUESTIONS = {
    "How fast is it?": range(40),
    "Why is it this slow?": range(65, 200),
    "What would be faster?": range(40, 65),
    "What does it compute?": range(200, 300),
}


def always(session: Session) -> bool:
    return True


def on_this_cpu(session: Session) -> bool:
    """Whether kernels run on this machine's CPU, and not on a GPU, another machine or another architecture."""
    return _is_local(session) and not session.target.has_blocks


def on_this_gpu(session: Session) -> bool:
    """Whether the target is a GPU, and not one on another machine."""
    return _is_local(session) and session.target.has_blocks


def _is_local(session: Session) -> bool:
    return not (session.target.remote or session.target.is_foreign)


@dataclass(frozen=True)
class Tab:
    """A tab under the loop nest. A file in this package becomes one by setting `TAB` to a `Tab`.

    `view` makes the data, which the file of the same name in `assets/widget/tabs` draws. `order` puts it under one of
    the `QUESTIONS`, where tabs stand by rising `order`. A tab is offered only while `applies` is true of what is being
    explored.
    """

    title: str
    view: View
    order: int
    applies: Callable[[Session], bool] = always


def by_question(tabs: Mapping[str, Tab]) -> list[list[Any]]:
    """Each question that has tabs, with their names and titles. Tabs outside every range come last, under "More"."""
    groups: dict[str, list[list[str]]] = {question: [] for question in (*QUESTIONS, "More")}
    for name, tab in tabs.items():
        question = next((each for each, orders in QUESTIONS.items() if tab.order in orders), "More")
        groups[question].append([name, tab.title])
    return [[question, members] for question, members in groups.items() if members]
