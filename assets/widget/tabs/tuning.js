// The trials of a search as they arrive, and the best so far.

import { h } from "preact";
import { about, button, Field, form } from "../elements.js";
import { Plot } from "../plot.js";

/** @import { Props } from "../kernel.js" */
/** @import { Figure } from "../plot.js" */

/** @typedef {{ seconds: number, running: boolean, share?: number, status?: string, figure?: Figure | null }} Data */

const IDLE =
  "It goes on from the current steps, or from the rules' where there are none. " +
  "It checks every candidate, and makes the best a branch of the history.";

/** @param {Props<Data>} props */
export default function Tuning({ data: { seconds, running, share, status, figure }, ui }) {
  const field = h(Field, { initial: seconds, "data-name": "seconds", inputMode: "numeric", "aria-label": "Seconds" });
  const controls = running
    ? [h("progress", { max: 1, value: share }), button("Stop tuning", () => ui.act("stop"))]
    : form(
        (typed) => ui.act("tune", { seconds: typed.seconds }),
        { class: "ls-row" },
        h("label", null, "Search for ", field, " s"),
        h("button", { type: "submit" }, "Start tuning"),
      );
  return [
    h("div", { class: "ls-row" }, controls, about((status || IDLE) + (figure ? " Click a trial to open it." : ""))),
    figure && h(Plot, { ui, figure, pick: (trial) => ui.act("open_trial", { trial }) }),
  ];
}
