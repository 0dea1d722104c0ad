// Steps through the compiler's passes, from the loop nest to the source code. Each stop on the way is one button.

import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { button, classes, prose, waitingOrFailure } from "../elements.js";
import { listing, nest, selectedLines } from "../lines.js";
import { reveal, useReveal } from "../scrolling.js";

/** @import { EventOn, Status } from "../elements.js" */
/** @import { Props } from "../kernel.js" */
/** @import { NestLine, SourceLine } from "../lines.js" */

/**
 * @typedef {object} Stop
 * @property {string} name
 * @property {string} title
 * @property {"waiting" | "shown" | "changed" | "unchanged" | "refused" | "unreached"} outcome
 * @property {string} verdict The outcome in words.
 */
/** @typedef {{ text: string } | { nests: string[] }} Paragraph An example has the nest before, and the nest after. */
/**
 * @typedef {object} Way
 * @property {Stop[]} stops
 * @property {number} current
 * @property {Paragraph[]} about The explanation of the current stop.
 * @property {NestLine[]} [lines]
 * @property {SourceLine[]} [listing]
 */
/** @typedef {Status & Way} Data */

/** @typedef {{ here: () => number, go: (place: number) => void }} Travel */

/**
 * A click counts from the stop that was last asked for, so that none is lost while Python is still answering.
 * @param {Props<Data>} props
 * @returns {Travel}
 */
function useTravel({ data: { stops, current }, ui }) {
  const asked = useRef(/** @type {string | null} */ (null));
  if (asked.current === stops[current].name) asked.current = null;
  const here = () => {
    const place = stops.findIndex((stop) => stop.name === asked.current);
    return place < 0 ? current : place;
  };
  /** @param {number} place */
  const go = (place) => {
    if (!stops[place] || place === here()) return;
    asked.current = stops[place].name;
    ui.act("show", { pass_name: asked.current });
  };
  return { here, go };
}

/**
 * Gives the `ref` for the view. While it is open, [ and ] go back and on, wherever in the explorer the focus is.
 * @param {Travel} travel
 */
function useBracketKeys({ here, go }) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    const root = /** @type {HTMLElement | null | undefined} */ (ref.current?.closest(".ls-explorer"));
    /** @param {KeyboardEvent} event */
    const onKey = (event) => {
      if (/** @type {Element} */ (event.target).matches("input, select")) return;
      if (event.key === "[" || event.key === "]") go(here() + (event.key === "[" ? -1 : 1));
    };
    root?.addEventListener("keydown", onKey);
    return () => root?.removeEventListener("keydown", onKey);
  });
  return ref;
}

/**
 * @param {Data} data
 * @param {Travel} travel
 */
function controls({ stops, current }, { here, go }) {
  const last = stops.length - 1;
  /** @param {KeyboardEvent & EventOn<HTMLElement>} event */
  const onKeyDown = (event) => {
    const place = { ArrowLeft: here() - 1, ArrowRight: here() + 1, Home: 0, End: last }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    go(place);
    /** @type {HTMLElement | undefined} */ (event.currentTarget.querySelectorAll(".ls-stop")[place])?.focus();
  };
  /** @type {(sign: string, label: string, key: string, by: number) => import("preact").ComponentChild} */
  const arrow = (sign, label, key, by) =>
    button(sign, () => go(here() + by), {
      "aria-label": label,
      "data-repeats": true,
      "aria-disabled": !stops[current + by],
      title: `${label}, or press ${key}`,
    });
  const marks = stops.map(({ title, outcome, verdict }, place) =>
    button(place === 0 ? "nest" : place === last ? title : place, () => go(place), {
      class: `ls-stop ls-${outcome}`,
      "aria-label": title,
      "aria-description": verdict,
      "aria-current": place === current ? "step" : null,
      title: verdict ? `${title}: ${verdict}` : title,
      tabIndex: place === current ? 0 : -1,
    }),
  );
  return h(
    "div",
    { class: "ls-stops", role: "toolbar", "aria-label": "Passes", onKeyDown },
    arrow("‹", "Previous pass", "[", -1),
    arrow("›", "Next pass", "]", 1),
    marks,
  );
}

/** @param {Paragraph} part */
function paragraph(part) {
  if ("text" in part) return h("p", null, prose(part.text));
  const nests = part.nests.map((text, place) => h("div", null, place > 0 && "→", h("pre", null, text)));
  return h("div", { class: "ls-example" }, nests);
}

/** @param {Props<Data>} props */
function Result({ data, ui }) {
  const ref = useReveal(selectedLines(ui.selection), [ui.selection, data.listing]);
  useLayoutEffect(() => reveal(ref.current, ".ls-added, .ls-removed"), [data.lines]);
  return h(
    "div",
    { class: "ls-scroll ls-source", ref },
    waitingOrFailure(data),
    data.lines && nest(data.lines, ui),
    data.listing && listing(data.listing, ui),
  );
}

/** @param {Props<Data>} props */
export function Passes({ data, ui }) {
  const travel = useTravel({ data, ui });
  const { name, title, outcome, verdict } = data.stops[data.current];
  return h(
    "div",
    { class: "ls-passes", ref: useBracketKeys(travel) },
    controls(data, travel),
    h(
      "div",
      { class: "ls-pass-name", role: "status" },
      h("b", null, title),
      " ",
      h("span", { class: classes("ls-about", outcome === "refused" && "ls-bad") }, verdict),
    ),
    h("div", { class: "ls-pass-about", key: `about ${name}` }, data.about.map(paragraph)),
    h(Result, { key: name, data, ui }),
  );
}
