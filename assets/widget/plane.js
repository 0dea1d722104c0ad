// Draws a window of a scan's iterations as a lattice of points with arrows, and a map of where that window lies.

import { h } from "preact";
import { classes } from "./elements.js";

/** @typedef {[row: number, column: number]} Point */
/** @typedef {[read: number, fromRow: number, fromColumn: number, row: number, column: number]} Arrow */
/** @typedef {{ name: string, label: string, length: number, kind: string, tile: number }} Direction */
/**
 * @typedef {object} Picture
 * @property {number[]} rows
 * @property {number[]} columns
 * @property {Point[]} points Those that run.
 * @property {Arrow[]} arrows
 * @property {boolean[]} regular For each read, whether its arrows are the same at every point.
 * @property {[row: number, first: number, last: number][]} outline Some rows of the whole plane.
 */
/** @typedef {{ picture: Picture, down: Direction | null, across: Direction }} Plane */

const CELL = 40;
const LEFT = 58;
const TOP = 42;
const DOT = 4;
const MAP = { width: 150, height: 54, mostLines: 40 };

/** @param {number} read */
export const colourOf = (read) => `ls-read-${read % 6}`;

/** @param {Direction | null} direction */
export const runsTogether = (direction) => Boolean(direction?.kind && !["serial", "unrolled"].includes(direction.kind));

/** @type {(a: number, b: number) => number} */
const commonDivisor = (a, b) => (b ? commonDivisor(b, a % b) : Math.abs(a));

/**
 * An arrow that would pass over other points bends around them, and so does one that would lie on another.
 * @param {number[]} from In pixels.
 * @param {number[]} to
 * @param {number} earlier How many arrows already join these two points.
 * @param {boolean} isBold
 */
function arrowPaths([x0, y0], [x1, y1], earlier, isBold) {
  const length = Math.hypot(x1 - x0, y1 - y0);
  const passed = commonDivisor((x1 - x0) / CELL, (y1 - y0) / CELL) - 1;
  const bend = Math.min(passed, 1) * (14 + 5 * passed) + Math.ceil(earlier / 2) * (earlier % 2 ? 17 : -17);
  const [cx, cy] = [(x0 + x1) / 2 + ((y1 - y0) / length) * bend, (y0 + y1) / 2 - ((x1 - x0) / length) * bend];
  /** @type {(x: number, y: number, by: number, aside?: number) => string} Moves a point toward the bend. */
  const inward = (x, y, by, aside = 0) => {
    const [dx, dy] = [cx - x, cy - y].map((part) => part / Math.hypot(cx - x, cy - y));
    return `${(x + dx * by - dy * aside).toFixed(1)} ${(y + dy * by + dx * aside).toFixed(1)}`;
  };
  const [gap, head] = [DOT + 2.5, isBold ? 9 : 6.5];
  const barbs = [0.38, -0.38].map((side) => inward(x1, y1, gap + head, side * head));
  return [
    h("path", { d: `M${inward(x0, y0, gap)} Q${cx} ${cy} ${inward(x1, y1, gap + head - 1)}` }),
    h("polygon", { points: [inward(x1, y1, gap), ...barbs].join(" ") }),
  ];
}

/**
 * The window's values along one direction, in runs that each lie in one tile.
 * @param {number[]} values
 * @param {number} tile
 */
function blocksOf(values, tile) {
  /** @param {number} value */
  const blockOf = (value) => (tile ? Math.floor(value / tile) : 0);
  return [...new Set(values.map(blockOf))].map((block) => {
    const inside = values.filter((value) => blockOf(value) === block);
    return { block, first: inside[0], last: inside[inside.length - 1] };
  });
}

/**
 * The point with the most arrows that is nearest to the middle.
 * @param {Picture} picture
 * @returns {Point | undefined}
 */
export function busiestPoint({ rows, columns, points, arrows }) {
  const [middleRow, middleColumn] = [rows, columns].map((values) => (values[0] + values[values.length - 1]) / 2);
  /** @param {Point} point */
  const score = ([row, column]) => {
    const reads = new Set(arrows.filter((arrow) => arrow[3] === row && arrow[4] === column).map(([read]) => read));
    return 100 * reads.size - Math.hypot(row - middleRow, column - middleColumn);
  };
  return [...points].sort((a, b) => score(b) - score(a))[0];
}

/**
 * The arrows into `focus` are in their reads' colours, and so are all those of the read that is `marked`.
 * @param {Plane & { focus?: Point, setFocus: (point: Point) => void, marked: number | null }} props
 */
