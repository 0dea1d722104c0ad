// The page. Each panel is redrawn when its trait, the selection or its part of the page's own state changes.

const TABS = {
  timings: ["Timings", timingsTab],
  history: ["History", historyTab],
  sweep: ["Sweep", sweepTab],
  groups: ["Groups", groupsTab],
  tuning: ["Tuning", tuningTab],
  partition: ["Partition", partitionTab],
  breakdown: ["Breakdown", breakdownTab],
  traversal: ["Traversal", traversalTab],
  cache: ["Cache", cacheTab],
  roofline: ["Roofline", rooflineTab],
  launch: ["Launch", launchTab],
};

function tabPanel(data, ui) {
  if (!data.name) return null;
  const titles = Object.fromEntries(data.names.map((name) => [name, TABS[name][0]]));
  return [
    h("div", { class: "ls-head" }, tabs("Analysis", titles, data.name, (tab) => ui.act("show", { tab }))),
    h("div", null, noticeOf(data.notice)),
    h("div", { class: "ls-tab-body", key: data.name, role: "tabpanel" }, waitingOrFailure(data) || TABS[data.name][1](data, ui)),
  ];
}

const PANELS = { toolbar: toolbarPanel, exercise: exercisePanel, dag: dagPanel, code: codePanel, notices: noticesPanel, steps: stepsPanel, tab: tabPanel };
const SHOWN_IN = { exporting: "toolbar", preview: "code", pointed: "steps", sweepFirst: "tab", sweepSecond: "tab" };
const PATIENCE_MS = 60_000; // a request to a kernel that has gone is never answered

function connect(model, redraw) {
  const waiting = new Map();
  const ui = {
    local: {},
    selection: { stage: null, loops: [] },
    act: (action, more) => model.send({ action, ...more }),
    ask: (request, more) =>
      new Promise((resolve) => {
        const token = Math.random().toString(36);
        waiting.set(token, resolve);
        setTimeout(() => ui.receive({ token, failure: "the kernel does not answer" }), PATIENCE_MS);
        model.send({ request, token, ...more });
      }),
    receive({ token, ...reply }, buffers) {
      waiting.get(token)?.({ ...reply, buffers });
      waiting.delete(token);
    },
    close() {
      ui.closed = true;
      [...waiting.keys()].forEach((token) => ui.receive({ token, failure: "the explorer was closed" }));
    },
    set(changes) {
      const changed = Object.keys(changes).filter((name) => (ui.local[name] ?? null) !== (changes[name] ?? null));
      Object.assign(ui.local, changes);
      changed.forEach((name) => redraw(SHOWN_IN[name]));
    },
  };
  return ui;
}

function onKey(event, ui, panes) {
  const typing = event.target.matches("input, select");
  const key = event.key.toLowerCase();
  const inNest = event.target.matches("[role=option], .ls-node");
  if (key === "escape") ui.local.exporting ? ui.set({ exporting: false }) : ui.act("select");
  else if (typing) return;
  else if ((event.ctrlKey || event.metaKey) && (key === "z" || key === "y")) ui.act(key === "y" || event.shiftKey ? "redo" : "undo");
  else if (key === "arrowright" && inNest) panes.steps.querySelector(".ls-step")?.focus();
  else if (key === "arrowleft" && event.target.matches(".ls-step")) panes.code.querySelector("[role=option][tabindex='0']")?.focus();
  else return;
  event.preventDefault();
}

function render({ model, el }) {
  const pane = (name) => h("section", { class: `ls-${name}` });
  // Without this attribute, JupyterLab would take keys such as `a` and `d d` as commands on cells.
  patch(el, h("div", { class: "ls-explorer", tabindex: -1, "data-lm-suppress-shortcuts": "true" },
    h("div", { class: "ls-layout" }, ["toolbar", "exercise", "dag"].map(pane),
      h("div", { class: "ls-middle" }, pane("code"), pane("notices")), pane("steps"), pane("tab"))));
  const root = el.firstChild;
  const panes = Object.fromEntries(Object.keys(PANELS).map((name) => [name, root.querySelector(`.ls-${name}`)]));
  const stale = new Set();
  const ui = connect(model, redraw);

  function redraw(name) {
    if (!stale.size) queueMicrotask(flush);
    stale.add(name);
  }

  let shown = {};
  function flush() {
    const selection = model.get("steps").selection ?? ui.selection;
    const now = { selection: JSON.stringify(selection), state: model.get("toolbar").state, view: model.get("code").name, code: model.get("code"), preview: ui.local.preview };
    const moved = now.selection !== shown.selection;
    const hadFocus = root.contains(document.activeElement);
    if (now.state !== shown.state) ui.set({ preview: null, pointed: null });
    ui.selection = selection;
    root.classList.toggle("ls-in-gallery", Boolean(model.get("toolbar").gallery));
    const names = moved ? Object.keys(PANELS) : [...stale];
    stale.clear();
    for (const name of names) {
      try {
        patch(panes[name], PANELS[name](model.get(name), ui));
      } catch (error) {
        patch(panes[name], noticeOf({ text: `Unexpected error: ${error.stack ?? error}`, error: true }));
      }
    }
    const source = panes.code.querySelector(".ls-source");
    if (moved || now.code !== shown.code) reveal(source, now.state !== shown.state ? ".ls-added" : selection.loops.length ? ".ls-picked" : ".ls-in-stage");
    if (now.preview !== shown.preview) reveal(panes.code.querySelector(".ls-preview"), ".ls-added");
    if (moved) reveal(panes.dag.querySelector(".ls-graph"), "[aria-pressed=true]");
    if (moved || now.state !== shown.state) panes.steps.querySelector(".ls-step-list")?.scrollTo(0, 0);
    if (model.get("steps").notice) reveal(panes.steps.querySelector(".ls-step-list"), ".ls-notice");
    const history = panes.tab.querySelector(".ls-history");
    if (history !== shown.history || now.state !== shown.state) reveal(history, ".ls-current");
    if (hadFocus && !root.contains(document.activeElement)) {
      (panes.code.querySelector("[role=option][tabindex='0']") ?? root).focus({ preventScroll: true });
    }
    shown = { ...now, history };
  }

  root.addEventListener("keydown", (event) => {
    onKey(event, ui, panes);
    event.stopPropagation();
  });
  root.addEventListener("focusout", (event) => {
    if (!event.relatedTarget?.closest(".ls-menu")) ui.set({ exporting: false });
  });
  const listeners = [["msg:custom", ui.receive], ...Object.keys(PANELS).map((name) => [`change:${name}`, () => redraw(name)])];
  listeners.forEach(([event, listener]) => model.on(event, listener));
  Object.keys(PANELS).forEach(redraw);
  return () => {
    listeners.forEach(([event, listener]) => model.off(event, listener));
    ui.close();
  };
}

export default { render };
