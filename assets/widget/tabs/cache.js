// The cache model's misses, by tensor.

import { h } from "preact";
import { about, bar, classes, numberCell, tensorCell } from "../elements.js";

/** @import { Props } from "../kernel.js" */

/**
 * @typedef {object} Data
 * @property {string} about
 * @property {string[]} levels
 * @property {{ tensor: string, accesses: string, misses: [count: string, share: number][] }[]} rows
 * @property {string[]} totals
 * @property {string[] | null} before The totals of the state before.
 */

/**
 * @param {string} title
 * @param {string[]} counts
 */
function sums(title, counts) {
  const cells = counts.map((count) => [numberCell(count), h("td", null)]);
  return h("tr", null, h("th", { colSpan: 2 }, title), cells);
}

/** @param {Props<Data>} props */
export default function Cache({ data, ui }) {
  const levels = data.levels.map((title) => h("th", { colSpan: 2 }, title));
  const rows = data.rows.map(({ tensor, accesses, misses }) =>
    h(
      "tr",
      { class: classes(tensor === ui.selection.stage && "ls-current") },
      tensorCell(tensor, ui),
      numberCell(accesses),
      misses.map(([count, share]) => [numberCell(count), h("td", { class: "ls-bar-cell" }, bar(share))]),
    ),
  );
  const table = h(
    "table",
    null,
    h("thead", null, h("tr", null, h("th", null, "tensor"), h("th", { class: "ls-number" }, "accesses"), levels)),
    h("tbody", null, rows),
    h("tfoot", null, sums("in all", data.totals), data.before && sums("before the last step", data.before)),
  );
  return [about(data.about), h("div", { class: "ls-scroll" }, table)];
}
