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
 * @property {boolean} wants_gpu Whether the target is this browser's GPU.
 * @property {string} source_export What the export of the kernel is, for this target.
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

/** @param {string} source */
const exportLabels = (source) => ({
  python: "Python script",
  c: source,
  schedule: "Saved schedule",
  history: "Whole history",
  csv: "Timings as CSV",
  report: "HTML report",
});

/** @param {{ ui: Ui, source: string }} props */
function ExportMenu({ ui, source }) {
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
  const items = Object.entries(exportLabels(source)).map(([kind, label]) => {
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

/** @param {Props<Data> & { isFull: boolean, toggleFull: () => void }} props */
export function Toolbar({ data, ui, isFull, toggleFull }) {
  const room = isFull ? "Back to the notebook" : "Fill the window";
  const corners = isFull ? "M1 5h4V1M9 1v4h4M13 9H9v4M5 13V9H1" : "M1 5V1h4M9 1h4v4M13 9v4H9M5 13H1V9";
  const icon = h("svg", { viewBox: "0 0 14 14", "aria-hidden": true }, h("path", { d: corners }));
  const fill = button(icon, toggleFull, { class: "ls-fill", title: room, "aria-label": room });
  if ("gallery" in data) return [h(Gallery, { data: data.gallery, ui }), isFull && fill];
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
      "data-repeats": true,
      title: step ? `${name} ${step}` : name,
    });
  // A button that is really disabled would lose the focus, and the next key would go to the notebook.
  /** @type {(label: string, action: string, title: string) => import("preact").ComponentChild} */
  const errand = (label, action, title) =>
    button(label, () => data.errand || ui.act(action), { title, "aria-disabled": Boolean(data.errand) });
  return h(
    "div",
    { class: "ls-row", "data-state": data.state },
    button("☰", () => ui.act("switch", { session: null }), { title: "Gallery", "aria-label": "Gallery" }),
    whole && button("↩", () => ui.act("leave_group"), { title: `Back to ${whole}`, "aria-label": "Back to the whole" }),
    h("b", { class: "ls-title", title }, title),
    picker,
    travel("↶", "Undo", data.undo),
    travel("↷", "Redo", data.redo),
    errand("Auto-schedule", "auto_schedule", "Schedule by rules, as a new branch of the history"),
    errand("Tune", "tune", "Search for a faster schedule, from this one"),
    h(ExportMenu, { ui, source: data.source_export }),
    reading(data, ui),
    fill,
  );
}
