// Plays the kernel's stores on grids of the tensors. Playing happens in the page alone, and asks Python for nothing.

import { h } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { about, button, choice, classes } from "../elements.js";
import { paint, Touches } from "../grids.js";

/** @import { EventOn } from "../elements.js" */
/** @import { Stores } from "../grids.js" */
/** @import { Props } from "../kernel.js" */

/** @typedef {Stores & { key: string, kinds: [stage: string, ...loops: string[]][], about: string }} Data */

/** @type {[storesPerSecond: number, title: string][]} */
const SPEEDS = [
  [4, "slow"],
  [30, "medium"],
  [200, "fast"],
  [1500, "very fast"],
];

/**
 * The store that is shown, and the ways to move it.
 * @param {number} last The number of the last store.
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

/** @param {Props<Data> & { now: number }} props */
function Grids({ data, ui, now }) {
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
      paint(canvas, number, touches, width / data.grids.length);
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

/** @param {Props<Data> & { speed: number, setSpeed: (speed: number) => void }} props */
function Player({ data, ui, speed, setSpeed }) {
  const last = data.events.length - 1;
  const { now, playing, toggle, seek } = usePlayback(last, speed);
  /** @param {EventOn<HTMLInputElement>} event */
  const onInput = (event) => seek(event.currentTarget.valueAsNumber);
  const threads = data.threads > 1 ? "; colours and digits are threads" : "";
  return [
    h(
      "div",
      { class: "ls-row" },
      button(playing ? "❚❚ Pause" : "▶ Play", toggle, { class: "ls-run" }),
      button("‹", () => seek(now - 1), { "aria-label": "One store back", "data-repeats": true }),
      button("›", () => seek(now + 1), { "aria-label": "One store on", "data-repeats": true }),
      choice("Speed", speed, SPEEDS, setSpeed),
      h("input", { type: "range", min: 0, max: last, value: now, "aria-label": "Position", onInput }),
      h("code", { class: "ls-position" }, describe(data, now)),
    ),
    h(Grids, { data, ui, now }),
    about(`${data.about} ■ written, □ read; a vector's lanes share one frame${threads}.`),
  ];
}

/** @param {Props<Data>} props */
export default function Traversal({ data, ui }) {
  const [speed, setSpeed] = useState(30);
  const player = h(Player, { key: data.key, data, ui, speed, setSpeed }); // a new key starts it from the first store
  return h("div", { class: "ls-player" }, data.events.length ? player : about("This kernel stores nothing."));
}
