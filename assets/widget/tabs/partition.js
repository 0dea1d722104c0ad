// Who computes each operator and why, and each region's own timing.

import { h } from "preact";
import { about, classes, numberCell, table, tensorCell, timingOf } from "../elements.js";

/** @import { Timing } from "../elements.js" */
/** @import { Props } from "../kernel.js" */

/**
 * @typedef {object} Row
 * @property {string} tensor
 * @property {string} operator
 * @property {string} owner
 * @property {string} region
 * @property {string} reason
 * @property {number | null} colour
 * @property {string} stage
 * @property {Timing | null} timing
 */

/** @param {Props<{ about: string, rows: Row[] }>} props */
export default function Partition({ data, ui }) {
  const rows = data.rows.map(({ tensor, operator, owner, region, reason, colour, stage, timing }) =>
    h(
      "tr",
      {
        class: classes(stage === ui.selection.stage && "ls-current", colour && `ls-owner-${colour}`),
        "data-tensor": tensor,
      },
      h("td", { class: "ls-owned" }, region || owner),
      tensorCell(tensor, ui, stage),
      h("td", null, h("small", null, operator)),
      h("td", { class: "ls-wrap" }, reason),
      numberCell(timingOf(timing)),
    ),
  );
  return [about(data.about), h("div", { class: "ls-scroll" }, table(rows))];
}
