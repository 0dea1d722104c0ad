// Looking ahead, in the steps panel: the gain on a button, the strip that controls it, and what Python is told.

import { h } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { button } from "../elements.js";

/** @import { EventOn } from "../elements.js" */
/** @import { Ui } from "../kernel.js" */
/** @import { Point } from "../preview.js" */

/** @typedef {{ mark: string, words: string, tone: string, detail: string }} Gain */
/** @typedef {{ on: boolean, working: boolean, text: string, detail: string }} Progress */

const DELAY_MS = 90; // a pointer that only passes over a step changes nothing
const ABOUT = "While you think, time each step on offer against the current schedule. ≈ means about the same.";

/**
 * It hangs on the button's edge and takes no room, so nothing moves when it arrives.
 * @param {Gain | null | undefined} gain
 * @param {boolean} inWords
 */
export const gainBadge = (gain, inWords) =>
  gain && h("span", { class: `ls-gain ls-${gain.tone}`, "aria-hidden": true }, inWords ? gain.words : gain.mark);

/**
 * Like `point`, but it also tells Python, which times that step first.
 * @param {Point} point
 * @param {Ui} ui
 * @param {boolean} on
 * @returns {Point}
 */
export function useReportedPoint(point, ui, on) {
  const timer = useRef(0);
  return (pointed, factors) => {
    point(pointed, factors);
    clearTimeout(timer.current);
    if (!on || !pointed || pointed.refusal) return;
    timer.current = setTimeout(() => ui.report("point_at", { steps: pointed.steps, factors }), DELAY_MS);
  };
}

/**
 * Gives a `ref`. Python is told whether the panel around it is in view, and looks ahead only then.
 * @param {Ui} ui
 */
function useInView(ui) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  useEffect(() => {
    const page = Math.random().toString(36);
    let [onScreen, told] = [false, false];
    const tell = () => {
      const visible = onScreen && !document.hidden;
      if (visible !== told) ui.report("in_view", { page, visible });
      told = visible;
    };
    const observer = new IntersectionObserver((entries) => {
      onScreen = entries[entries.length - 1].isIntersecting;
      tell();
    });
    if (ref.current?.parentElement) observer.observe(ref.current.parentElement);
    document.addEventListener("visibilitychange", tell);
    return () => {
      observer.disconnect();
      document.removeEventListener("visibilitychange", tell);
      onScreen = false;
      tell();
    };
  }, []);
  return ref;
}

/** @param {{ progress: Progress, pairs: number, showPairs: () => void, ui: Ui }} props */
export function LookAhead({ progress: { on, working, text, detail }, pairs, showPairs, ui }) {
  /** @param {EventOn<HTMLInputElement>} event */
  const onChange = (event) => ui.act("look_ahead", { on: event.currentTarget.checked });
  const stop = { class: "ls-quiet", "aria-label": "Stop looking ahead", style: working ? "" : "visibility: hidden" };
  return h(
    "div",
    { class: "ls-ahead", ref: useInView(ui) },
    h("label", { title: ABOUT }, h("input", { type: "checkbox", checked: on, onChange }), "Look ahead"),
    pairs > 0 && button(`${pairs} pair${pairs > 1 ? "s" : ""} ↓`, showPairs, { class: "ls-quiet ls-good" }),
    h("span", { class: "ls-progress", title: detail }, text),
    button("Stop", () => ui.act("stop"), stop),
  );
}
