// Each launch on a GPU: its shape, what it takes, and how its first warp meets memory.

import { h } from "preact";
import { about, classes, tensorCell } from "../elements.js";

/** @import { Props } from "../kernel.js" */

/** @typedef {{ stage: string, what: string, where: string, verdict: string, good: boolean }} Access */
/** @typedef {{ about: string, launches: { stage: string, facts: string[], accesses: Access[] }[] }} Data */

/** @param {Props<Data>} props */
export default function Launch({ data, ui }) {
  /** @param {Access} access */
  const row = ({ stage, what, where, verdict, good }) =>
    h(
      "tr",
      { class: classes(stage === ui.selection.stage && "ls-current") },
      tensorCell(stage, ui),
      h("td", null, what),
      h("td", null, h("small", null, where)),
      h("td", { class: good ? "ls-good" : "ls-unsure" }, verdict),
    );
  const launches = data.launches.map(({ stage, facts, accesses }) => {
    const heading = h("td", { colSpan: 4, class: "ls-wrap" }, h("b", null, stage), ": ", facts.join(" · "));
    return h("tbody", null, h("tr", null, heading), accesses.map(row));
  });
  return [about(data.about), h("div", { class: "ls-scroll" }, h("table", null, launches))];
}
