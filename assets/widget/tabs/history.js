// The tree of states, a page at a time.

import { h } from "preact";
import { useRef } from "preact/hooks";
import { button, classes, Field, form, table, timingOf } from "../elements.js";
import { useReveal } from "../scrolling.js";

/** @import { EventOn, Timing, Typed } from "../elements.js" */
/** @import { Props, Ui } from "../kernel.js" */

/**
 * @typedef {object} Row
 * @property {number} number
 * @property {number} level How far it is indented.
 * @property {boolean} branches
 * @property {string | null} step
 * @property {string} name
 * @property {[loop: string, value: number][]} factors
 * @property {Timing | null} timing
 * @property {string} change
 * @property {boolean} on_path Whether it leads to the current state.
 * @property {boolean} best
 */
/** @typedef {{ rows: Row[], current: number, page: number, pages: number }} Data */

/** @param {Props<Row>} props */
function ReplayForm({ data: { number: state, factors }, ui }) {
  const ref = useRef(/** @type {HTMLFormElement | null} */ (null));
  const fields = factors.map(([loop, initial]) =>
    h(Field, {
      initial,
      defaultValue: initial,
      "data-name": loop,
      "aria-label": `Factor of ${loop} in state ${state}`,
      inputMode: "numeric",
    }),
  );
  /** @param {Typed} typed */
  const replay = (typed) => {
    ui.act("revise", { state, factors: typed });
    ref.current?.reset(); // the typed factor goes to a new row, and this row's step is as it was
  };
  const title = "Change the factor and replay the later steps, as a new branch";
  return form(replay, { ref }, fields, h("button", { type: "submit", title }, "replay"));
}

/**
 * @param {Row} row
 * @param {boolean} isCurrent
 * @param {Ui} ui
 */
function historyRow(row, isCurrent, ui) {
  const state = row.number;
  const label = [h("small", null, row.branches && "↳ ", state), " ", h("code", null, row.step ?? "no steps")];
  const go = button(label, () => ui.act("go", { state }), {
    class: "ls-quiet",
    "aria-current": isCurrent,
    title: row.step,
  });
  const name = h(Field, {
    class: "ls-name",
    initial: row.name,
    placeholder: "name",
    "aria-label": `Name of state ${state}`,
    /** @param {EventOn<HTMLInputElement>} event */
    onChange: (event) => ui.act("rename", { state, name: event.currentTarget.value }),
  });
  const compare = button("compare", () => ui.act("compare", { state }), { title: "Compare with the current state" });
  const drop = button("drop", () => ui.act("revise", { state }), {
    title: "Replay the later steps without this one, as a new branch",
  });
  return h(
    "tr",
    { key: state, class: classes(isCurrent && "ls-current", !row.on_path && "ls-aside"), "data-state": state },
    h("td", { class: "ls-history-step", style: `padding-left: ${row.level * 1.2}em` }, go),
    h("td", null, timingOf(row.timing), row.best && h("span", { title: "fastest" }, " ★")),
    h("td", null, h("small", null, row.change)),
    h("td", null, name),
    h("td", null, row.factors.length > 0 && h(ReplayForm, { data: row, ui })),
    h("td", null, compare, " ", row.step && drop),
  );
}

/** @param {Props<Data>} props */
export default function HistoryTab({ data: { rows, current, page, pages }, ui }) {
  /** @type {(label: string, to: number) => import("preact").ComponentChild} */
  const turn = (label, to) =>
    button(label, () => ui.act("show", { page: to }), { disabled: to < 0 || to >= pages, "data-repeats": true });
  const pager = [turn("‹ earlier", page - 1), `page ${page + 1} of ${pages}`, turn("later ›", page + 1)];
  const drawn = table(rows.map((row) => historyRow(row, row.number === current, ui)));
  return [
    pages > 1 && h("div", { class: "ls-row" }, pager),
    h("div", { class: "ls-scroll ls-history", ref: useReveal(".ls-current", [current]) }, drawn),
  ];
}
