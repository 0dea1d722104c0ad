// The small elements that panels are made of. Users' text only ever becomes text nodes, and never HTML.

import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

/** @import { ComponentChildren } from "preact" */
/** @import { Ui } from "./kernel.js" */

/** @typedef {{ text: string, error?: boolean }} Notice */
/** @typedef {{ text: string, tone: string, detail: string }} Timing */
/** @typedef {Record<string, unknown>} Attributes */
/** @typedef {Record<string, string>} Typed What a form's fields hold, by their `data-name`. */
/**
 * What Python may send in place of a panel's data, or beside it.
 * @typedef {{ pending?: boolean, failure?: string, notice?: Notice | null }} Status
 */
/**
 * An event that is handled on an element of the given type.
 * @template {Element} Target
 * @typedef {Event & { currentTarget: Target }} EventOn
 */

/** @param {...unknown} names Those that are false or missing are left out. */
export const classes = (...names) => names.filter(Boolean).join(" ");

/** @param {string} text Names in backticks are shown as code. */
export const prose = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", null, part) : part));

/** @param {string} text */
export const about = (text) => h("p", { class: "ls-about" }, prose(text));

/** @param {Notice | null | undefined} notice */
export const noticeOf = (notice) =>
  notice && h("div", { class: classes("ls-notice", notice.error && "ls-bad"), role: "alert" }, prose(notice.text));

/** @param {string | null | undefined} text */
export const failureOf = (text) => (text ? noticeOf({ text, error: true }) : null);

export const spinner = () => h("i", { class: "ls-spinner" });

/** @param {Status} status */
export const waitingOrFailure = ({ pending, failure }) =>
  pending ? h("p", { class: "ls-about ls-pending" }, spinner(), "Working it out…") : failureOf(failure);

/** @param {Timing | null} timing */
export const timingOf = (timing) =>
  timing && h("span", { class: `ls-time ls-${timing.tone}`, title: timing.detail }, timing.text);

/** @param {number} share From 0 to 1. */
export const bar = (share) => h("span", { class: "ls-bar" }, h("i", { style: `width: ${100 * share}%` }));

/** @param {ComponentChildren} text */
export const numberCell = (text) => h("td", { class: "ls-number" }, text);

/**
 * A table cell that selects the tensor when it is clicked.
 * @param {string} name
 * @param {Ui} ui
 * @param {string} stage The stage that computes it, if that has another name.
 */
export function tensorCell(name, ui, stage = name) {
  const select = () => ui.act("select", { stage });
  return h("td", null, button(name, select, { class: "ls-quiet" }));
}

/**
 * @param {ComponentChildren} label
 * @param {() => void} onClick
 * @param {Attributes} [attributes]
 */
export const button = (label, onClick, attributes) => h("button", { type: "button", onClick, ...attributes }, label);

/**
 * A drop-down list.
 * @template Value
 * @param {string} label
 * @param {Value} value
 * @param {[Value, string][]} options Each value, with its text.
 * @param {(value: Value) => void} choose
 * @param {Attributes} [attributes]
 */
export function choice(label, value, options, choose, attributes) {
  /** @param {EventOn<HTMLSelectElement>} event */
  const onChange = (event) => choose(options[event.currentTarget.selectedIndex][0]);
  const chosen = String(options.findIndex(([each]) => each === value));
  const items = options.map(([, text], place) => h("option", { value: String(place) }, text));
  return h("select", { "aria-label": label, onChange, value: chosen, ...attributes }, items);
}

/**
 * A text field. What the user has typed survives a redraw, until `initial` changes.
 * @param {{ initial: string | number } & Attributes} props
 */
export function Field({ initial, ...attributes }) {
  const ref = useRef(/** @type {HTMLInputElement | null} */ (null));
  useLayoutEffect(() => {
    if (ref.current) ref.current.value = String(initial);
  }, [initial]);
  return h("input", { ...attributes, ref });
}

/**
 * @param {(typed: Typed) => void} submit
 * @param {Attributes | null} attributes
 * @param {...ComponentChildren} children
 */
export function form(submit, attributes, ...children) {
  /** @param {EventOn<HTMLFormElement>} event */
  const onSubmit = (event) => {
    event.preventDefault();
    submit(typedInto(event.currentTarget));
  };
  return h("form", { onSubmit, autocomplete: "off", ...attributes }, ...children);
}

/**
 * Fields are known by `data-name`, because a real name such as "submit" would hide the form's own property.
 * @param {Element} element
 * @returns {Typed}
 */
export const typedInto = (element) =>
  Object.fromEntries([...element.querySelectorAll("input")].map((field) => [field.dataset.name, field.value]));

/**
 * A key handler that moves the focus among the items of a list, so that the list is one stop for the Tab key.
 * @param {string} selector
 * @param {string} back The key that goes to the item before.
 * @param {string} forward
 * @returns {(event: KeyboardEvent & EventOn<HTMLElement>) => void}
 */
export const roving = (selector, back, forward) => (event) => {
  const items = /** @type {HTMLElement[]} */ ([...event.currentTarget.querySelectorAll(selector)]);
  const here = items.indexOf(/** @type {HTMLElement} */ (event.target));
  const next = { [back]: here - 1, [forward]: here + 1, Home: 0, End: items.length - 1 }[event.key];
  if (here < 0 || next === undefined || event.altKey) return;
  event.preventDefault();
  items[next]?.focus();
};

/**
 * @param {[string, string][]} titles Each tab's name, with its title.
 * @param {string} current
 * @param {(name: string) => void} choose
 */
export const tabButtons = (titles, current, choose) =>
  titles.map(([name, title]) => {
    const open = name === current;
    const attributes = { key: name, "data-name": name, role: "tab", "aria-selected": open, tabIndex: open ? 0 : -1 };
    return button(title, () => choose(name), attributes);
  });

/**
 * A row of tabs.
 * @param {string} label
 * @param {ComponentChildren} items They are `tabButtons`, or hold them.
 */
export function tabList(label, items) {
  const onKeyDown = roving("[role=tab]", "ArrowLeft", "ArrowRight");
  return h("div", { class: "ls-tabs", role: "tablist", "aria-label": label, onKeyDown }, items);
}

/**
 * @param {ComponentChildren} rows
 * @param {Attributes | null} attributes
 */
export const table = (rows, attributes = null) => h("table", attributes, h("tbody", null, rows));

/**
 * Has the browser save one of the exports.
 * @param {Ui} ui
 * @param {string} kind
 */
export async function download(ui, kind) {
  const { name, buffers, failure } = await ui.ask("export", { kind });
  if (failure) return; // Python shows it as a notice
  const href = URL.createObjectURL(new Blob(buffers));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
