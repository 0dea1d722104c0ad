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
const MOST_ARROWS = 5; // from one group; a mask may be read by hundreds, and its arrows would hide all else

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
  const graph = new Graph({ compound: true });
  graph.setGraph({ rankdir: "LR", nodesep: 8, ranksep: 22, edgesep: 6, marginx: 6, marginy: 14 });
  for (const place of places) graph.setNode(String(place), { ...BOX });
  for (const { start, length, times } of repeats) {
    graph.setNode(`frame ${start}`, {});
    for (const place of places.filter((each) => each >= start && each < start + length * times)) {
      graph.setParent(String(place), `frame ${start}`);
    }
  }
  // An arrow from one turn of a folded block to the next would lead backwards, and the frame says as much.
  const forward = edges.map(([from, to]) => [shown[from], shown[to]]).filter(([from, to]) => from < to);
  const readers = new Map(places.map((place) => [place, /** @type {number[]} */ ([])]));
  for (const [from, to] of forward.sort((a, b) => a[1] - b[1])) {
    const known = readers.get(from) ?? [];
    if (known.includes(to) || known.push(to) > MOST_ARROWS) continue;
    graph.setEdge(String(from), String(to), {});
  }
  layout(graph);

  const boxes = places.map((place) => {
    const { x, y } = graph.node(String(place));
    return { ...BOX, x: x - BOX.width / 2, y: y - BOX.height / 2, place, times: times[place] };
  });
  const frames = repeats.map((repeat) => {
    const { x, y, width, height } = graph.node(`frame ${repeat.start}`);
    return { ...repeat, x: x - width / 2, y: y - height / 2, width, height, folded: !unfolded.includes(repeat.start) };
  });
  const arrows = graph.edges().map((edge) => curveThrough(graph.edge(edge).points));
  const { width, height } = graph.graph();
  return { width, height, boxes, frames, arrows, shown };
}
