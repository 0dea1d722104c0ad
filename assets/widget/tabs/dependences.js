// A scan's dependences: arrows between the iterations of two of its loops, and a row for each read.

import { h } from "preact";
import { useMemo, useState } from "preact/hooks";
import { about, button, choice } from "../elements.js";
import { busiestPoint, colourOf, Lattice, Overview, runsTogether } from "../plane.js";

/** @import { Props } from "../kernel.js" */
/** @import { Direction, Picture, Plane, Point } from "../plane.js" */

/** @typedef {{ read: string, along_axes: string, along_loops: string, carriers: [stage: string, loop: string][] }} Read */
/**
 * @typedef {object} Data
 * @property {string[]} scans
 * @property {string} scan
 * @property {Direction[]} directions
 * @property {number[]} shown The places among those of the rows and of the columns.
 * @property {string[]} chosen The labels of the two, if the user chose them.
 * @property {string} axes
 * @property {string | null} loops It is null while the distances along the loops are those along the axes.
 * @property {Read[]} reads
 * @property {Picture | null} picture
 */

/** @param {Props<Data> & { mark: (read: number | null) => void }} props */
function Reads({ data: { reads, axes, loops, scan }, ui, mark }) {
  /** @param {[string, string]} carrier */
  const carrierButton = ([stage, loop]) =>
    button(h("code", null, stage === scan ? loop : `${stage}.${loop}`), () => ui.act("select", { stage, loop }), {
      class: "ls-quiet",
    });
  const rows = reads.map(({ read, along_axes, along_loops, carriers }, number) =>
    h(
      "tr",
      { onPointerEnter: () => mark(number), onPointerLeave: () => mark(null) },
      h("td", null, h("i", { class: `ls-swatch ${colourOf(number)}` }), h("code", null, read)),
      h("td", { class: "ls-wrap" }, along_axes),
      loops && h("td", { class: "ls-wrap" }, along_loops),
      h("td", { class: "ls-wrap" }, carriers.length ? carriers.map(carrierButton) : h("small", null, "no loop")),
    ),
  );
  /** @type {(title: string, names?: string) => import("preact").VNode} */
  const heading = (title, names) =>
    h("th", null, title, h("br", null), h("small", null, names && `(${names})`, "\u00a0"));
  const titles = [heading("read"), heading("distance", axes), loops && heading("now", loops), heading("carried by")];
  return h("table", { class: "ls-reads" }, h("thead", null, h("tr", null, titles)), h("tbody", null, rows));
}

/** @param {Plane} plane */
function caption({ picture, down, across }) {
  const together = [across, down].find(runsTogether);
  return [
    "Each dot is an iteration, and its arrows come from those whose elements it reads.",
    picture.regular.every(Boolean) ? "" : "Arrows that differ from dot to dot show only at the dot that you point at.",
    down?.tile || across.tile ? "The boxes are the blocks of the splits." : "",
    together ? `No arrow joins two iterations of \`${together.name}\`, so those in the band run together.` : "",
  ].join(" ");
}

/** @param {Props<Data>} props */
export default function Dependences({ data, ui }) {
  const { scans, scan, directions, shown, chosen, picture } = data;
  const [pointed, setPointed] = useState(/** @type {Point | null} */ (null));
  const [marked, mark] = useState(/** @type {number | null} */ (null));
  const busiest = useMemo(() => (picture ? busiestPoint(picture) : undefined), [picture]);
  const focus = picture?.points.find((point) => String(point) === String(pointed)) ?? busiest;

  /** @param {object} plane */
  const show = (plane) => ui.act("show", { plane: { scan, ...plane } });
  /** @type {(axis: number, place: number) => void} Choosing the loop of the other direction swaps the two. */
  const choose = (axis, place) => {
    const places = shown.map((old, at) => (at === axis ? place : old === place ? shown[axis] : old));
    show({ loops: places.map((each) => directions[each].label) });
  };
  /** @type {[number, string][]} */
  const loops = directions.map(({ label }, place) => [place, label]);
  const pickers = ["Rows", "Columns"]
    .slice(-shown.length)
    .map((title, axis) => [title, choice(title, shown[axis], loops, (place) => choose(axis, place))]);
  /** @type {[string, string][]} */
  const names = scans.map((name) => [name, name]);
  const scanPicker = scans.length > 1 && ["Scan", choice("Scan", scan, names, (stage) => ui.act("select", { stage }))];
  const down = shown.length > 1 ? directions[shown[0]] : null;
  const plane = picture && { picture, down, across: directions[shown[shown.length - 1]] };
  return h(
    "div",
    { class: "ls-dependences" },
    plane
      ? h(Lattice, { ...plane, focus, setFocus: setPointed, marked })
      : about("A step of this schedule does not say where it puts each iteration, so there is no picture."),
    h(
      "div",
      { class: "ls-beside" },
      h("div", { class: "ls-row" }, scanPicker, pickers),
      h(Reads, { data, ui, mark }),
      plane &&
        h(
          "div",
          { class: "ls-legend" },
          h(Overview, { ...plane, moveTo: (corner) => show({ loops: chosen, corner }) }),
          about(caption(plane)),
        ),
    ),
  );
}
