// One tensor to a row. Edges are arcs in the margin, wider the further they reach.

const DAG_ROW = 36;
const DAG_MARGIN = 26;
const SEARCH_FROM = 12; // tensors

function dagPanel({ nodes, edges, failure }, ui) {
  if (!nodes) return noticeOf(failure && { text: failure, error: true });
  const selected = nodes.findIndex((node) => node.name === ui.selection.stage);
  const y = (row) => (row + 0.5) * DAG_ROW;
  const arc = ([from, to]) => {
    const out = DAG_MARGIN - 6 - Math.min(4 + 7 * Math.log2(1 + to - from), 26);
    const d = `M${DAG_MARGIN - 6} ${y(from)} C${out} ${y(from)} ${out} ${y(to)} ${DAG_MARGIN - 6} ${y(to)}`;
    return h("path", { d, class: (from === selected || to === selected) && "ls-near" });
  };
  const looks = ({ role, colour }) => classes(`ls-${role}`, colour && `ls-owner-${colour}`);
  const dot = (node, row) => h("circle", { cx: DAG_MARGIN - 6, cy: y(row), r: 3.5, class: looks(node) });
  const row = (node, place) =>
    button(
      [
        h("span", null, h("b", null, node.name), " ", h("small", null, node.shape)),
        h("small", null, node.notes.join(" · ")),
      ],
      () => ui.act("select", { stage: node.stage ?? node.name }),
      {
        class: `ls-node ${looks(node)}`,
        "data-stage": node.name,
        "aria-pressed": place === selected,
        tabindex: place === Math.max(selected, 0) ? 0 : -1,
        title: [`${node.name}: ${node.dtype} ${node.shape}`, node.notes.join(", "), node.formula, node.reason].filter(Boolean).join("\n"),
      });
  const oninput = ({ target }) => {
    const text = target.value.toLowerCase();
    const found = nodes.find((node) => node.name.toLowerCase() === text) ?? nodes.find((node) => node.name.toLowerCase().includes(text));
    if (text && found) ui.act("select", { stage: found.stage ?? found.name });
  };
  const size = { viewBox: `0 0 ${DAG_MARGIN} ${nodes.length * DAG_ROW}`, style: `width: ${DAG_MARGIN / 13}em` };
  return [
    h("div", { class: "ls-head" }, "Tensors", nodes.length > SEARCH_FROM && h("input", { placeholder: "find", "aria-label": "Find a tensor", oninput })),
    h("div", { class: "ls-scroll ls-graph", onkeydown: roving(".ls-node", "ArrowUp", "ArrowDown") },
      h("svg", { ...size, "aria-hidden": true }, edges.map(arc), nodes.map(dot)),
      h("div", null, nodes.map(row))),
  ];
}
