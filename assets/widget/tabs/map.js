// A map of a model: a box for each group, coloured by its share of the time, and an arrow to each group that reads it.

import { h } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { chartOf } from "../chart.js";
import { about, button, classes, timingOf } from "../elements.js";

/** @import { Box, Chart, Repeat } from "../chart.js" */
/** @import { EventOn, Timing } from "../elements.js" */
/** @import { Props } from "../kernel.js" */

/**
 * @typedef {object} Kind Groups that look alike, and so take the same time.
 * @property {string} title
 * @property {string} operators
 * @property {string} shape
 * @property {Timing | null} timing
 * @property {number | null} share Of one such group.
 * @property {string | null} theirs The time in onnxruntime.
 * @property {string | null} why_not Why onnxruntime has no time.
 */
/**
 * @typedef {object} Data
 * @property {{ name: string, kind: number }[]} groups
 * @property {[number, number][]} edges
 * @property {Repeat[]} repeats
 * @property {Kind[]} kinds
 * @property {number} timings
 * @property {number} waiting
 * @property {string | null} advice
 * @property {string} about
 */

const ZOOM = { least: 0.02, most: 2.5, step: 1.4 };
const DRAG_FROM = 4; // pixels; a shorter move is a click

/** Opening a group takes the tab away. When it comes back, it shows the same part of the same map. */
const lastSeen = { topology: "", zoom: 0.9, left: 0, top: -1, unfolded: /** @type {number[]} */ ([]) };

/** @param {Box} box */
const placed = ({ x, y, width, height }) => `left: ${x}px; top: ${y}px; width: ${width}px; height: ${height}px;`;

/** @param {number} share */
const percent = (share) => (share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);

/**
 * Pans by dragging, and zooms around a point of the window.
 * @param {Chart} chart
 */
