// The whole page: its layout, and what its panels share.

import { h, render } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { classes } from "./elements.js";
import { lendGpu } from "./gpu.js";
import { handlers, useRoot } from "./input.js";
import { connect } from "./kernel.js";
import { pane } from "./pane.js";
import { Banners } from "./panels/banners.js";
import { Code } from "./panels/code.js";
import { Dag } from "./panels/dag.js";
import { Exercise } from "./panels/exercise.js";
import { Notices } from "./panels/notices.js";
import { Steps } from "./panels/steps.js";
import { OpenTab } from "./panels/tab.js";
import { Toolbar } from "./panels/toolbar.js";
import { usePreview } from "./preview.js";
import { Divider, useFullWindow, useSizes } from "./sizes.js";

/** @import { Kernel, Link, Model } from "./kernel.js" */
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

/** @param {{ model: Model<Traits>, kernel: Kernel & Link, tabs: TabModules }} props */
function Explorer({ model, kernel, tabs }) {
  useChanges(model);
  const [toolbar, steps] = [model.get("toolbar"), model.get("steps")];
  const state = "state" in toolbar ? toolbar.state : null;
  const selection = steps.selection ?? { stage: null, loops: [] };
  const ui = useMemo(() => ({ ...kernel, selection }), [kernel, JSON.stringify(selection)]);
  const { pointed, preview, point } = usePreview(kernel, state);
  const ref = useRoot();
  const [isFull, toggleFull] = useFullWindow(ref);
  const [sizes, resize] = useSizes(isFull);
  return h(
    "div",
    {
      ref,
      class: classes("ls-explorer", "gallery" in toolbar && "ls-in-gallery", isFull && "ls-full"),
      tabIndex: -1,
      ...handlers(ui, isFull ? toggleFull : null),
    },
    h(Banners, { model, kernel }),
    h(
      "div",
      { class: "ls-layout", style: sizes },
      pane("toolbar", Toolbar, { data: toolbar, ui, isFull, toggleFull }),
      pane("exercise", Exercise, { data: model.get("exercise"), ui }),
      pane("dag", Dag, { data: model.get("dag"), ui }),
      h(Divider, { pane: "dag", resize }),
      h(
        "div",
        { class: "ls-middle" },
        pane("code", Code, { data: model.get("code"), ui, state, preview, point }),
        pane("notices", Notices, { data: model.get("notices") }),
      ),
      h(Divider, { pane: "steps", resize }),
      pane("steps", Steps, { data: steps, ui, state, pointed, point }),
      h(Divider, { pane: "code", resize }),
      pane("tab", OpenTab, { data: model.get("tab"), ui, tabs }),
      h(Divider, { pane: "tab", resize }),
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
    const [kernel, stopLending] = [connect(model), lendGpu(model)];
    render(h(Explorer, { model, kernel, tabs }), el);
    return () => {
      render(null, el);
      stopLending();
      kernel.close();
    };
  },
});
