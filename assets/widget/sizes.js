// The room that the panes get: the dividers that resize them, and filling the window.

import { h } from "preact";
import { useCallback, useLayoutEffect, useState } from "preact/hooks";

/** @import { EventOn } from "./elements.js" */

/** @typedef {"dag" | "steps" | "code" | "tab"} Divided The pane that a divider resizes. */
/** @typedef {Partial<Record<Divided, number>>} Sizes In em. A pane that is missing has the stylesheet's size. */
/** @typedef {(changes: Sizes) => void} Resize */

const STORED = "loopscope.panes.1";
const LEAST = { dag: 4, steps: 12, code: 8, tab: 8 };
const MOST = 120;
const LEAST_NEST_WIDTH = 14;
const KEY_STEP = 2;
const LABELS = {
  dag: "Width of the tensors",
  steps: "Width of the steps",
  code: "Height of the loop nest",
  tab: "Height of the tabs",
};

/** @returns {Record<string, Sizes | undefined>} The sizes in the notebook, and those in the whole window. */
function stored() {
  try {
    return Object(JSON.parse(localStorage.getItem(STORED) ?? "{}"));
  } catch {
    return {}; // a front end may put the page in a frame that has no storage
  }
}

/**
 * Gives the sizes that the user chose, as a style, and the function that changes them. The browser remembers them.
 * @param {boolean} isFull
 * @returns {[string, Resize]}
 */
export function useSizes(isFull) {
  const [all, setAll] = useState(stored);
  const place = isFull ? "window" : "notebook";
  /** @type {Resize} */
  const resize = (changes) => {
    const chosen = { [place]: { ...all[place], ...changes } };
    setAll({ ...all, ...chosen });
    try {
      localStorage.setItem(STORED, JSON.stringify({ ...stored(), ...chosen }));
    } catch {
      // They still hold for this explorer.
    }
  };
  const sizes = Object.entries(all[place] ?? {}).filter(([, size]) => Number.isFinite(size));
  return [sizes.map(([pane, size]) => `--chosen-${pane}: ${size}em`).join("; "), resize];
}

/**
 * The pane's size now, and the most that it may have.
 * @param {Element} divider
 * @param {Divided} pane
 */
function measured(divider, pane) {
  const em = parseFloat(getComputedStyle(divider).fontSize);
  /** @param {string} name */
  const box = (name) => /** @type {Element} */ (divider.parentElement?.querySelector(`:scope > .ls-${name}`));
  if (pane === "dag" || pane === "steps") {
    const size = box(pane).getBoundingClientRect().width / em;
    return { em, size, most: size + box("middle").clientWidth / em - LEAST_NEST_WIDTH };
  }
  const size = box(pane === "code" ? "middle" : pane).getBoundingClientRect().height / em;
  const inWindow = divider.closest(".ls-full");
  return { em, size, most: inWindow ? size + box("tab").clientHeight / em - LEAST.tab : MOST };
}

/**
 * The edge of a pane. It is dragged, or moved by the arrow keys. A double-click or Enter puts it back.
 * @param {{ pane: Divided, resize: Resize }} props
 */
export function Divider({ pane, resize }) {
  const [grip, setGrip] = useState(/** @type {(ReturnType<typeof measured> & { at: number }) | null} */ (null));
  const [announced, announce] = useState(LEAST[pane]);
  const upright = pane === "dag" || pane === "steps";
  const sign = pane === "steps" ? -1 : 1;
  /** @param {PointerEvent} event */
  const along = (event) => (upright ? event.clientX : event.clientY);
  /** @type {(from: { size: number, most: number }, by: number) => void} */
  const move = ({ size, most }, by) => {
    const chosen = Math.max(LEAST[pane], Math.min(size + sign * by, most));
    announce(chosen);
    resize({ [pane]: chosen });
  };
  const reset = () => resize({ [pane]: undefined });
  return h("div", {
    class: `ls-divider ls-divider-${pane}`,
    role: "separator",
    tabIndex: 0,
    title: "Drag to resize. Double-click to put back.",
    "aria-label": LABELS[pane],
    "aria-orientation": upright ? "vertical" : "horizontal",
    "aria-valuenow": Math.round(announced),
    "aria-valuemax": MOST,
    onDblClick: reset,
    /** @param {EventOn<HTMLElement>} event */
    onFocus: (event) => announce(measured(event.currentTarget, pane).size),
    /** @param {PointerEvent & EventOn<HTMLElement>} event */
    onPointerDown(event) {
      if (event.button) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      setGrip({ ...measured(event.currentTarget, pane), at: along(event) });
    },
    /** @param {PointerEvent} event */
    onPointerMove: (event) => grip && move(grip, (along(event) - grip.at) / grip.em),
    onLostPointerCapture: () => setGrip(null),
    /** @param {KeyboardEvent & EventOn<HTMLElement>} event */
    onKeyDown(event) {
      const [back, on] = upright ? ["ArrowLeft", "ArrowRight"] : ["ArrowUp", "ArrowDown"];
      const by = Number(event.key === on) - Number(event.key === back);
      if (by) move(measured(event.currentTarget, pane), by * KEY_STEP);
      else if (event.key === "Enter") reset();
      else return;
      event.preventDefault();
    },
  });
}

/**
 * Whether the explorer fills the window, and the function that changes that.
 *
 * It does so as a popover, which the browser draws over everything while the element stays in its cell.
 * @param {{ current: HTMLElement | null }} ref
 * @returns {[boolean, () => void]}
 */
export function useFullWindow(ref) {
  const [keptHeight, setKeptHeight] = useState(0); // of the cell, so that the notebook does not move meanwhile
  useLayoutEffect(() => {
    const [root, place] = [ref.current, ref.current?.parentElement];
    if (!root || !place || !keptHeight) return;
    place.style.minHeight = `${keptHeight}px`;
    root.popover = "manual";
    root.showPopover();
    // Whatever else takes the focus, such as a dialog, would be hidden.
    /** @param {FocusEvent} event */
    const onFocus = (event) => event.composedPath().includes(root) || setKeptHeight(0);
    document.addEventListener("focusin", onFocus);
    return () => {
      document.removeEventListener("focusin", onFocus);
      const focused = /** @type {HTMLElement | null} */ (root.querySelector(":focus"));
      root.popover = null;
      place.style.minHeight = "";
      focused?.focus({ preventScroll: true });
    };
  }, [keptHeight]);
  const toggle = useCallback(() => setKeptHeight((kept) => (kept ? 0 : (ref.current?.offsetHeight ?? 0))), []);
  return [keptHeight > 0, toggle];
}