function useCamera(chart) {
  const ref = useRef(/** @type {HTMLDivElement | null} */ (null));
  const [zoom, setZoom] = useState(lastSeen.zoom);
  const grip = useRef({ x: 0, y: 0, moved: 0 });
  useLayoutEffect(() => {
    const first = chart.boxes[0];
    const top =
      lastSeen.top < 0 ? (first.y + first.height / 2) * zoom - (ref.current?.clientHeight ?? 0) / 2 : lastSeen.top;
    ref.current?.scrollTo(lastSeen.left, top);
  }, [zoom]);

  /** @type {(wanted: number, x?: number, y?: number) => void} */
  const zoomTo = (wanted, x = (ref.current?.clientWidth ?? 0) / 2, y = (ref.current?.clientHeight ?? 0) / 2) => {
    const next = Math.min(Math.max(wanted, ZOOM.least), ZOOM.most);
    const { scrollLeft = 0, scrollTop = 0 } = ref.current ?? {};
    const [left, top] = [((scrollLeft + x) * next) / zoom - x, Math.max(((scrollTop + y) * next) / zoom - y, 0)];
    Object.assign(lastSeen, { zoom: next, left, top });
    setZoom(next);
  };
  const fit = () =>
    ref.current && zoomTo(Math.min(ref.current.clientWidth / chart.width, ref.current.clientHeight / chart.height));
  /** @param {Box} box */
  const centre = ({ x, y, width, height }) => {
    const { clientWidth = 0, clientHeight = 0 } = ref.current ?? {};
    ref.current?.scrollTo((x + width / 2) * zoom - clientWidth / 2, (y + height / 2) * zoom - clientHeight / 2);
  };
  const handlers = {
    /** @param {EventOn<HTMLElement>} event */
    onScroll: ({ currentTarget }) =>
      Object.assign(lastSeen, { left: currentTarget.scrollLeft, top: currentTarget.scrollTop }),
    /** @param {WheelEvent & EventOn<HTMLElement>} event A pinch arrives as the wheel with Ctrl. */
    onWheel(event) {
      if (!(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      const { left, top } = event.currentTarget.getBoundingClientRect();
      zoomTo(zoom * ZOOM.step ** (-event.deltaY / 200), event.clientX - left, event.clientY - top);
    },
    /** @param {PointerEvent} event */
    onPointerDown(event) {
      grip.current = { x: event.clientX, y: event.clientY, moved: 0 };
    },
    /** @param {PointerEvent & EventOn<HTMLElement>} event */
    onPointerMove({ buttons, pointerType, clientX: x, clientY: y, currentTarget }) {
      if (buttons !== 1 || pointerType === "touch") return;
      const [dx, dy] = [grip.current.x - x, grip.current.y - y];
      currentTarget.scrollBy(dx, dy);
      grip.current = { x, y, moved: grip.current.moved + Math.hypot(dx, dy) };
    },
    /** @param {MouseEvent} event Its `detail` is 0 if a key made it. */
    onClickCapture: (event) => event.detail && grip.current.moved > DRAG_FROM && event.stopPropagation(),
  };
  return { ref, zoom, zoomTo, fit, centre, handlers };
}

/** @param {Props<Data>} props */
export default function ModelMap({ data, ui }) {
  const { groups, edges, repeats, kinds } = data;
  const topology = JSON.stringify([groups[0].name, groups.length, edges, repeats]);
  if (lastSeen.topology !== topology) Object.assign(lastSeen, { topology, left: 0, top: -1, unfolded: [] });
  const [, setUnfolded] = useState(lastSeen.unfolded);
  const { unfolded } = lastSeen;
  const chart = useMemo(() => chartOf(groups.length, edges, repeats, unfolded), [topology, unfolded]);
  const camera = useCamera(chart);
  const [search, setSearch] = useState({ text: "", turn: 0 });

  /** @param {string} text */
  const matching = (text) => {
    const has = groups.map(({ name, kind }) => `${name} ${kinds[kind].operators}`.toLowerCase().includes(text));
    const places = new Set(chart.shown.filter((_, place) => text && has[place]));
    return chart.boxes.filter(({ place }) => places.has(place));
  };
  /** @type {(text: string, turn: number) => void} */
  const find = (text, turn) => {
    const boxes = matching(text);
    setSearch({ text, turn });
    if (boxes.length) camera.centre(boxes[turn % boxes.length]);
  };
  const found = matching(search.text);

  /** @param {Chart["boxes"][number]} box */
  const shareOf = ({ place, times }) => (kinds[groups[place].kind].share ?? 0) * times;
  const hottest = Math.max(...chart.boxes.map(shareOf), 1e-9);
  /** @param {Chart["boxes"][number]} box */
  const heat = (box) => `--heat: ${(100 * shareOf(box)) / hottest}%;`;

  const boxes = chart.boxes.map((box) => {
    const { name, kind } = groups[box.place];
    const { title, operators, shape, timing, share, theirs, why_not } = kinds[kind];
    const lines = [
      h("span", null, h("b", null, title), share !== null && h("b", null, percent(shareOf(box)))),
      h("span", null, h("small", null, shape)),
      h(
        "span",
        null,
        timingOf(timing) ?? h("small", null, "not timed yet"),
        theirs && h("small", null, `ORT ${theirs}`),
      ),
    ];
    const comparison = theirs ? `In onnxruntime (ORT): ${theirs}` : why_not && `No time for onnxruntime: ${why_not}`;
    const repeated = box.times > 1 && `The share counts all ${box.times} of it, and the times are for one.`;
    const sources = edges.filter(([, to]) => to === box.place).map(([from]) => groups[from].name);
    const reads = sources.length > 0 && `It reads ${sources.join(", ")}.`;
    return button(lines, () => ui.act("open_group", { name }), {
      key: name,
      class: classes("ls-map-box", found.includes(box) && "ls-found"),
      style: placed(box) + heat(box),
      title: [`${name}: ${operators}`, reads, comparison, repeated, "Click to open it."].filter(Boolean).join("\n"),
      "data-group": name,
    });
  });
  const frames = chart.frames.map((frame) => {
    const toggle = () => {
      lastSeen.unfolded = frame.folded ? [...unfolded, frame.start] : unfolded.filter((each) => each !== frame.start);
      setUnfolded(lastSeen.unfolded);
    };
    const label = `${frame.folded ? "▸" : "▾"} ${frame.times} times`;
    const attributes = {
      class: "ls-quiet",
      "aria-expanded": !frame.folded,
      title: "Fold or unfold this repeated block",
    };
    return h(
      "div",
      { key: frame.start, class: "ls-map-frame", style: placed(frame) },
      button(label, toggle, attributes),
    );
  });
  const overview = chart.boxes.map((box) =>
    h("i", {
      style: `left: ${(100 * box.x) / chart.width}%; width: ${(100 * box.width) / chart.width}%; ${heat(box)} z-index: ${Math.round((99 * shareOf(box)) / hottest)}`,
      title: groups[box.place].name,
      onClick: () => camera.centre(box),
    }),
  );
  const { width, height } = chart;
  const sheet = h(
    "div",
    { style: `width: ${width}px; height: ${height}px; transform: scale(${camera.zoom})` },
    frames,
    h("svg", { width, height, "aria-hidden": true }, h("path", { d: chart.arrows.join(" ") })),
    boxes,
  );
  return [
    h(
      "div",
      { class: "ls-row ls-map-tools" },
      data.waiting > 0 && h("progress", { max: data.timings, value: data.timings - data.waiting }),
      about(data.advice ? `${data.about} ${data.advice}` : data.about),
      data.advice &&
        button("Schedule all groups", () => ui.act("auto_schedule"), { title: "The same as Auto-schedule" }),
      search.text && h("small", null, found.length ? `${(search.turn % found.length) + 1} of ${found.length}` : "none"),
      h("input", {
        placeholder: "find",
        "aria-label": "Find a group by its name or its operators",
        title: "Enter goes to the next",
        onInput: (/** @type {EventOn<HTMLInputElement>} */ event) => find(event.currentTarget.value.toLowerCase(), 0),
        onKeyDown: (/** @type {KeyboardEvent} */ event) => event.key === "Enter" && find(search.text, search.turn + 1),
      }),
      button("−", () => camera.zoomTo(camera.zoom / ZOOM.step), { "aria-label": "Zoom out" }),
      button("+", () => camera.zoomTo(camera.zoom * ZOOM.step), { "aria-label": "Zoom in" }),
      button("Fit", camera.fit, { title: "Show the whole map" }),
    ),
    h("div", { class: "ls-map-overview", "aria-hidden": true }, overview),
    h(
      "div",
      { class: "ls-map", ref: camera.ref, ...camera.handlers },
      h("div", { style: `width: ${width * camera.zoom}px; height: ${height * camera.zoom}px` }, sheet),
    ),
  ];
}
