"""The kept histories that the user may continue."""

from typing import Any

from loopscope import Measurement
from loopscope.inspection.text import brief, counted, format_seconds

from ..state.keeper import Keeper
from ..state.kept import Offer


def view(keeper: Keeper) -> list[dict[str, Any]]:
    return [
        {"name": offer.file.path.name, "time": offer.content["kept"]["time"], "text": _summary(keeper, offer)}
        for offer in keeper.offers
    ]


def _summary(keeper: Keeper, offer: Offer) -> str:
    """Such as "C[64, 64]: 3 steps of 7 tried, 1.2 ms on cpu"."""
    content, steps, number = offer.content, 0, offer.content["current"]
    while number:
        steps, number = steps + 1, content["states"][number]["parent"]
    tried, target = len(content["states"]) - 1, content["target"]
    text = f"{brief(content['kept']['title'], 40)}: {counted(steps, 'step')}"
    text += f" of {tried} tried" if tried > steps else ""
    wanted = (content["current"], target["device"])
    timings = [each for each in content["timings"] if (each["state"], each["device"]) == wanted]
    if timings and timings[-1]["status"] == "ok":
        text += f", {format_seconds(Measurement('ok', '', '', tuple(timings[-1]['samples'])).seconds)}"
    text += f" on {brief(target['kind'], 20)}"
    if not keeper.is_of_this_notebook(offer):
        return f"{text}, from {brief(offer.file.path.parent.name, 40)}"
    return text
