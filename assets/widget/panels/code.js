// The middle of the page: the loop nest, its difference from another state's, the passes, or the code.

import { h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useDragging } from "../dragging.js";
import { button, choice, tabButtons, tabList, timingOf, waitingOrFailure } from "../elements.js";
import { blocksAside, blocksOf, inView } from "../folding.js";
import { hasFocus } from "../input.js";
import { listing, nest, plainNest, selectedLines } from "../lines.js";
import { reveal } from "../scrolling.js";
import { Passes } from "./passes.js";

/** @import { Status, Timing } from "../elements.js" */
/** @import { Guards } from "../folding.js" */
/** @import { Props, Ui } from "../kernel.js" */
/** @import { NestLine, SourceLine, Toggle } from "../lines.js" */
/** @import { Point } from "../preview.js" */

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
 * @property {import("../dragging.js").Orders} [orders] Only the plain nest has them.
 * @property {string} [shading] How the lines' shares of the time were found.
 * @property {SourceLine[]} [listing]
 * @property {Comparison} [comparison]
 * @property {import("./passes.js").Data} [passes]
 */
/** @typedef {Status & View} Data */

/** @type {[Guards, string][]} */
const GUARDS = [
  ["shown", "guards shown"],
  ["dimmed", "guards dimmed"],
  ["hidden", "guards hidden"],
];

/**
 * The answer of a comparison. It stands above the lines, so that they scroll and it does not.
 * @param {Props<Comparison>} props
 */
function Answer({ data: { against, choices, verdict, sides }, ui }) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    // The click may have been far below, in the History tab.
    const root = ref.current?.closest(".ls-explorer");
    if (root && hasFocus(root)) ref.current?.scrollIntoView({ block: "nearest" });
  }, [against]);
  const picker = choice("Compare with", against, [[null, "the previous state"], ...choices], (state) =>
    ui.act("compare", { state }),
  );
  return h(
    "div",
    { class: "ls-comparison", ref },
    h("div", { class: "ls-against" }, "Against", picker, h("b", { title: verdict }, verdict)),
    sides.map(({ title, timing, scratch }, place) =>
      h(
        "div",
        null,
        h("b", null, "−+"[place], " ", title),
        " ",
        timingOf(timing),
        h("small", null, ` scratch ${scratch}`),
      ),
    ),
  );
}

/** @param {Comparison} comparison */
const differentSteps = ({ sides }) =>
  h(
    "div",
    { class: "ls-different" },
    sides.map(({ steps }, place) => steps.map((step) => h("code", null, "−+"[place], " ", step))),
  );

/**
 * After a step it scrolls to the new lines, and otherwise to the selected ones. A comparison starts at its top.
 * @param {Props<Data> & { lines?: NestLine[], toggle: Toggle, state: number | null, point: Point }} props
 */
function Source({ data, lines, toggle, ui, state, point }) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const shownState = useRef(state);
  const isNew = useRef(true);
  useLayoutEffect(() => {
    if (!(data.comparison && isNew.current))
      reveal(ref.current, state === shownState.current ? selectedLines(ui.selection) : ".ls-added");
    [shownState.current, isNew.current] = [state, false];
  }, [data.listing?.length, data.lines?.length, ui.selection, state]);
  return h(
    "div",
    { class: "ls-scroll ls-source", ref, ...useDragging(ref, data.orders, ui, point, state) },
    waitingOrFailure(data),
    data.comparison && differentSteps(data.comparison),
    lines && nest(lines, ui, toggle),
    data.listing && listing(data.listing, ui),
  );
}

/**
 * It opens where the nest under it is scrolled to. It goes on to its new lines, unless a loop is being dragged.
 * @param {Props<NestLine[]>} props
 */
function Preview({ data, ui }) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    const under = ref.current?.previousElementSibling;
    ref.current?.scrollTo(0, under?.scrollTop ?? 0);
    if (!under?.hasAttribute("data-dragging")) reveal(ref.current, ".ls-added");
  }, [data]);
  return h("div", { class: "ls-scroll ls-source ls-preview", ref }, plainNest(data, ui));
}

/**
 * @param {NestLine[]} lines
 * @param {Ui} ui
 * @param {(keys: string[]) => void} fold Folds these blocks, and no others.
 */
const foldButtons = (lines, ui, fold) => [
  button("Focus", () => fold(blocksAside(lines, ui.selection)), {
    title: "Fold all but the selection. With nothing selected, fold all but the loops around the main line.",
  }),
  button("Fold stages", () => fold(blocksOf(lines).flatMap((block) => (block?.isStage ? [block.key] : []))), {
    title: "Show each stage as one line",
  }),
  button("Unfold", () => fold([]), { title: "Unfold everything" }),
];

/** @param {Props<Data> & { state: number | null, preview: NestLine[] | null, point: Point }} props */
export function Code({ data, ui, state, preview, point }) {
  const [folded, fold] = useState(/** @type {string[]} */ ([]));
  const [guards, setGuards] = useState(/** @type {Guards} */ ("dimmed"));
  const { name, languages, passes, comparison, shading } = data;
  if (!name || !languages) return null;
  const titles = { nest: "Loop nest", diff: "Diff", passes: "Passes", ...languages };
  const offered = /** @type {[string, string][]} */ (Object.entries(titles).filter(([, title]) => title));
  const views = tabButtons(offered, name, (view) => ui.act("show", { view }));

  const whole = name === "nest" ? data.lines : undefined;
  const lines = whole ? inView(whole, (key) => folded.includes(key), guards) : data.lines;
  /** @type {(key: string, inside: NestLine[]) => boolean} */
  const staysFolded = (key, inside) => folded.includes(key) && !inside.some((line) => line.mark);
  /** @type {Toggle} */
  const toggle = (key) => fold(folded.includes(key) ? folded.filter((each) => each !== key) : [...folded, key]);
  const guardPicker = choice("Guards", guards, GUARDS, setGuards, {
    title: "A guard is an `if` that skips iterations, such as those past the end of a tensor",
  });
  return [
    h("div", { class: "ls-head" }, tabList("View", views), preview && h("span", { class: "ls-badge" }, "Preview")),
    comparison && h(Answer, { data: comparison, ui }),
    h(
      "div",
      { class: "ls-stack", "data-guards": name === "nest" ? guards : "shown" },
      passes
        ? h(Passes, { data: passes, ui })
        : h(Source, { key: `${name} ${comparison?.against}`, data, lines, toggle, ui, state, point }),
      preview && h(Preview, { data: inView(preview, staysFolded, guards), ui }),
    ),
    whole &&
      h(
        "div",
        { class: "ls-foot" },
        foldButtons(whole, ui, fold),
        guardPicker,
        h("span", { class: "ls-shading", title: shading }, shading),
      ),
  ];
}
