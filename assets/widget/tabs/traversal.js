// Plays the kernel's stores on grids of the tensors. Playing happens in the page alone, and asks Python for nothing.

import { h } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { about, button, choice, classes } from "../elements.js";
import { paint, Touches } from "../grids.js";

/** @import { EventOn } from "../elements.js" */
/** @import { Stores } from "../grids.js" */
/** @import { Props } from "../kernel.js" */

/** @typedef {[first: number, last: number]} Run Stores that are shown together. */
/** @typedef {Stores & { key: string, kinds: [stage: string, ...loops: string[]][], fronts: Run[], about: string }} Data */

/** @type {[storesPerSecond: number, title: string][]} */
const SPEEDS = [
  [4, "slow"],
  [30, "medium"],
  [200, "fast"],
  [1500, "very fast"],
];

/** @type {[boolean, string][]} */
const PACES = [
  [true, "by wavefronts"],
  [false, "by stores"],
];
const STORES_TO_A_FRONT = 4; // in the time that the playing takes

/**
 * What each step of the playing shows: a wavefront, or else one store.
 * @param {number} count How many stores there are.
 * @param {Run[]} fronts
 */
function stepsOf(count, fronts) {
  const ends = new Map(fronts);
  const steps = [];
  for (let first = 0; first < count; first = (ends.get(first) ?? first) + 1)
    steps.push({ front: ends.has(first) ? first : null, last: ends.get(first) ?? first });
  return steps;
}

/**
 * The step that is shown, and the ways to move it.
 * @param {number} last The number of the last step.
 * @param {number} speed
 */
function usePlayback(last, speed) {
  const [position, setPosition] = useState(0);
  const [started, setStarted] = useState(false);
  const playing = started && position < last;
  useLayoutEffect(() => {
    if (!playing) return;
    let before = performance.now();
    let frame = requestAnimationFrame(function advance(time) {
      const stores = (Math.max(time - before, 0) / 1000) * speed;
      setPosition((old) => Math.min(old + stores, last));
      before = time;
      frame = requestAnimationFrame(advance);
    });
    return () => cancelAnimationFrame(frame);
  }, [playing, speed, last]);
  return {
    now: Math.floor(position),
    playing,
    toggle() {
      if (position >= last) setPosition(0);
      setStarted(!playing);
    },
    /** @param {number} to */
    seek(to) {
      setPosition(Math.max(0, Math.min(to, last)));
      setStarted(false);
    },
  };
}

/**
 * @param {Data} data
 * @param {number} now
 */
function describe({ events, kinds, places, threads }, now) {
  const [kind, thread, values, accesses] = events[now];
  const [stage, ...loops] = kinds[kind];
  const lanes = places[accesses[0]].length - 1;
  const facts = loops.map((loop, at) => `${loop}=${values[at]}`);
  if (lanes > 1) facts.push(`${lanes} lanes`);
  if (threads > 1) facts.push(`thread ${thread}`);
  return `${now + 1}/${events.length} ${stage}: ${facts.join(" ")}`;
}

/**
 * The loops that stand still are those with one value in all of the wavefront.
 * @param {Data} data
 * @param {Run} run
 */
function describeFront({ events, kinds, places }, [first, last]) {
  const stores = events.slice(first, last + 1);
  const [stage, ...loops] = kinds[stores[0][0]];
  const values = stores.map(([kind, , all]) => new Map(all.map((value, at) => [kinds[kind][at + 1], value])));
  const moving = loops.findIndex((loop) => values.some((each) => each.get(loop) !== values[0].get(loop)));
  const facts = loops.slice(0, moving < 0 ? loops.length : moving).map((loop) => `${loop}=${values[0].get(loop)}`);
  const written = stores.flatMap(([, , , [write]]) => places[write].slice(1).filter((cell) => cell >= 0));
  const count = new Set(written).size;
  return `${last + 1}/${events.length} ${stage}: ${facts.join(" ")}, a wavefront with ${count} in view`;
}

/** @param {Props<Data> & { now: number, front: number | null }} props */
function Grids({ data, ui, now, front }) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const touches = useMemo(() => new Touches(data), [data]);
  const [width, setWidth] = useState(0); // it has none until it is on the page
  useLayoutEffect(() => {
    const node = /** @type {HTMLElement} */ (ref.current);
    const observer = new ResizeObserver(() => setWidth(node.offsetWidth));
    observer.observe(node);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (!width) return;
    touches.moveTo(now);
    ref.current?.querySelectorAll("canvas").forEach((canvas, number) => {
      paint(canvas, number, touches, width / data.grids.length, front);
    });
  });
  const figures = data.grids.map(({ name, whole, shape }) =>
    h(
      "figure",
      { class: classes(name === ui.selection.stage && "ls-current") },
      h(
        "figcaption",
        null,
        button(name, () => ui.act("select", { stage: name }), { class: "ls-quiet" }),
        h("small", null, !whole && "part of ", shape),
      ),
      h("canvas", null),
    ),
  );
  return h("div", { class: "ls-scroll ls-grids", ref }, figures);
}

/** @typedef {{ speed: number, setSpeed: (speed: number) => void, byFronts: boolean, setPace: (by: boolean) => void }} Pace */

/** @param {Props<Data> & Pace} props */
function Player({ data, ui, speed, setSpeed, byFronts, setPace }) {
  const steps = useMemo(() => stepsOf(data.events.length, byFronts ? data.fronts : []), [data, byFronts]);
  const [last, hasFronts] = [steps.length - 1, data.fronts.length > 0];
  const [slowed, setSlowed] = useState(false);
  const { now, playing, toggle, seek } = usePlayback(last, slowed ? speed / STORES_TO_A_FRONT : speed);
  const { front, last: store } = steps[now];
  useLayoutEffect(() => setSlowed(front !== null), [front]);
  /** @param {EventOn<HTMLInputElement>} event */
  const onInput = (event) => seek(event.currentTarget.valueAsNumber);
  const threads = data.threads > 1 ? "; colours and digits are threads" : "";
  const lanes = `a vector's lanes share one frame${threads}`;
  const together = "the iterations of a parallel or vectorized loop wait for none of each other, and light up together";
  return [
    h(
      "div",
      { class: "ls-row" },
      button(playing ? "❚❚ Pause" : "▶ Play", toggle, { class: "ls-run" }),
      button("‹", () => seek(now - 1), { "aria-label": "One store back", "data-repeats": true }),
      button("›", () => seek(now + 1), { "aria-label": "One store on", "data-repeats": true }),
      choice("Speed", speed, SPEEDS, setSpeed),
      hasFronts && choice("Pace", byFronts, PACES, setPace),
      h("input", { type: "range", min: 0, max: last, value: now, "aria-label": "Position", onInput }),
      h("code", { class: "ls-position" }, front === null ? describe(data, store) : describeFront(data, [front, store])),
    ),
    h(Grids, { data, ui, now: store, front }),
    about(`${data.about} ■ written, □ read; ${hasFronts && byFronts ? together : lanes}.`),
  ];
}

/** @param {Props<Data>} props */
export default function Traversal({ data, ui }) {
  const [speed, setSpeed] = useState(30);
  const [byFronts, setPace] = useState(true);
  const key = `${data.key} ${byFronts}`; // a new key starts it from the first store
  const player = h(Player, { key, data, ui, speed, setSpeed, byFronts, setPace });
  return h("div", { class: "ls-player" }, data.events.length ? player : about("This kernel stores nothing."));
}
