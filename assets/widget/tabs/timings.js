// Time, or speed, along the history.

import { h } from "preact";
import { about, choice } from "../elements.js";
import { Plot } from "../plot.js";

/** @import { EventOn } from "../elements.js" */
/** @import { Props } from "../kernel.js" */
/** @import { Figure } from "../plot.js" */

/** @typedef {{ figure: Figure, patient: boolean, units: [name: string, title: string][], unit: string, log: boolean }} Data */

const ABOUT =
  "Click a point to go there. Bars span the middle half of the runs. ≈ within the noise of the step before, ★ fastest.";

/** @param {Props<Data>} props */
export default function Timings({ data, ui }) {
  /** @param {EventOn<HTMLInputElement>} event */
  const onChange = (event) => ui.act("show", { log: event.currentTarget.checked });
  return [
    h(
      "div",
      { class: "ls-row" },
      choice("Unit", data.unit, data.units, (unit) => ui.act("show", { unit })),
      h("label", null, h("input", { type: "checkbox", checked: data.log, onChange }), "log axis"),
      about(ABOUT),
    ),
    h(Plot, { ui, figure: data.figure, patient: data.patient, pick: (state) => ui.act("go", { state }) }),
  ];
}
