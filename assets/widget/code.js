const WORDS = /\b(def|for|in|if|else|and|return|static|const|void|typedef)\b|\b(parallel|vectorized|unrolled|cooperative|barrier|shared|private|\w+Idx\.[xyz])\b/;

// Only for colour: what a line belongs to comes with it as data.
function coloured(text) {
  const kinds = [null, "ls-keyword", "ls-marked"];
  return text.split(WORDS).map((part, place) => (part && place % 3 ? h("span", { class: kinds[place % 3] }, part) : part));
}

function lineClasses(stage, loop, selection) {
  const inStage = stage && stage === selection.stage;
  return classes("ls-line", inStage && "ls-in-stage", inStage && selection.loops.includes(loop) && "ls-picked");
}

function nestLines(lines, ui, live) {
  const { selection } = ui;
  const isPicked = (line) => line.stage === selection.stage && selection.loops.includes(line.loop);
  const stop = [isPicked, (line) => line.stage && line.stage === selection.stage, (line) => line.stage]
    .map((test) => lines.findIndex(test))
    .find((place) => place >= 0);
  return lines.map((line, place) => {
    const { stage, loop, mark } = line;
    const usable = live && stage && mark !== "−";
    const pick = (extend) => ui.act("select", { stage, loop, extend });
    const onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      pick(event.key === " ");
    };
    const order = selection.loops.length > 1 && isPicked(line) && selection.loops.indexOf(loop) + 1;
    const interaction = usable && {
      role: "option",
      "aria-selected": isPicked(line),
      tabindex: place === stop ? 0 : -1,
      "data-stage": stage,
      "data-loop": loop,
      onclick: (event) => pick(event.shiftKey || event.ctrlKey || event.metaKey),
      onmousedown: (event) => event.shiftKey && event.preventDefault(), // which would select text, or cells
      onkeydown,
    };
    const kind = classes(lineClasses(stage, loop, selection), mark === "+" && "ls-added", mark === "−" && "ls-removed");
    return h("div", { class: kind, ...interaction },
      h("span", { class: "ls-mark" }, mark),
      h("span", { class: "ls-text", style: `padding-left: ${2 * line.depth + 4}ch` }, coloured(line.text),
        order && h("span", { class: "ls-order" }, order)));
  });
}

function listingLines(listing, ui) {
  return listing.map(([text, stage, loop]) =>
    h("div", { class: lineClasses(stage, loop, ui.selection), "data-stage": stage }, coloured(text || " ")));
}

function comparisonOf({ against, choices, verdict, sides }, ui) {
  const side = ({ title, timing, scratch, steps }, place) =>
    h("div", null,
      h("b", null, "−+"[place], " ", title), " ", timingOf(timing), h("small", null, ` scratch ${scratch}`),
      steps.map((step) => h("code", null, step)));
  return h("div", { class: "ls-comparison" },
    h("div", { class: "ls-row" }, "Against",
      choice("Compare with", against, [[null, "the previous state"], ...choices], (state) => ui.act("compare", { state })),
      h("b", null, verdict)),
    sides.map(side));
}

function codePanel(data, ui) {
  if (!data.name) return null;
  const preview = ui.local.preview;
  const pickFromListing = ({ target }) => {
    const stage = target.closest(".ls-line")?.dataset.stage;
    if (stage && getSelection().isCollapsed) ui.act("select", { stage });
  };
  const nest = { role: "listbox", "aria-label": "Loop nest", "aria-multiselectable": true, onkeydown: roving("[role=option]", "ArrowUp", "ArrowDown") };
  return [
    h("div", { class: "ls-head" },
      tabs("View", { nest: "Loop nest", diff: "Diff", ...Object.fromEntries(Object.entries(data.languages ?? {}).filter(([, title]) => title)) }, data.name, (view) => ui.act("show", { view })),
      preview && h("span", { class: "ls-badge" }, "Preview")),
    h("div", { class: "ls-stack" },
      h("div", { class: "ls-scroll ls-source", key: data.name },
        waitingOrFailure(data),
        data.comparison && comparisonOf(data.comparison, ui),
        data.lines && h("div", { class: "ls-nest", ...nest }, nestLines(data.lines, ui, true)),
        data.listing && h("div", { class: "ls-listing", tabindex: 0, onclick: pickFromListing }, listingLines(data.listing, ui))),
      preview && h("div", { class: "ls-scroll ls-source ls-preview" }, nestLines(preview, ui, false))),
  ];
}

function waitingOrFailure({ pending, failure }) {
  if (pending) return h("p", { class: "ls-about ls-pending" }, h("i", { class: "ls-spinner" }), "Working it out…");
  return noticeOf(failure && { text: failure, error: true });
}
