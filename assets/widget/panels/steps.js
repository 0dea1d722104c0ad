// The steps for the selection. Pointing at one, or moving the focus to it, explains it and previews its nest.

import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { about, button, classes, Field, form, noticeOf, prose, typedInto, waitingOrFailure } from "../elements.js";
import { reveal } from "../scrolling.js";
import { gainBadge, LookAhead, useReportedPoint } from "./gains.js";
import { lastHint } from "./last_hint.js";

/** @import { EventOn, Status, Typed } from "../elements.js" */
/** @import { Props, Selection, Ui } from "../kernel.js" */
/** @import { Point, Pointed, Step } from "../preview.js" */
/** @import { Gain, Progress } from "./gains.js" */
/** @import { LastHint } from "./last_hint.js" */

/** @typedef {Pointed & { label: string, hint?: boolean, gain?: Gain | null }} Entry One button, which may take several steps. */
/** @typedef {{ fields: { loop: string, value: number | string }[], steps: Step[], summary: string }} Factors */
/** @typedef {{ title: string, entries: Entry[], form?: Factors }} Group */
/**
 * @typedef {object} Menu
 * @property {Selection} [selection]
 * @property {string} [heading] It is missing if nothing is selected.
 * @property {string | null} [about]
 * @property {Group[]} [groups]
 * @property {(Entry & { finding: string })[]} [hints]
 * @property {LastHint | null} [last_hint]
 * @property {(Entry & { finding: string })[]} [pairs] Steps that pay only together.
 * @property {Progress | null} [ahead] It is null where looking ahead cannot be turned on.
 */
/** @typedef {Status & Menu} Data */
/** @typedef {{ ui: Ui, pointed: Pointed | null, point: Point }} Pointer */

const INTRO =
  "Click a loop or a tensor to see its steps, or drag a loop to move it. Shift-click picks several loops; on the keyboard, Enter picks one and Space adds more.";

/**
 * @param {{ steps: Step[], hint?: boolean, factors?: Typed }} chosen
 * @param {Pointer} pointer
 */
function take({ steps, hint, factors }, { ui, point }) {
  point(null);
  ui.act("apply", { steps, factors, hint });
}

/**
 * @param {Entry} entry
 * @param {Pointer} pointer
 */
function stepButton(entry, pointer) {
  const { pointed, point } = pointer;
  const description = [entry.summary, entry.gain?.detail].filter(Boolean).join(" ");
  return button([prose(entry.label), gainBadge(entry.gain, "finding" in entry)], () => take(entry, pointer), {
    class: classes("ls-step", entry.refusal && "ls-refused"),
    "data-python": entry.python,
    "aria-description": entry.refusal ? `Refused: ${entry.refusal}` : description,
    /** @param {MouseEvent} event */
    onMouseMove(event) {
      // A button that appears under a resting pointer must not cover the nest that the last click gave.
      if ((event.movementX || event.movementY) && pointed?.python !== entry.python) point(entry);
    },
    /** @param {EventOn<HTMLElement>} event */
    onFocus(event) {
      if (event.currentTarget.matches(":focus-visible")) point(entry);
    },
    onMouseLeave: () => point(null),
    onBlur: () => point(null),
  });
}

/**
 * @param {Factors} factors
 * @param {Pointer} pointer
 */
function factorForm({ fields, steps, summary }, pointer) {
  const kind = steps[0].step;
  /** @param {EventOn<HTMLFormElement>} event */
  const onInput = (event) => pointer.point({ steps, summary }, typedInto(event.currentTarget));
  const inputs = fields.map(({ loop, value }) =>
    h(Field, {
      key: loop,
      initial: value,
      "data-name": loop,
      inputMode: "numeric",
      placeholder: "other",
      "aria-label": `${kind} ${loop} by`,
      onBlur: () => pointer.point(null),
    }),
  );
  const submit = h("button", { type: "submit", "aria-label": `Apply ${kind}` }, "↵");
  return form((factors) => take({ steps, factors }, pointer), { onInput }, inputs, submit);
}

