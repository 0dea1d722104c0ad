function partitionTab(data, ui) {
  const row = ({ tensor, operator, owner, region, reason, colour, stage, timing }) =>
    h("tr", { class: classes(stage === ui.selection.stage && "ls-current", colour && `ls-owner-${colour}`), "data-tensor": tensor },
      h("td", { class: "ls-owned" }, region || owner),
      h("td", null, button(tensor, () => ui.act("select", { stage }), { class: "ls-quiet" })),
      h("td", null, h("small", null, operator)),
      h("td", { class: "ls-wrap" }, reason),
      h("td", { class: "ls-number" }, timingOf(timing)));
  return [about(data.about), h("div", { class: "ls-scroll" }, h("table", null, h("tbody", null, data.rows.map(row))))];
}
