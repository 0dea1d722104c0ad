"""The target that a history was saved at, and the nearest one on the machine that opens it."""

import re
from collections.abc import Mapping
from typing import Any

import loopscope as ls
from loopscope.inspection.devices import TARGET_TYPES, host
from loopscope.inspection.text import brief
from loopscope.inspection.tuning import Cluster

from .session import Notice, Session


def encoded_target(target: ls.Target) -> dict[str, Any]:
    return {"kind": target.kind, "threads": target.threads, "arch": target.arch, "device": target.device}


def _saved_target(content: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Older files do not say. For those it is the device of the last timing, whose name tells its kind."""
    if "target" in content or not content["timings"]:
        return content.get("target")
    own = [each for each in content["timings"] if each["state"] == content["current"]]
    device = (own or content["timings"])[-1]["device"]
    if threads := re.search(r", ([0-9]{1,3}) threads?$", device):
        return {"kind": "cpu", "threads": int(threads[1]), "arch": None, "device": device}
    return {"kind": "cuda" if "cuda" in device.lower() else "opencl", "threads": 1, "arch": None, "device": device}


def _nearest(saved: Mapping[str, Any]) -> ls.Target:
    """A kind of GPU that is missing is chosen all the same, since the steps were made for it and can be read."""
    if saved["kind"] not in TARGET_TYPES:
        return ls.target()
    if TARGET_TYPES[saved["kind"]].runs_on_host:
        threads = saved["threads"] if saved["arch"] else min(saved["threads"], host().usable_cores)
        return ls.target(saved["kind"], threads, arch=saved["arch"])
    offered = list(TARGET_TYPES[saved["kind"]].offers().labels)
    return next((each for each in offered if each.device == saved["device"]), offered[0])


def go_to_saved_target(session: Session, content: Mapping[str, Any], cluster: Cluster | None = None) -> None:
    """Gives the session the history's target. If this machine lacks that, a notice says what takes its place."""
    saved = _saved_target(content)
    if saved is None or saved["device"] == session.target.device:
        return
    remote = (each for each in (cluster.targets() if cluster else ()) if each.device == saved["device"])
    session.target = next(remote, None) or _nearest(saved)
    if session.target.device != saved["device"]:
        text = (
            f"This history was saved at `{brief(saved['device'], 100)}`, which this machine does not have. "
            f"Its timings stay in the plot under that name. The target here is `{session.target.device}`."
        )
        session.notice = Notice(text, is_error=False)
