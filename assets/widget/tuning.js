function tuningTab(data, ui) {
  const asking = form(({ seconds }) => ui.act("tune", { seconds }), { class: "ls-row" },
    h("label", null, "Search for ", h("input", { "data-name": "seconds", initial: String(data.seconds), inputmode: "numeric", "aria-label": "Seconds" }), " s"),
    h("button", { type: "submit" }, "Start tuning"));
  const idle = "It goes on from the current schedule, checks every candidate, and makes the best a branch of the history.";
  return [
    h("div", { class: "ls-row" },
      data.running ? [h("progress", { max: 1, value: data.share }), button("Stop tuning", () => ui.act("stop"))] : asking,
      about((data.status || idle) + (data.figure ? " Click a trial to open it." : ""))),
    data.figure && plot(ui, data.figure, (trial) => ui.act("open_trial", { trial })),
  ];
}