/**
 * Steps that are refused for the same reason share one line.
 * @param {Entry[]} entries
 */
function refusals(entries) {
  /** @type {Map<string, string[]>} */
  const labels = new Map();
  for (const { label, refusal } of entries) {
    const reason = refusal?.split("\n")[0];
    if (reason) labels.set(reason, [...(labels.get(reason) ?? []), label]);
  }
  return [...labels].map(([reason, names]) => h("p", { class: "ls-reason" }, `⊘ ${names.join(", ")}: `, prose(reason)));
}

/**
 * @param {Group} group
 * @param {Pointer} pointer
 */
function stepGroup({ title, entries, form }, pointer) {
  return h(
    "div",
    { class: "ls-group", role: "group", "aria-label": title || "more" },
    h(
      "div",
      { class: "ls-row" },
      title ? h("span", { class: "ls-group-title" }, title) : null,
      entries.map((entry) => stepButton(entry, pointer)),
      form && factorForm(form, pointer),
    ),
    refusals(entries),
  );
}

/**
 * @param {Pointed} pointed
 * @param {Entry[]} entries The gain is taken from these, since it may arrive while the pointer rests.
 */
function explanation({ summary, refusal, python }, entries) {
  const gain = entries.find((entry) => entry.python === python)?.gain;
  const detail = refusal ? h("p", { class: "ls-bad" }, prose(refusal)) : h("pre", null, python);
  return h("div", { class: "ls-explanation" }, h("p", null, summary), detail, gain && h("p", null, prose(gain.detail)));
}

/** @param {Props<Data> & Pointer & { state: number | null }} props */
export function Steps({ data, state, ui, pointed, point }) {
  const pointer = { ui, pointed, point: useReportedPoint(point, ui, Boolean(data.ahead?.on)) };
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    ref.current?.scrollTo(0, 0);
  }, [ui.selection, state]);
  useLayoutEffect(() => reveal(ref.current, ".ls-notice"), [data.notice]);

  const { heading, groups, hints = [], pairs = [], ahead } = data;
  if (!groups) return waitingOrFailure(data);
  const hasHints = hints.length > 0 || Boolean(data.last_hint);
  const clear = { class: "ls-quiet", title: "Back to the hints", "aria-label": "Clear the selection" };
  const menu = groups.map((group) => stepGroup(group, pointer));
  /** @param {Entry & { finding: string }} entry */
  const advice = (entry) =>
    h("div", { class: "ls-hint" }, h("p", null, prose(entry.finding)), stepButton(entry, pointer));
  const showPairs = () => reveal(ref.current, ".ls-pairs");
  return [
    h(
      "div",
      { class: "ls-head" },
      h("span", { class: "ls-heading" }, prose(heading ?? (hasHints ? "Hints" : "Steps"))),
      heading && button("✕", () => ui.act("select"), clear),
    ),
    h(
      "div",
      { class: classes("ls-scroll ls-step-list", ahead?.on && "ls-with-gains"), ref },
      h("div", null, noticeOf(data.notice), data.about && about(data.about)),
      h("div", null, menu),
      h(
        "div",
        null,
        heading && hasHints && h("h4", null, "Hints"),
        hints.map(advice),
        data.last_hint && lastHint(data.last_hint, ui),
        !heading && about(INTRO),
      ),
      // Pairs arrive at any moment, so they come last, where they move nothing.
      pairs.length > 0 && h("div", { class: "ls-pairs" }, h("h4", null, "Pairs"), pairs.map(advice)),
    ),
    ahead && h(LookAhead, { progress: ahead, pairs: pairs.length, showPairs, ui }),
    pointed && explanation(pointed, [...groups.flatMap(({ entries }) => entries), ...hints, ...pairs]),
  ];
}
