function groupDetail({ name, detail: { fusion, reasons } }, ui) {
  const pending = h("small", null, "measuring…");
  const reason = ({ operator, implementation, chosen, usable, reason, place, path }) =>
    h("tr", { class: !chosen && "ls-aside" },
      h("td", null, chosen ? h("b", null, `✓ ${operator}: ${implementation}`) : implementation),
      h("td", { class: "ls-wrap" }, reason),
      h("td", { title: path }, h("small", null, place)),
      h("td", null, usable && !chosen && button("try", () => ui.act("open_group", { name, implementation }), { "aria-label": `Try ${implementation}` })));
  return h("tr", { class: "ls-reasons", key: `${name} detail` },
    h("td", { colspan: 7 },
      fusion && h("p", { class: "ls-fusion" }, "Fused: ", timingOf(fusion.fused) ?? pending, `. Its ${fusion.count} operators one by one: `,
        timingOf(fusion.apart) ?? pending, ". ", fusion.change && h("b", null, `Fused, it is ${fusion.change}.`)),
      h("table", null, h("tbody", null, reasons.map(reason)))));
}

function groupsTab(data, ui) {
  const row = (group) => [
    h("tr", { class: group.detail && "ls-current", key: group.name, "data-group": group.name },
      h("td", { class: "ls-operators", title: `${group.name}: ${group.operators}` },
        button(group.operators, () => ui.act("select", { stage: group.detail ? null : group.name }), { class: "ls-quiet", "aria-expanded": Boolean(group.detail) })),
      h("td", null, h("small", null, group.shape, group.count > 1 && `, ${group.count} times`)),
      h("td", null, h("small", null, group.implementation)),
      h("td", { class: "ls-number" }, timingOf(group.timing)),
      h("td", { class: "ls-number" }, !data.single && group.share !== null && `${(100 * group.share).toFixed(1)}%`),
      h("td", { class: "ls-bar-cell" }, !data.single && bar(group.share ?? 0)),
      h("td", null, button(data.single ? "apply" : "open", () => ui.act("open_group", { name: group.name })))),
    group.detail && groupDetail(group, ui),
  ];
  return [
    h("div", { class: "ls-row" },
      data.done < data.rows.length && h("progress", { max: data.rows.length, value: data.done }),
      about(data.about + (data.single ? "" : " Click one to see why it is scheduled as it is.")),
      data.edited && button("Use my steps in the whole", () => ui.act("auto_schedule", { with_parts: true }))),
    h("div", { class: "ls-scroll" }, h("table", { class: "ls-groups" }, h("tbody", null, data.rows.map(row)))),
  ];
}
