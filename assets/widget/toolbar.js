const EXPORTS = {
  python: "Python script",
  c: "Source, header and Makefile",
  schedule: "Saved schedule",
  history: "Whole history",
  csv: "Timings as CSV",
  report: "HTML report",
};

async function download(ui, kind) {
  ui.set({ exporting: false });
  const { name, buffers, failure } = await ui.ask("export", { kind });
  if (failure) return;
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(new Blob(buffers)), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function exportMenu(ui) {
  const open = Boolean(ui.local.exporting);
  const item = ([kind, label]) =>
    button(label, () => download(ui, kind), { role: "menuitem", onmousedown: (event) => event.preventDefault() });
  return h("span", { class: "ls-menu", onkeydown: roving("button", "ArrowUp", "ArrowDown") },
    button("Export ▾", () => ui.set({ exporting: !open }), { "aria-expanded": open, "aria-haspopup": "menu" }),
    open && h("div", { role: "menu" }, Object.entries(EXPORTS).map(item)));
}

function statusOf({ timing, transfers, ratio, errand, busy }) {
  const waiting = errand ? `${errand}…` : busy ? "measuring…" : "not measured";
  return h("div", { class: "ls-status", role: "status" },
    h("div", { title: transfers }, timingOf(timing) ?? h("span", { class: "ls-about", title: waiting }, waiting), transfers && h("small", null, " ", transfers)),
    ratio && h("div", { class: "ls-ratio", title: ratio }, ratio));
}

function toolbarPanel(data, ui) {
  if (data.gallery) return galleryPanel(data.gallery, ui);
  if (data.failure) return noticeOf({ text: data.failure, error: true });
  const targets = data.targets.map(({ label }, place) => [place, label]);
  const target = data.targets.findIndex(({ current }) => current);
  const travel = (sign, name, step) =>
    button([sign, h("span", { class: "ls-roomy" }, ` ${name}`)], () => ui.act(name.toLowerCase()), { "aria-disabled": !step, "aria-label": name, title: step ? `${name} ${step}` : name });
  return h("div", { class: "ls-row", "data-state": data.state },
    button("☰", () => ui.act("switch", { session: null }), { title: "Gallery", "aria-label": "Gallery" }),
    data.whole && button("↩", () => ui.act("leave_group"), { title: `Back to ${data.whole}`, "aria-label": "Back to the whole" }),
    h("b", { class: "ls-title", title: data.title }, data.title),
    choice("Target", target, targets, (place) => ui.act("use_target", data.targets[place].choice), { class: "ls-target", title: data.targets[target]?.label }),
    travel("↶", "Undo", data.undo),
    travel("↷", "Redo", data.redo),
    button("Auto-schedule", () => ui.act("auto_schedule"), { title: "Schedule by rules, as a new branch of the history", disabled: Boolean(data.errand) }),
    button("Tune", () => ui.act("tune"), { title: "Search for a faster schedule, from this one", disabled: Boolean(data.errand) }),
    exportMenu(ui),
    h("div", { class: "ls-reading" },
      statusOf(data),
      data.busy
        ? button([h("i", { class: "ls-spinner" }), "Stop"], () => ui.act("stop"), { class: "ls-run", title: data.errand ?? `Measuring ${data.busy}` })
        : button("Measure", () => ui.act("measure"), { class: "ls-run", title: "Measure this schedule again" })));
}
