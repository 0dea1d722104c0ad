// The fusion groups: each one's share of the time, what fusing gains, and why it has its implementation.

import { h } from "preact";
import { about, bar, button, classes, numberCell, table, timingOf } from "../elements.js";

/** @import { Timing } from "../elements.js" */
/** @import { Props, Ui } from "../kernel.js" */

/** @typedef {{ fused: Timing | null, apart: Timing | null, change: string | null, count: number }} Fusion */
/**
 * @typedef {object} Reason Why an implementation was chosen, or was not.
 * @property {string} operator
 * @property {string} implementation
 * @property {boolean} chosen
 * @property {boolean} usable
 * @property {string} reason
 * @property {string} place
 * @property {string} path
 */
/** @typedef {{ fusion: Fusion | null, reasons: Reason[], joined: string[] }} Detail */
/**
 * @typedef {object} Group
 * @property {string} name
 * @property {string} operators
 * @property {string} shape
 * @property {number} count
 * @property {string} implementation
 * @property {Timing | null} timing
 * @property {number | null} share
 * @property {Detail | null} detail Only the selected group has it.
 */
/**
 * @typedef {object} Data
 * @property {Group[]} rows
 * @property {number} done
 * @property {boolean} single Whether there is only one group.
 * @property {boolean} can_open
 * @property {string | null} advice Why Auto-schedule is worth a click.
 * @property {string} about
 */

/** @param {Fusion} fusion */
function fusionOf({ fused, apart, change, count }) {
  /** @param {Timing | null} timing */
  const time = (timing) => timingOf(timing) ?? h("small", null, "measuring…");
  const times = ["By the rules, fused: ", time(fused), `. Its ${count} operators one by one: `, time(apart), ". "];
  return h("p", { class: "ls-fusion" }, times, change && h("b", null, `Fused, it is ${change}.`));
}

/**
 * @param {string} name
 * @param {Detail} detail
 * @param {Ui} ui
 */
function detailRow(name, { fusion, reasons, joined }, ui) {
  const rows = reasons.map(({ operator, implementation, chosen, usable, reason, place, path }) => {
    const open = () => ui.act("open_group", { name, implementation });
    return h(
      "tr",
      { class: classes(!chosen && "ls-aside") },
      h("td", null, chosen ? h("b", null, `✓ ${operator}: ${implementation}`) : implementation),
      h("td", { class: "ls-wrap" }, reason),
      h("td", { title: path }, h("small", null, place)),
      h("td", null, usable && button("try", open, { "aria-label": `Try ${implementation}` })),
    );
  });
  const why = joined.length > 0 && about(`Steps reach across the groups ${joined.join(", ")}, so they run as one.`);
  const cell = h("td", { colSpan: 7 }, why, fusion && fusionOf(fusion), table(rows));
  return h("tr", { class: "ls-reasons", key: `detail of ${name}` }, cell);
}

/**
 * @param {Group} group
 * @param {Data} data
 * @param {Ui} ui
 */
function groupRow({ name, operators, shape, count, implementation, timing, share, detail }, { single, can_open }, ui) {
  const toggle = button(operators, () => ui.act("select", { stage: detail ? null : name }), {
    class: "ls-quiet",
    "aria-expanded": Boolean(detail),
  });
  const open = can_open && button("open", () => ui.act("open_group", { name }));
  return h(
    "tr",
    { class: classes(detail && "ls-current"), key: `group ${name}`, "data-group": name },
    h("td", { class: "ls-operators", title: `${name}: ${operators}` }, toggle),
    h("td", null, h("small", null, shape, count > 1 && `, ${count} times`)),
    h("td", null, h("small", null, implementation)),
    numberCell(timingOf(timing)),
    numberCell(!single && share !== null && `${(100 * share).toFixed(1)}%`),
    h("td", { class: "ls-bar-cell" }, !single && bar(share ?? 0)),
    h("td", null, open),
  );
}

/** @param {Props<Data>} props */
export default function Groups({ data, ui }) {
  const rows = data.rows.flatMap((group) => [
    groupRow(group, data, ui),
    ...(group.detail ? [detailRow(group.name, group.detail, ui)] : []),
  ]);
  const schedule = button("Schedule all groups", () => ui.act("auto_schedule"), { title: "The same as Auto-schedule" });
  return [
    h(
      "div",
      { class: "ls-row" },
      data.done < data.rows.length && h("progress", { max: data.rows.length, value: data.done }),
      about(data.single ? data.about : `${data.about} Click one to see why it is scheduled as it is.`),
    ),
    h("div", { class: "ls-row" }, data.advice && [h("b", null, data.advice), schedule]),
    h("div", { class: "ls-scroll" }, table(rows, { class: "ls-groups" })),
  ];
}
