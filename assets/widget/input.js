// What keys and clicks do wherever in the explorer they land, and which keys are left to the notebook.

import { useLayoutEffect, useRef } from "preact/hooks";

/** @import { EventOn } from "./elements.js" */
/** @import { Ui } from "./kernel.js" */

const NEST_STOP = ".ls-code [role=option][tabindex='0']";
const TEXT_FIELD = "input:not([type=checkbox], [type=range])";
const SUPPRESS = "data-lm-suppress-shortcuts"; // JupyterLab takes no key as a command inside an element that has it

/** @type {WeakMap<EventTarget, string>} What each field held before the user typed. */
const untyped = new WeakMap();

/** @type {(root: HTMLElement, selector: string) => HTMLElement | null} */
const find = (root, selector) => root.querySelector(selector);

/**
 * Some front ends draw the explorer in a shadow DOM, which hides its focus from `document`.
 * @param {Element} element
 */
export const hasFocus = (element) => element.contains(/** @type {Document} */ (element.getRootNode()).activeElement);

/**
 * On a keyboard with another alphabet, shortcuts go by where the key is.
 * @param {KeyboardEvent} event
 */
const letterOf = ({ key, code }) => (/^[^ -~]$/.test(key) ? code.replace(/^Key/, "") : key).toLowerCase();

/** @param {KeyboardEvent} event */
const isUndoOrRedo = (event) => (event.ctrlKey || event.metaKey) && !event.altKey && /^[zy]$/.test(letterOf(event));

/**
 * The notebook keeps its shortcuts for saving, running and the like. It gets no plain key, since `d d` deletes a cell.
 * @param {KeyboardEvent} event
 */
function isForNotebook(event) {
  if (event.key === "Enter") return event.shiftKey || event.ctrlKey || event.metaKey || event.altKey;
  const copies = !event.shiftKey && /^[acvx]$/.test(letterOf(event));
  const edits = copies || isUndoOrRedo(event) || /^(Arrow.*|Home|End|Backspace|Delete)$/.test(event.key);
  return (event.ctrlKey || event.metaKey) && !edits && !event.getModifierState("AltGraph");
}

/**
 * The browser's own undo is never used: it has one list for the whole page, and would go on into the cell's code.
 * @param {KeyboardEvent} event
 * @param {Ui} ui
 */
function travel(event, ui) {
  const field = /** @type {HTMLInputElement} */ (event.target);
  const back = letterOf(event) === "z" && !event.shiftKey;
  const before = untyped.get(field) ?? field.value;
  if (!field.matches(TEXT_FIELD) || field.value === before) ui.act(back ? "undo" : "redo");
  else if (back) {
    field.value = before;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

/**
 * @param {KeyboardEvent & EventOn<HTMLElement>} event
 * @param {Ui} ui
 * @param {(() => void) | null} leaveWindow
 */
function onKey(event, ui, leaveWindow) {
  if (isForNotebook(event)) return;
  event.stopPropagation();
  const [root, target, { key }] = [event.currentTarget, /** @type {Element} */ (event.target), event];
  if (event.defaultPrevented) return;
  if (isUndoOrRedo(event)) travel(event, ui);
  else if (key === "Escape") leaveWindow && !ui.selection.stage ? leaveWindow() : ui.act("select");
  else if (key === "ArrowRight" && target.matches("[role=option], .ls-node")) find(root, ".ls-step")?.focus();
  else if (key === "ArrowLeft" && target.matches(".ls-step")) find(root, NEST_STOP)?.focus();
  else if (!(key === "Enter" && event.repeat && !repeats(target))) return; // a held key is one click
  event.preventDefault();
}

/** @param {Element} target */
const repeats = (target) => target.closest("[data-repeats], input, label, select");

/**
 * A double-click counts once. Its first click may have put another button under the pointer.
 * @param {MouseEvent} event
 */
function dropSecondClick(event) {
  if (event.detail < 2 || repeats(/** @type {Element} */ (event.target))) return;
  event.stopPropagation();
  event.preventDefault();
}

/**
 * The handlers for the explorer's outermost element.
 * @param {Ui} ui
 * @param {(() => void) | null} leaveWindow What Esc does when nothing is selected.
 */
export const handlers = (ui, leaveWindow) => ({
  /** @param {KeyboardEvent & EventOn<HTMLElement>} event */
  onKeyDown: (event) => onKey(event, ui, leaveWindow),
  onClickCapture: dropSecondClick,
  /** @param {EventOn<HTMLElement>} event */
  onPointerDownCapture({ currentTarget: root }) {
    if (!hasFocus(root)) root.focus({ preventScroll: true }); // a plot would leave the keys with the cell's code
  },
  /** @param {Event} event */
  onBeforeInput(event) {
    const field = /** @type {HTMLInputElement} */ (event.target);
    if (!untyped.has(field)) untyped.set(field, field.value);
  },
  /** @param {Event} event */
  onChange: (event) => untyped.delete(/** @type {Element} */ (event.target)),
});

/** Gives the `ref` for that element. If a redraw removes what has the focus, the focus goes to the nest. */
export function useRoot() {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const hadFocus = ref.current && hasFocus(ref.current);
  useLayoutEffect(() => {
    const root = ref.current;
    if (root && hadFocus && !hasFocus(root)) (find(root, NEST_STOP) ?? root).focus({ preventScroll: true });
  });
  useLayoutEffect(() => {
    // The window hears a key first, before any version of JupyterLab looks for the attribute.
    /** @param {KeyboardEvent} event */
    const decide = (event) => ref.current?.toggleAttribute(SUPPRESS, !isForNotebook(event));
    addEventListener("keydown", decide, true);
    return () => removeEventListener("keydown", decide, true);
  }, []);
  return ref;
}
