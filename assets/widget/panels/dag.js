// The tensors, one to a row. An arc in the margin joins each to those that it reads, and is wider the further it reaches.

import { h } from "preact";
import { button, classes, failureOf, roving } from "../elements.js";
import { useReveal } from "../scrolling.js";

/** @import { EventOn, Status } from "../elements.js" */
/** @import { Props } from "../kernel.js" */

/**
 * @typedef {object} Tensor
 * @property {string} name
 * @property {"given" | "stage" | "inlined" | "output" | "offloaded"} role
 * @property {string} shape
 * @property {string} dtype
 * @property {string[]} notes
 * @property {string | null} [formula]
 * @property {string | null} [reason] Why an accelerator computes it, or does not.
 * @property {string} [stage] The stage of its region, if an accelerator computes it.
 * @property {number} [colour]
 */
/** @typedef {Status & { nodes?: Tensor[], edges?: [from: number, to: number][] }} Data */

const ROW = 36;
const MARGIN = 26;
const DOTS = MARGIN - 6;
const SEARCH_FROM = 12; // tensors

/** @param {number} row */
const y = (row) => (row + 0.5) * ROW;

/** @param {Tensor} tensor */
const looks = ({ role, colour }) => classes(`ls-${role}`, colour && `ls-owner-${colour}`);

/** @param {Props<Data>} props */
export function Dag({ data: { nodes, edges = [], failure }, ui }) {
  const ref = useReveal("[aria-pressed=true]", [ui.selection]);
  if (!nodes) return failureOf(failure);
  const selected = nodes.findIndex((node) => node.name === ui.selection.stage);
  /** @param {Tensor} node */
  const select = (node) => ui.act("select", { stage: node.stage ?? node.name });

  const arcs = edges.map(([from, to]) => {
    // A scan reads itself, which is a ring, or a later row, whose arc is wider than the one that leads there.
    const out = DOTS - Math.min(4 + 7 * Math.log2(1 + Math.abs(to - from)) + (to > from ? 0 : 7), 26);
    const ring = `M${DOTS} ${y(from)} c-19 -15 -19 15 0 0`;
    const d = from === to ? ring : `M${DOTS} ${y(from)} C${out} ${y(from)} ${out} ${y(to)} ${DOTS} ${y(to)}`;
    return h("path", {
      d,
      class: classes((from === selected || to === selected) && "ls-near", to <= from && "ls-back"),
    });
  });
  const dots = nodes.map((node, row) => h("circle", { cx: DOTS, cy: y(row), r: 3.5, class: looks(node) }));
  const rows = nodes.map((node, row) => {
    const { name, shape, notes } = node;
    const label = [
      h("span", null, h("b", null, name), " ", h("small", null, shape)),
      h("small", null, notes.join(" · ")),
    ];
    return button(label, () => select(node), {
      class: `ls-node ${looks(node)}`,
      "data-stage": name,
      "aria-pressed": row === selected,
      tabIndex: row === Math.max(selected, 0) ? 0 : -1,
      title: [`${name}: ${node.dtype} ${shape}`, notes.join(", "), node.formula, node.reason]
        .filter(Boolean)
        .join("\n"),
    });
  });

  /** @param {EventOn<HTMLInputElement>} event */
  const onInput = (event) => {
    const text = event.currentTarget.value.toLowerCase();
    const found =
      nodes.find((node) => node.name.toLowerCase() === text) ??
      nodes.find((node) => node.name.toLowerCase().includes(text));
    if (text && found) select(found);
  };
  const search =
    nodes.length > SEARCH_FROM && h("input", { placeholder: "find", "aria-label": "Find a tensor", onInput });
  const size = { viewBox: `0 0 ${MARGIN} ${nodes.length * ROW}`, style: `width: ${MARGIN / 13}em` };
  return [
    h("div", { class: "ls-head" }, "Tensors", search),
    h(
      "div",
      { class: "ls-scroll ls-graph", ref, onKeyDown: roving(".ls-node", "ArrowUp", "ArrowDown") },
      h("svg", { ...size, "aria-hidden": true }, arcs, dots),
      h("div", null, rows),
    ),
  ];
}
