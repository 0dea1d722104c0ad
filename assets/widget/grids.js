// Paints a tensor as a grid of cells, coloured by when and by which thread each was last touched.

/** @typedef {{ name: string, shape: string, whole: boolean, rows: number[], columns: number[] }} Grid */
/**
 * @typedef {object} Stores
 * @property {Grid[]} grids
 * @property {[grid: number, ...cells: number[]][]} places The cells of one access, one for each lane; -1 is not drawn.
 * @property {[kind: number, thread: number, loops: number[], places: number[]][]} events
 *   One for each store. Its first place is written, and the others are read.
 * @property {number} threads
 */

const THREAD_COLOURS = ["47, 126, 216", "224, 138, 30", "31, 161, 135", "164, 95, 201"];
const FRONT_COLOUR = "#f08c00";
const FADE = 120; // stores after which a touched cell is only faint

/** For each cell of each grid: the last store that touched it and the last that wrote it, or else -1. */
export class Touches {
  /** @param {Stores} stores */
  constructor(stores) {
    const blank = () => stores.grids.map((grid) => new Int32Array(grid.rows.length * grid.columns.length).fill(-1));
    this.stores = stores;
    this.touched = blank();
    this.written = blank();
    this.now = -1;
  }

  /** @param {number} now */
  moveTo(now) {
    if (now < this.now) {
      for (const cells of [...this.touched, ...this.written]) cells.fill(-1);
      this.now = -1;
    }
    while (this.now < now) {
      this.stores.events[++this.now][3].forEach((place, nth) => {
        const [grid, ...cells] = this.stores.places[place];
        for (const cell of cells) {
          this.touched[grid][cell] = this.now;
          if (nth === 0) this.written[grid][cell] = this.now;
        }
      });
    }
  }
}

/**
 * Where each row or column starts, in pixels. A gap stands for those that are left out.
 * @param {number[]} indices
 * @param {number} side
 */
function starts(indices, side) {
  let gaps = 0;
  return indices.map((index, at) => {
    if (at > 0 && index > indices[at - 1] + 1 && gaps < 6) gaps++;
    return at * side + 2 + 3 * gaps;
  });
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} number Which grid to paint.
 * @param {Touches} touches
 * @param {number} room The width that it may take, in pixels.
 * @param {number | null} front The first store of the wavefront that ends with the latest one, if that is shown.
 */
export function paint(canvas, number, { stores, touched, written, now }, room, front) {
  const { events, places, threads } = stores;
  const { rows, columns } = stores.grids[number];
  const { color, fontSize } = getComputedStyle(canvas);
  const em = parseFloat(fontSize);
  const fitting = Math.min((20.5 * em) / rows.length, Math.max(room - 1.6 * em, 9 * em) / columns.length);
  const side = Math.max(2, Math.min(Math.floor(fitting), 1.2 * em));
  const inner = side > 3 ? side - 1 : side;
  const [ys, xs] = [starts(rows, side), starts(columns, side)];
  const [width, height] = [xs[xs.length - 1] + side + em, ys[ys.length - 1] + side + 2];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  canvas.style.width = `${width}px`;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  /** @type {(cell: number) => [x: number, y: number]} */
  const corner = (cell) => [xs[cell % columns.length], ys[Math.floor(cell / columns.length)]];

  touched[number].forEach((when, cell) => {
    const floor = written[number][cell] >= 0 ? 0.45 : 0.22;
    const strength = floor + (0.85 - floor) * Math.max(0, 1 - (now - when) / FADE);
    pen.fillStyle = when < 0 ? "rgba(128, 128, 128, 0.16)" : `rgba(${THREAD_COLOURS[events[when][1]]}, ${strength})`;
    pen.fillRect(...corner(cell), inner, inner);
  });

  if (front !== null) {
    Object.assign(pen, { fillStyle: FRONT_COLOUR, strokeStyle: color, lineWidth: 0.75 });
    touched[number].forEach((when, cell) => {
      if (written[number][cell] >= front) pen.fillRect(...corner(cell), inner, inner);
      else if (when >= front) pen.strokeRect(...corner(cell), inner, inner);
    });
    return;
  }

  // The latest store of each thread is framed.
  const font = `bold ${0.8 * em}px sans-serif`;
  Object.assign(pen, { fillStyle: color, strokeStyle: color, lineWidth: 1.5, font, textBaseline: "top" });
  for (const [, thread, , accesses] of events.slice(Math.max(now + 1 - threads, 0), now + 1)) {
    if (thread === events[now][1] && accesses !== events[now][3]) continue;
    accesses.forEach((place, nth) => {
      const [grid, ...lanes] = places[place];
      const cells = lanes.filter((cell) => cell >= 0);
      if (grid !== number || !cells.length) return;
      const [x, y] = corner(cells[0]);
      const joined = cells.every((cell, lane) => cell === cells[0] + lane && corner(cell)[1] === y);
      if (joined) pen.strokeRect(x, y, cells.length * side - 1, inner);
      else for (const cell of cells) pen.strokeRect(...corner(cell), inner, inner);
      if (nth === 0) for (const cell of cells) pen.fillRect(...corner(cell), inner, inner);
      if (threads > 1) pen.fillText(String(thread), width - 0.7 * em, Math.min(y, height - 0.8 * em));
    });
  }
}
