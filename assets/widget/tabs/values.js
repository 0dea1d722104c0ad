// A slice of a tensor, as a picture and as numbers.

import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { about, choice, classes, Field, numberCell, prose, spinner, table } from "../elements.js";

/** @import { EventOn } from "../elements.js" */
/** @import { Props } from "../kernel.js" */

/**
 * @typedef {object} Picture
 * @property {string} tensor
 * @property {string} title
 * @property {number} height In elements.
 * @property {number} width
 * @property {string | null} source It is null until the values have arrived.
 * @property {string} legend
 */
/** @typedef {{ rows: number[], columns: number[], cells: string[][] | null }} Numbers */
/**
 * @typedef {object} Slice
 * @property {Record<string, object>} choices The plane and the index that were chosen for each tensor.
 * @property {number[]} shape
 * @property {number[]} index
 * @property {[rows: number | null, columns: number | null, channels: number | null]} axes
 * @property {number} plane
 * @property {string[]} planes
 * @property {Picture[]} pictures The tensor's own comes last.
 * @property {Numbers} numbers
 */
/** @typedef {{ tensor: string, tensors: string[], origin: string } & (Slice | { empty: string })} Data */
/** @typedef {[axis: number | null, at: number][]} Moves */

const MOST_STRETCH = 4; // a longer or taller slice is squeezed to this shape

/**
 * @param {{ picture: Picture, pick?: (row: number, column: number) => void, corner?: number[] }} props
 */
function Figure({ picture: { title, height, width, source, legend }, pick, corner }) {
  const shown = useRef(source); // the last slice stays, faded, until the next has arrived
  shown.current = source ?? shown.current;
  /** @param {MouseEvent & EventOn<HTMLElement>} event */
  const onClick = ({ currentTarget, clientX, clientY }) => {
    const box = currentTarget.getBoundingClientRect();
    pick?.(
      Math.floor(((clientY - box.top) / box.height) * height),
      Math.floor(((clientX - box.left) / box.width) * width),
    );
  };
  const ratio = Math.min(Math.max(width / height, 1 / MOST_STRETCH), MOST_STRETCH);
  const spot = corner && `top: ${(100 * (corner[0] + 0.5)) / height}%; left: ${(100 * (corner[1] + 0.5)) / width}%`;
  return h(
    "figure",
    { style: `--ratio: ${ratio}` },
    h(
      "div",
      { class: classes("ls-picture", pick && "ls-pickable", !source && "ls-stale"), onClick },
      shown.current ? h("img", { src: shown.current, alt: title, draggable: false }) : spinner(),
      spot && h("b", { style: spot }),
    ),
    h("figcaption", { title: `${title}: ${legend}` }, h("code", null, title), h("small", null, legend)),
  );
}

/** @param {Numbers} numbers */
function numberTable({ rows, columns, cells }) {
  /** @param {number | string} text */
  const heading = (text) => h("th", { class: "ls-number" }, text);
  const body = rows.map((row, place) => h("tr", null, heading(row), cells?.[place].map(numberCell)));
  return h("div", { class: "ls-scroll ls-numbers" }, table([h("tr", null, ["", ...columns].map(heading)), body]));
}

/**
 * A field for each axis that has more than one index: which slice is shown, and where its numbers start.
 * @param {Slice} slice
 * @param {(moves: Moves) => void} move
 */
const indexFields = ({ shape, index, axes }, move) =>
  shape.map((length, axis) => {
    if (length === 1 || axis === axes[2]) return null;
    const label = axis === axes[0] ? "row" : axis === axes[1] ? "column" : `i${axis}`;
    /** @param {EventOn<HTMLInputElement>} event */
    const onChange = ({ currentTarget: field }) => {
      field.valueAsNumber = Math.min(Math.max(Math.floor(field.valueAsNumber) || 0, 0), length - 1);
      move([[axis, field.valueAsNumber]]);
    };
    const limits = { type: "number", min: 0, max: length - 1, title: `From 0 to ${length - 1}` };
    return h("label", { key: axis }, label, " ", h(Field, { initial: index[axis], onChange, ...limits }));
  });

/** @param {Props<Data>} props */
export default function Values({ data, ui }) {
  const { tensor, tensors, origin } = data;
  const { stage } = ui.selection;
  const isKnown = stage === null || tensors.includes(stage);
  useLayoutEffect(() => {
    if (stage && isKnown) ui.act("show", { tensor: stage });
  }, [stage]);

  const picker = choice(
    "Tensor",
    tensor,
    tensors.map((each) => [each, each]),
    (each) => ui.act("show", { tensor: each }),
    { class: "ls-tensor-picker" },
  );
  const note = isKnown ? origin : `\`${stage}\` is the schedule's own, and cannot be shown. ${origin}`;
  const source = h("p", { class: "ls-about ls-origin", title: note.replaceAll("`", "") }, prose(note));
  if ("empty" in data) return [h("div", { class: "ls-row" }, picker), about(data.empty)];

  const { choices, index, axes, plane, planes, pictures, numbers } = data;
  /** @param {object} change */
  const choose = (change) => ui.act("show", { slices: { ...choices, [tensor]: { plane, index, ...change } } });
  /** @param {Moves} moves */
  const move = (moves) => choose({ index: index.map((at, axis) => new Map(moves).get(axis) ?? at) });
  /** @type {(row: number, column: number) => void} */
  const pick = (row, column) =>
    move([
      [axes[0], row],
      [axes[1], column],
    ]);
  const slicer = choice(
    "Slice",
    plane,
    planes.map((title, place) => [place, title]),
    (place) => choose({ plane: place }),
  );
  const corner = [numbers.rows[0], numbers.columns[0]];
  const figures = pictures.map((picture) =>
    h(Figure, { key: picture.tensor, picture, ...(picture.tensor === tensor && { pick, corner }) }),
  );
  return [
    h("div", { class: "ls-row ls-slicing" }, picker, planes.length > 1 && slicer, indexFields(data, move), source),
    h("div", { class: "ls-looking" }, figures, numberTable(numbers)),
  ];
}
