"""The tensors, one to a row with producers first, so that a long graph is a list to scroll and search."""

from typing import Any

from loopscope.inspection.analyses import StageWork
from loopscope.inspection.code import formulas
from loopscope.inspection.graph import TensorNode, tensor_graph
from loopscope.inspection.text import format_bytes

from ..state.history import State
from ..state.session import Session
from ..state.workbench import Workbench
from .memo import per_session, when_ready, work_of
from .partition import colours


def view(workbench: Workbench) -> dict[str, Any]:
    return when_ready(workbench, _graph)


@per_session
def _formulas(session: Session) -> dict[str, str]:
    return formulas(session.start, with_inputs=True)


@per_session
def _graph(session: Session, state: State) -> dict[str, Any]:
    nodes, work, colour = tensor_graph(state.schedule), work_of(session, state), colours(session.start)
    rows = {node.name: row for row, node in enumerate(nodes)}

    def drawn(node: TensorNode) -> dict[str, Any]:
        shared = {"name": node.name, "shape": node.shape, "dtype": node.dtype, "reason": node.reason}
        if region := node.region:
            own = {"role": "offloaded", "notes": [region.name, node.operator], "stage": region.stage}
            return shared | own | {"colour": colour[region.accelerator]}
        formula = _formulas(session).get(node.name)
        role, notes = _role_and_notes(node, work[node.name]) if node.name in work else ("given", [formula or ""])
        return shared | {"role": role, "notes": notes, "formula": formula}

    edges = [[rows[source], rows[node.name]] for node in nodes for source in node.sources]
    return {"nodes": list(map(drawn, nodes)), "edges": edges}


def _role_and_notes(node: TensorNode, work: StageWork) -> tuple[str, list[str]]:
    if node.is_output:
        role, notes = "output", ["output"]
    else:
        role = "inlined" if work.placement == "inlined" else "stage"
        notes = ["absorbed" if node.is_absorbed else work.placement]
    if node.name in node.sources:
        notes.append("scan")
    if work.scratch_bytes:
        notes.append(format_bytes(work.scratch_bytes))
    if work.recomputation > 1.005:
        notes.append(f"computed {work.recomputation:.3g}×")
    return role, notes
