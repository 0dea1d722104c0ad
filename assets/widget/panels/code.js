// The middle of the page: the loop nest, its difference from another state's, the passes, or the code.

import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { choice, tabList, timingOf, waitingOrFailure } from "../elements.js";
import { listing, nest, plainNest, selectedLines } from "../lines.js";
import { reveal, useReveal } from "../scrolling.js";
import { Passes } from "./passes.js";

/** @import { Status, Timing } from "../elements.js" */
/** @import { Props, Ui } from "../kernel.js" */
/** @import { NestLine, SourceLine } from "../lines.js" */

/**
 * @typedef {object} Comparison
 * @property {number | null} against
 * @property {[number, string][]} choices
 * @property {string | null} verdict
 * @property {{ title: string, timing: Timing | null, scratch: string, steps: string[] }[]} sides
 */
/**
 * @typedef {object} View
 * @property {string} [name] The view that is open.
 * @property {{ c: string, assembly: string | null }} [languages]
 * @property {NestLine[]} [lines]
 * @property {string} [shading] How the lines' shares of the time were found.
 * @property {SourceLine[]} [listing]
 * @property {Comparison} [comparison]
 * @property {import("./passes.js").Data} [passes]
 */
/** @typedef {Status & View} Data */

/**
 * @param {Comparison} comparison
 * @param {Ui} ui
 */
function comparisonOf({ against, choices, verdict, sides }, ui) {
  const picker = choice("Compare with", against, [[null, "the previous state"], ...choices], (state) =>
    ui.act("compare", { state }),
  );
  return h(
    "div",
    { class: "ls-comparison" },
    h("div", { class: "ls-row" }, "Against", picker, h("b", null, verdict)),
    sides.map(({ title, timing, scratch, steps }, place) =>
      h(
        "div",
        null,
        h("b", null, "−+"[place], " ", title),
        " ",
        timingOf(timing),
        h("small", null, ` scratch ${scratch}`),
        steps.map((step) => h("code", null, step)),
      ),
    ),
  );
}

/**
 * After a step it scrolls to the new lines, and otherwise to the selected ones.
 * @param {Props<Data> & { state: number | null }} props
 */
function Source({ data, ui, state }) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const shownState = useRef(state);
  useLayoutEffect(() => {
    reveal(ref.current, state === shownState.current ? selectedLines(ui.selection) : ".ls-added");
    shownState.current = state;
  }, [data, ui.selection, state]);
  return h(
    "div",
    { class: "ls-scroll ls-source", ref },
    waitingOrFailure(data),
    data.comparison && comparisonOf(data.comparison, ui),
    data.lines && nest(data.lines, ui),
    data.listing && listing(data.listing, ui),
  );
}

/** @param {Props<NestLine[]>} props */
function Preview({ data, ui }) {
  return h(
    "div",
    { class: "ls-scroll ls-source ls-preview", ref: useReveal(".ls-added", [data]) },
    plainNest(data, ui),
  );
}

/** @param {Props<Data> & { state: number | null, preview: NestLine[] | null }} props */
export function Code({ data, ui, state, preview }) {
  const { name, languages, passes } = data;
  if (!name || !languages) return null;
  const titles = { nest: "Loop nest", diff: "Diff", passes: "Passes", ...languages };
  const offered = /** @type {[string, string][]} */ (Object.entries(titles).filter(([, title]) => title));
  const views = tabList("View", offered, name, (view) => ui.act("show", { view }));
  return [
    h("div", { class: "ls-head" }, views, preview && h("span", { class: "ls-badge" }, "Preview")),
    h(
      "div",
      { class: "ls-stack" },
      passes ? h(Passes, { data: passes, ui }) : h(Source, { key: name, data, ui, state }),
      preview && h(Preview, { data: preview, ui }),
    ),
  ];
}
