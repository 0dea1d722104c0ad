// Where the time goes, stage by stage.

import { h } from "preact";
import { about, bar, classes, numberCell, table, tensorCell } from "../elements.js";

/** @import { Props } from "../kernel.js" */

/** @typedef {{ about: string, rows: { stage: string, share: number, time: string }[] }} Data */

/** @param {Props<Data>} props */
export default function Breakdown({ data, ui }) {
  const rows = data.rows.map(({ stage, share, time }) =>
    h(
      "tr",
      { class: classes(stage === ui.selection.stage && "ls-current") },
      tensorCell(stage, ui),
      numberCell(`${(100 * share).toFixed(1)}%`),
      numberCell(time),
      h("td", { style: "width: 65%" }, bar(share)),
    ),
  );
  return [about(data.about), h("div", { class: "ls-scroll" }, table(rows))];
}