export function Lattice({ picture, down, across, focus, setFocus, marked }) {
  const { rows, columns, points, arrows, regular } = picture;
  /** @param {number} column */
  const x = (column) => LEFT + (column - columns[0] + 0.5) * CELL;
  /** @param {number} row */
  const y = (row) => TOP + (row - rows[0] + 0.5) * CELL;
  /** @type {(from: Point, to: Point, margin: number) => object} */
  const box = ([top, left], [bottom, right], margin) => ({
    x: x(left) - margin,
    y: y(top) - margin,
    width: (right - left) * CELL + 2 * margin,
    height: (bottom - top) * CELL + 2 * margin,
  });

  const tiles = blocksOf(rows, down?.tile ?? 0).flatMap((row) =>
    blocksOf(columns, across.tile).map((column) =>
      h("rect", {
        class: classes("ls-tile", (row.block + column.block) % 2 === 1 && "ls-odd"),
        rx: 6,
        ...box([row.first, column.first], [row.last, column.last], CELL / 2 - 2),
      }),
    ),
  );
  const axis = runsTogether(across) ? 0 : runsTogether(down) ? 1 : null;
  const front = axis === null ? [] : points.filter((point) => point[axis] === focus?.[axis]);
  const running = new Set(points.map(String));
  const dots = rows.flatMap((row) =>
    columns.map((column) => {
      const runs = running.has(`${row},${column}`);
      const isFocus = row === focus?.[0] && column === focus[1];
      const look = classes(runs ? "ls-runs" : "ls-skipped", isFocus && "ls-focus");
      return h(
        "g",
        { onPointerEnter: runs ? () => setFocus([row, column]) : undefined, "data-point": `${row},${column}` },
        h("rect", { class: "ls-reach", ...box([row, column], [row, column], CELL / 2) }),
        h("circle", { class: look, cx: x(column), cy: y(row), r: isFocus ? DOT + 1.5 : runs ? DOT : 1.5 }),
      );
    }),
  );

  /** @param {Arrow} arrow */
  const isBold = ([read, , , row, column]) =>
    (row === focus?.[0] && column === focus[1] && (marked ?? read) === read) || (read === marked && regular[read]);
  /** @type {Map<string, number>} */
  const joined = new Map();
  const drawn = [...arrows.filter(isBold), ...arrows.filter((arrow) => !isBold(arrow))].map((arrow) => {
    const [read, fromRow, fromColumn, row, column] = arrow;
    const [ends, bold] = [arrow.slice(1).join(" "), isBold(arrow)];
    const earlier = joined.get(ends) ?? 0;
    if (!bold && (earlier || !regular[read])) return null;
    joined.set(ends, earlier + 1);
    const paths = arrowPaths([x(fromColumn), y(fromRow)], [x(column), y(row)], earlier, bold);
    return h("g", { class: classes("ls-arrow", bold && `ls-bold ${colourOf(read)}`), "data-ends": ends }, paths);
  });

  const [width, height] = [LEFT + columns.length * CELL, TOP + rows.length * CELL];
  /** @param {Direction} direction */
  const title = (direction) => `${runsTogether(direction) ? `${direction.kind} ` : ""}${direction.label}`;
  const upright = `translate(13 ${TOP + 4}) rotate(90) translate(0 4)`;
  return h(
    "svg",
    { class: "ls-lattice", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Iterations and dependences" },
    (down?.tile || across.tile) > 0 && tiles,
    front.length > 0 && h("rect", { class: "ls-front", rx: 11, ...box(front[0], front[front.length - 1], 11) }),
    h("text", { class: "ls-axis", x: LEFT + 4, y: 14 }, `${title(across)} →`),
    down && h("text", { class: "ls-axis", transform: upright }, `${title(down)} →`),
    columns.map((column) => h("text", { x: x(column), y: TOP - 6, "text-anchor": "middle" }, column)),
    down && rows.map((row) => h("text", { x: LEFT - 5, y: y(row) + 4, "text-anchor": "end" }, row)),
    drawn.reverse(),
    dots,
  );
}

/**
 * The whole plane, stretched to one size, with its tiles and the window. A click moves the window.
 * @param {Plane & { moveTo: (corner: Point) => void }} props
 */
export function Overview({ picture: { rows, columns, outline }, down, across, moveTo }) {
  const [height, width] = [down?.length ?? 1, across.length];
  const [sx, sy] = [MAP.width / width, MAP.height / height];
  const left = outline.map(([row, first]) => `${first * sx},${row * sy} ${first * sx},${(row + 1) * sy}`);
  const right = outline.map(([row, , last]) => `${(last + 1) * sx},${(row + 1) * sy} ${(last + 1) * sx},${row * sy}`);
  /** @type {(length: number, tile?: number) => number[]} */
  const cuts = (length, tile = 0) =>
    tile && length / tile <= MAP.mostLines ? Array.from({ length: Math.ceil(length / tile) }, (_, n) => n * tile) : [];
  const lines = [
    ...cuts(height, down?.tile).map((row) => `M0 ${row * sy}H${MAP.width}`),
    ...cuts(width, across.tile).map((column) => `M${column * sx} 0V${MAP.height}`),
  ];
  /** @param {MouseEvent & { currentTarget: SVGElement }} event */
  const onClick = ({ clientX, clientY, currentTarget }) => {
    const frame = currentTarget.getBoundingClientRect();
    const [row, column] = [(clientY - frame.top) / frame.height, (clientX - frame.left) / frame.width];
    moveTo([Math.round(row * height - rows.length / 2), Math.round(column * width - columns.length / 2)]);
  };
  const window = { width: Math.max(columns.length * sx, 4), height: Math.max(rows.length * sy, 4) };
  return h(
    "svg",
    { class: "ls-overview", viewBox: `0 0 ${MAP.width} ${MAP.height}`, onClick },
    h("title", null, "All the iterations. Click to move the window."),
    h("polygon", { points: [...left, ...right.reverse()].join(" ") }),
    h("path", { d: lines.join("") }),
    h("rect", { x: columns[0] * sx, y: rows[0] * sy, ...window }),
  );
}
