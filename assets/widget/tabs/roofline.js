// The history's points under this machine's measured limits.

import { h } from "preact";
import { about, choice, spinner } from "../elements.js";
import { Plot } from "../plot.js";

/** @import { Props } from "../kernel.js" */
/** @import { Figure } from "../plot.js" */

/** @typedef {{ about: string, figure: Figure, levels: string[], level: number, waiting: number }} Data */

/** @param {Props<Data | { about: string }>} props A computation that does no arithmetic has no figure. */
export default function Roofline({ data, ui }) {
  if (!("figure" in data)) return about(data.about);
  /** @type {[number, string][]} */
  const levels = data.levels.map((name, level) => [level, `traffic into ${name}`]);
  return [
    h(
      "div",
      { class: "ls-row" },
      choice("Cache level", data.level, levels, (level) => ui.act("show", { level })),
      about(data.about),
      data.waiting > 0 && h("span", { class: "ls-about ls-pending" }, spinner(), `${data.waiting} more`),
    ),
    h(Plot, { ui, figure: data.figure, pick: (state) => ui.act("go", { state }) }),
  ];
}
