// The title, the target, undo and redo, the exports, and the current schedule's timing.

import { h } from "preact";
import { useRef, useState } from "preact/hooks";
import { button, choice, download, failureOf, roving, spinner, timingOf } from "../elements.js";
import { Gallery } from "./gallery.js";

/** @import { EventOn, Status, Timing } from "../elements.js" */
/** @import { Props, Ui } from "../kernel.js" */

/**
 * @typedef {object} Tools
 * @property {string} title
 * @property {number} state
 * @property {{ label: string, choice: object, current: boolean }[]} targets
 * @property {string | null} undo The step that Undo takes back.
 * @property {string | null} redo
 * @property {Timing | null} timing
 * @property {string | null} transfers
 * @property {string | null} ratio
 * @property {string | null} whole The title of the computation that this one is a group of.
 * @property {string | null} errand The long job that is running, such as tuning.
 * @property {string | false} busy What is being measured.
 */
/** @typedef {Tools | { gallery: import("./gallery.js").Data } | Status} Data */

const EXPORTS = {
  python: "Python script",
  c: "Source, header and Makefile",
  schedule: "Saved schedule",
  history: "Whole history",
  csv: "Timings as CSV",
  report: "HTML report",
};

/** @param {{ ui: Ui }} props */
function ExportMenu({ ui }) {
  const [open, setOpen] = useState(false);
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const close = () => {
    ref.current?.focus();
    setOpen(false);
  };
  /** @param {KeyboardEvent & EventOn<HTMLElement>} event */
  const onKeyDown = (event) => {
    if (!open || event.key !== "Escape") return roving("button", "ArrowUp", "ArrowDown")(event);
    event.stopPropagation(); // so that the selection stays
    close();
  };
  /** @param {FocusEvent & EventOn<HTMLElement>} event */
  const onFocusOut = (event) => {
    if (!event.currentTarget.contains(/** @type {Node | null} */ (event.relatedTarget))) setOpen(false);
  };
  /** @param {MouseEvent} event */
  const onMouseDown = (event) => event.preventDefault(); // some browsers would move the focus out, and close the menu
  const items = Object.entries(EXPORTS).map(([kind, label]) => {
    const choose = () => {
      close();
      download(ui, kind);
    };
    return button(label, choose, { role: "menuitem", onMouseDown });
  });
  return h(
    "span",
    { class: "ls-menu", onKeyDown, onFocusOut },
    button("Export ▾", () => setOpen(!open), { ref, "aria-expanded": open, "aria-haspopup": "menu" }),
    open && h("div", { role: "menu" }, items),
  );
}

/**
 * @param {Tools} tools
 * @param {Ui} ui
 */
function reading({ timing, transfers, ratio, errand, busy }, ui) {
  const waiting = errand ? `${errand}…` : busy ? "measuring…" : "not measured";
  const time = timingOf(timing) ?? h("span", { class: "ls-about", title: waiting }, waiting);
  return h(
    "div",
    { class: "ls-reading" },
    h(
      "div",
      { class: "ls-status", role: "status" },
      h("div", { title: transfers }, time, transfers && h("small", null, " ", transfers)),
      ratio && h("div", { class: "ls-ratio", title: ratio }, ratio),
    ),
    busy
      ? button([spinner(), "Stop"], () => ui.act("stop"), { class: "ls-run", title: errand ?? `Measuring ${busy}` })
      : button("Measure", () => ui.act("measure"), { class: "ls-run", title: "Measure this schedule again" }),
  );
}

/** @param {Props<Data>} props */
export function Toolbar({ data, ui }) {
  if ("gallery" in data) return h(Gallery, { data: data.gallery, ui });
  if (!("targets" in data)) return failureOf(data.failure);
  const { title, targets, whole } = data;
  const target = targets.find(({ current }) => current) ?? targets[0];
  const picker = choice(
    "Target",
    target,
    targets.map((each) => [each, each.label]),
    (each) => ui.act("use_target", each.choice),
    { class: "ls-target", title: target.label },
  );
  /** @type {(sign: string, name: string, step: string | null) => import("preact").ComponentChild} */
  const travel = (sign, name, step) =>
    button([sign, h("span", { class: "ls-roomy" }, ` ${name}`)], () => ui.act(name.toLowerCase()), {
      "aria-disabled": !step,
      "aria-label": name,
      title: step ? `${name} ${step}` : name,
    });
  const disabled = Boolean(data.errand);
  return h(
    "div",
    { class: "ls-row", "data-state": data.state },
    button("☰", () => ui.act("switch", { session: null }), { title: "Gallery", "aria-label": "Gallery" }),
    whole && button("↩", () => ui.act("leave_group"), { title: `Back to ${whole}`, "aria-label": "Back to the whole" }),
    h("b", { class: "ls-title", title }, title),
    picker,
    travel("↶", "Undo", data.undo),
    travel("↷", "Redo", data.redo),
    button("Auto-schedule", () => ui.act("auto_schedule"), {
      title: "Schedule by rules, as a new branch of the history",
      disabled,
    }),
    button("Tune", () => ui.act("tune"), { title: "Search for a faster schedule, from this one", disabled }),
    h(ExportMenu, { ui }),
    reading(data, ui),
  );
}
