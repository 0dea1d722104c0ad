// The whole page: its layout, its keys, and what its panels share.

import { h, render } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { classes } from "./elements.js";
import { connect } from "./kernel.js";
import { pane } from "./pane.js";
import { Code } from "./panels/code.js";
import { Dag } from "./panels/dag.js";
import { Exercise } from "./panels/exercise.js";
import { Notices } from "./panels/notices.js";
import { Steps } from "./panels/steps.js";
import { OpenTab } from "./panels/tab.js";
import { Toolbar } from "./panels/toolbar.js";
import { usePreview } from "./preview.js";

/** @import { EventOn } from "./elements.js" */
/** @import { Kernel, Model } from "./kernel.js" */
/** @import { TabModules } from "./panels/tab.js" */

/**
 * Python keeps each panel's data in a trait of that name.
 * @typedef {object} Traits
 * @property {import("./panels/toolbar.js").Data} toolbar
 * @property {import("./panels/exercise.js").Data} exercise
 * @property {import("./panels/dag.js").Data} dag
 * @property {import("./panels/code.js").Data} code
 * @property {import("./panels/notices.js").Data} notices
 * @property {import("./panels/steps.js").Data} steps
 * @property {import("./panels/tab.js").Data} tab
 */

const CHANGES = ["toolbar", "exercise", "dag", "code", "notices", "steps", "tab"].map((name) => `change:${name}`);
const NEST_STOP = ".ls-code [role=option][tabindex='0']";

/**
 * Draws the page again when a trait changes. Changes that arrive together are drawn together.
 * @param {Model<Traits>} model
 */
function useChanges(model) {
  const [, setCount] = useState(0);
  useLayoutEffect(() => {
    const changed = () => setCount((count) => count + 1);
    for (const event of CHANGES) model.on(event, changed);
    return () => {
      for (const event of CHANGES) model.off(event, changed);
    };
  }, [model]);
}

/** @type {(root: HTMLElement, selector: string) => HTMLElement | null} */
const find = (root, selector) => root.querySelector(selector);

/** Gives the `ref` for the page. If a redraw removes the element that has the focus, the focus goes to the nest. */
function useKeptFocus() {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const hadFocus = ref.current?.contains(document.activeElement);
  useLayoutEffect(() => {
    const root = ref.current;
    if (!root || !hadFocus || root.contains(document.activeElement)) return;
    (find(root, NEST_STOP) ?? root).focus({ preventScroll: true });
  });
  return ref;
}

/**
 * @param {KeyboardEvent & EventOn<HTMLElement>} event
 * @param {Kernel} kernel
 */
function onKey(event, kernel) {
  event.stopPropagation();
  const [root, target] = [event.currentTarget, /** @type {Element} */ (event.target)];
  const key = event.key.toLowerCase();
  const travels = (event.ctrlKey || event.metaKey) && (key === "z" || key === "y");
  if (key === "escape") kernel.act("select");
  else if (target.matches("input, select")) return;
  else if (travels) kernel.act(key === "y" || event.shiftKey ? "redo" : "undo");
  else if (key === "arrowright" && target.matches("[role=option], .ls-node")) find(root, ".ls-step")?.focus();
  else if (key === "arrowleft" && target.matches(".ls-step")) find(root, NEST_STOP)?.focus();
  else return;
  event.preventDefault();
}

/** @param {{ model: Model<Traits>, kernel: Kernel, tabs: TabModules }} props */
function Explorer({ model, kernel, tabs }) {
  useChanges(model);
  const [toolbar, steps] = [model.get("toolbar"), model.get("steps")];
  const state = "state" in toolbar ? toolbar.state : null;
  const selection = steps.selection ?? { stage: null, loops: [] };
  const ui = useMemo(() => ({ ...kernel, selection }), [kernel, JSON.stringify(selection)]);
  const { pointed, preview, point } = usePreview(kernel, state);
  return h(
    "div",
    {
      ref: useKeptFocus(),
      class: classes("ls-explorer", "gallery" in toolbar && "ls-in-gallery"),
      tabIndex: -1,
      "data-lm-suppress-shortcuts": "true", // or JupyterLab would take keys such as `a` and `d d` as commands on cells
      /** @param {KeyboardEvent & EventOn<HTMLElement>} event */
      onKeyDown: (event) => onKey(event, kernel),
    },
    h(
      "div",
      { class: "ls-layout" },
      pane("toolbar", Toolbar, { data: toolbar, ui }),
      pane("exercise", Exercise, { data: model.get("exercise"), ui }),
      pane("dag", Dag, { data: model.get("dag"), ui }),
      h(
        "div",
        { class: "ls-middle" },
        pane("code", Code, { data: model.get("code"), ui, state, preview }),
        pane("notices", Notices, { data: model.get("notices") }),
      ),
      pane("steps", Steps, { data: steps, ui, state, pointed, point }),
      pane("tab", OpenTab, { data: model.get("tab"), ui, tabs }),
    ),
  );
}

/**
 * The object that anywidget asks for. It calls `render` once for each place where the explorer is shown.
 * @param {TabModules} tabs
 */
export const widget = (tabs) => ({
  /** @param {{ model: Model<Traits>, el: HTMLElement }} view */
  render({ model, el }) {
    const kernel = connect(model);
    render(h(Explorer, { model, kernel, tabs }), el);
    return () => {
      render(null, el);
      kernel.close();
    };
  },
});
