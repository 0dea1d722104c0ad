// Times a range of one factor, or of two, and plots the result.

import { h } from "preact";
import { useState } from "preact/hooks";
import { about, button, choice, Field, form, prose } from "../elements.js";
import { Plot } from "../plot.js";

/** @import { Typed } from "../elements.js" */
/** @import { Props } from "../kernel.js" */
/** @import { Figure } from "../plot.js" */

/** @typedef {{ place: number, loop: string, label: string, values: string }} Factor */
/**
 * @typedef {object} Results
 * @property {Figure} figure
 * @property {number} done
 * @property {number} total
 * @property {boolean} running
 * @property {string} about
 * @property {{ point: number[], text: string } | null} best
 * @property {string[]} failures
 */
/** @typedef {{ factors: Factor[] } | ({ factors: Factor[] } & Results)} Data */

/** @param {Factor} factor */
const idOf = (factor) => `${factor.place} ${factor.loop}`;

/** @type {(factor: Factor, place: number) => import("preact").ComponentChild} */
const valuesField = (factor, place) =>
  h(Field, {
    key: idOf(factor),
    class: "ls-values",
    "data-name": place,
    initial: factor.values,
    "aria-label": `Values of ${factor.loop}`,
  });

/** @param {Props<Factor[]>} props */
function SweepForm({ data: factors, ui }) {
  const [firstId, setFirstId] = useState("");
  const [secondId, setSecondId] = useState("");
  const first = factors.find((factor) => idOf(factor) === firstId) ?? factors[0];
  const second = factors.find((factor) => idOf(factor) === secondId);
  /** @type {[string, string][]} */
  const options = factors.map((factor) => [idOf(factor), factor.label]);
  /** @param {Typed} typed */
  const start = (typed) => {
    const chosen = second ? [first, second] : [first];
    ui.act("sweep", { factors: chosen.map(({ place, loop }, at) => ({ place, loop, values: typed[at] })) });
  };
  return form(
    start,
    { class: "ls-row" },
    choice("First factor", idOf(first), options, setFirstId),
    valuesField(first, 0),
    choice("Second factor", second ? secondId : "", [["", "no second factor"], ...options], setSecondId),
    h("span", null, second && valuesField(second, 1)),
    h("button", { type: "submit" }, "Start the sweep"),
  );
}

/** @param {Props<Results>} props */
function SweepResults({ data, ui }) {
  const { best } = data;
  /** @param {unknown} point */
  const adopt = (point) => ui.act("adopt", { point });
  const failures = data.failures.map((text) => h("p", { class: "ls-reason" }, prose(text)));
  return [
    h(
      "div",
      { class: "ls-row" },
      h("progress", { max: data.total, value: data.done }),
      h("span", { class: "ls-progress" }, `${data.done} of ${data.total}`),
      data.running && button("Cancel", () => ui.act("stop_sweep")),
      best && button(`★ ${best.text}`, () => adopt(best.point), { title: "Go to the fastest point" }),
      about(`${data.about} Click a point to make it a branch.`),
    ),
    h("div", null, failures),
    h(Plot, { ui, figure: data.figure, pick: adopt }),
  ];
}

/** @param {Props<Data>} props */
export default function Sweep({ data, ui }) {
  return [
    data.factors.length
      ? h(SweepForm, { data: data.factors, ui })
      : about("Split or tile a loop first. Then time a range of its factor here, or of two."),
    "figure" in data && h(SweepResults, { data, ui }),
  ];
}
