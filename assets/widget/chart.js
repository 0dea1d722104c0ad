// Where the boxes and arrows of a model's map go. A repeated block is drawn once, unless it has been unfolded.

import { Graph, layout } from "@dagrejs/dagre";

/** @typedef {{ start: number, length: number, times: number }} Repeat */
/** @typedef {{ x: number, y: number, width: number, height: number }} Box By its top left corner. */
/**
 * @typedef {object} Chart
 * @property {number} width
 * @property {number} height
 * @property {(Box & { place: number, times: number })[]} boxes Each stands for `times` groups.
 * @property {(Box & Repeat & { folded: boolean })[]} frames
 * @property {string[]} arrows Paths of SVG.
 * @property {number[]} shown For each group, the place of the one that is drawn for it.
 */

export const BOX = { width: 150, height: 58 };
const FRAME = { side: 9, top: 26 };

/** @param {{ x: number, y: number }[]} points */
function curveThrough([first, ...rest]) {
  const bends = rest
    .slice(0, -1)
    .map((p, n) => `Q${p.x} ${p.y} ${(p.x + rest[n + 1].x) / 2} ${(p.y + rest[n + 1].y) / 2}`);
  return `M${first.x} ${first.y} ${bends.join(" ")} L${rest.at(-1)?.x} ${rest.at(-1)?.y}`;
}

/**
 * @param {number} count Of groups.
 * @param {[from: number, to: number][]} edges
 * @param {Repeat[]} repeats
 * @param {number[]} unfolded The starts of some repeats.
 * @returns {Chart}
 */
export function chartOf(count, edges, repeats, unfolded) {
  const shown = Array.from({ length: count }, (_, place) => place);
  const times = shown.map(() => 1);
  for (const repeat of repeats.filter(({ start }) => !unfolded.includes(start))) {
    for (let n = 0; n < repeat.length * repeat.times; n++) {
      shown[repeat.start + n] = repeat.start + (n % repeat.length);
      times[repeat.start + n] = repeat.times;
    }
  }
  const places = shown.filter((drawn, place) => drawn === place);
  const graph = new Graph();
  graph.setGraph({ rankdir: "LR", nodesep: 10, ranksep: 26, edgesep: 6, marginx: 14, marginy: FRAME.top + 4 });
  for (const place of places) graph.setNode(String(place), { ...BOX });
  // An arrow from one turn of a folded block to the next would lead backwards, and the frame says as much.
  const forward = edges.map(([from, to]) => [shown[from], shown[to]]).filter(([from, to]) => from < to);
  for (const [from, to] of forward) graph.setEdge(String(from), String(to), {});
  layout(graph);

  const boxes = places.map((place) => {
    const { x, y } = graph.node(String(place));
    return { ...BOX, x: x - BOX.width / 2, y: y - BOX.height / 2, place, times: times[place] };
  });
  const frames = repeats.map((repeat) => {
    const inside = boxes.filter(
      ({ place }) => place >= repeat.start && place < repeat.start + repeat.length * repeat.times,
    );
    const [xs, ys] = [inside.map(({ x }) => x), inside.map(({ y }) => y)];
    const [x, y] = [Math.min(...xs) - FRAME.side, Math.min(...ys) - FRAME.top];
    const width = Math.max(...xs) + BOX.width + FRAME.side - x;
    const height = Math.max(...ys) + BOX.height + FRAME.side - y;
    return { ...repeat, x, y, width, height, folded: !unfolded.includes(repeat.start) };
  });
  const arrows = graph.edges().map((edge) => curveThrough(graph.edge(edge).points));
  const { width, height } = graph.graph();
  return { width, height, boxes, frames, arrows, shown };
}
