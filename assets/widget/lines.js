// Draws the lines of a loop nest, or of source code. A click on a line selects the stage and loop that it belongs to.

import { h } from "preact";
import { classes, roving } from "./elements.js";

/** @import { Selection, Ui } from "./kernel.js" */

/**
 * `mark` is "+" on a new line, "−" on a removed one, and "⋯" on a note that stands for lines that are left out.
 * @typedef {object} NestLine
 * @property {number} depth
 * @property {string} text
 * @property {string | null} stage
 * @property {string | null} loop
 * @property {string} mark
 * @property {string} kind Such as "loop", "guard" or "store".
 * @property {string} [block] The key of the block that it can fold, which `folding.js` adds.
 * @property {{ count: number, last: string }} [folded] How many lines it hides, and the last of them.
 * @property {string[]} [carries] The reads whose dependences its loop carries.
 * @property {string} [origin] The line of a traced function that made its stage.
 * @property {number} [share] Its own part of the time, from 0 to 1.
 */
/** @typedef {[text: string, stage: string | null, loop: string | null]} SourceLine */
/** @typedef {(block: string) => void} Toggle Folds a block, or unfolds it. */

const WORDS =
  /\b(def|for|in|if|else|and|return|static|const|void|typedef)\b|\b(parallel|vectorized|unrolled|cooperative|barrier|shared|private|\w+Idx\.[xyz])\b/;
/** @type {Record<string, string>} */
const MARKS = { "+": "ls-added", "−": "ls-removed", "⋯": "ls-left-out" };

/** @param {string} text */
function coloured(text) {
  const kinds = [null, "ls-keyword", "ls-marked"];
  return text
    .split(WORDS)
    .map((part, at) => (part && at % 3 ? h("span", { class: kinds[at % 3] }, part) : part || null));
}

/** @type {(stage: string | null, loop: string | null, selection: Selection) => boolean} */
const isPicked = (stage, loop, selection) =>
  stage === selection.stage && loop !== null && selection.loops.includes(loop);

/** @type {(stage: string | null, loop: string | null, selection: Selection) => string} */
const lineClasses = (stage, loop, selection) =>
  classes(
    "ls-line",
    stage && stage === selection.stage && "ls-in-stage",
    isPicked(stage, loop, selection) && "ls-picked",
  );

/**
 * The selector of the lines to keep in view.
 * @param {Selection} selection
 */
export const selectedLines = (selection) => (selection.loops.length ? ".ls-picked" : ".ls-in-stage");

/** @param {NestLine} line */
const isSelectable = (line) => line.stage !== null && line.mark !== "−";

/**
 * @param {NestLine} line
 * @param {Selection} selection
 * @param {object | null} interaction
 */
function nestLine(line, selection, interaction) {
  const { depth, text, stage, loop, mark, kind, block, folded, carries, origin, share = 0 } = line;
  const order =
    selection.loops.length > 1 && isPicked(stage, loop, selection) && selection.loops.indexOf(loop ?? "") + 1;
  const percent = Math.round(100 * share);
  const looks = classes(MARKS[mark], kind === "guard" && "ls-guard", folded && "ls-folded");
  return h(
    "div",
    { class: classes(lineClasses(stage, loop, selection), looks), ...interaction },
    h("span", { class: "ls-mark" }, mark),
    h("span", { class: classes("ls-indent", block && "ls-fold"), style: `--depth: ${depth}` }),
    h(
      "span",
      { class: "ls-text" },
      origin && h("span", { class: "ls-origin" }, `# ${origin}`),
      origin ? h("div", null, coloured(text)) : coloured(text), // a block of its own starts at the line's indent
      carries && carriedReads(carries),
      order && h("span", { class: "ls-order" }, order),
      folded && h("span", { class: "ls-gist", title: folded.last }, h("i", null, counted(folded.count)), folded.last),
    ),
    h("span", { class: "ls-share", style: `--share: ${percent}%` }, percent > 0 && `${percent}%`),
  );
}

/** @param {string[]} reads */
function carriedReads(reads) {
  const title = `Earlier iterations of this loop compute ${reads.join(", ")}. So its iterations must run in order.`;
  return h("span", { class: "ls-carries", title }, `carries ${reads.length > 1 ? `${reads.length} reads` : reads[0]}`);
}

/** @param {number} count */
const counted = (count) => (count === 1 ? "1 line" : `${count} lines`);

/**
 * Lines that are only to look at.
 * @param {NestLine[]} lines
 * @param {Ui} ui
 */
export const plainNest = (lines, ui) => lines.map((line) => nestLine(line, ui.selection, null));

/**
 * @param {NestLine} line
 * @param {boolean} isTabStop
 * @param {Ui} ui
 * @param {Toggle} [toggle]
 */
function interactionOf({ stage, loop, block, folded }, isTabStop, ui, toggle) {
  /** @param {boolean} extend */
  const pick = (extend) => ui.act("select", { stage, loop, extend });
  return {
    role: "option",
    "aria-selected": isPicked(stage, loop, ui.selection),
    tabIndex: isTabStop ? 0 : -1,
    "data-stage": stage,
    "data-loop": loop,
    /** @param {MouseEvent} event */
    onClick(event) {
      if (block && /** @type {Element} */ (event.target).matches(".ls-fold")) toggle?.(block);
      else pick(event.shiftKey || event.ctrlKey || event.metaKey);
    },
    /** @param {MouseEvent} event */
    onMouseDown(event) {
      if (event.shiftKey) event.preventDefault(); // it would select text, or the notebook's cells
    },
    /** @param {KeyboardEvent} event */
    onKeyDown(event) {
      const { key, shiftKey, ctrlKey, metaKey, altKey } = event;
      if (ctrlKey || metaKey || altKey) return;
      if (block && key === (folded ? "ArrowRight" : "ArrowLeft")) toggle?.(block);
      else if (key === " " || (key === "Enter" && !shiftKey)) pick(key === " ");
      else return;
      event.preventDefault();
    },
  };
}

/**
 * @param {NestLine[]} lines
 * @param {Ui} ui
 * @param {Toggle} [toggle]
 */
export function nest(lines, ui, toggle) {
  const { selection } = ui;
  const selectable = lines.filter(isSelectable);
  const tabStop =
    selectable.find((line) => isPicked(line.stage, line.loop, selection)) ??
    selectable.find((line) => line.stage === selection.stage) ??
    selectable[0];
  const onKeyDown = roving("[role=option]", "ArrowUp", "ArrowDown");
  return h(
    "div",
    { class: "ls-nest", role: "listbox", "aria-label": "Loop nest", "aria-multiselectable": true, onKeyDown },
    lines.map((line) =>
      nestLine(line, selection, isSelectable(line) ? interactionOf(line, line === tabStop, ui, toggle) : null),
    ),
  );
}

/**
 * @param {SourceLine[]} lines
 * @param {Ui} ui
 */
export function listing(lines, ui) {
  /** @param {MouseEvent} event */
  const onClick = (event) => {
    const stage = /** @type {Element} */ (event.target).closest(".ls-line")?.getAttribute("data-stage");
    if (stage && getSelection()?.isCollapsed) ui.act("select", { stage }); // unless the user is marking text to copy
  };
  const drawn = lines.map(([text, stage, loop]) =>
    h("div", { class: lineClasses(stage, loop, ui.selection), "data-stage": stage }, coloured(text || " ")),
  );
  return h("div", { class: "ls-listing", tabIndex: 0, onClick }, drawn);
}
