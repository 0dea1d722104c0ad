// Times a range of one factor, or of two, and plots the result.

import { h } from "preact";
import { useState } from "preact/hooks";
import { about, button, choice, Field, form, prose, typedInto } from "../elements.js";
import { Plot } from "../plot.js";

/** @import { EventOn, Typed } from "../elements.js" */
/** @import { Props } from "../kernel.js" */
/** @import { Figure } from "../plot.js" */

/** @typedef {{ place: number, loop: string }} Name */
/** @typedef {Name & { label: string, values: string }} Factor */
/** @typedef {{ factors: Factor[], chosen: Name[], title: string, by_groups: boolean }} Form */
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
/** @typedef {Form | (Form & Results)} Data */

/** @param {Name} factor */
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

/** @param {Props<Form>} props */
function SweepForm({ data: { factors, chosen }, ui }) {
  const [ids, setIds] = useState(chosen.map(idOf));
  /** @param {string | undefined} id */
  const find = (id) => factors.find((factor) => idOf(factor) === id);
  const first = find(ids[0]) ?? factors[0];
  const second = find(ids[1]);
  /** @type {[string, string][]} */
  const options = factors.map((factor) => [idOf(factor), factor.label]);
  /** @type {(action: string, picked: (Factor | undefined)[], typed: Typed) => void} */
  const send = (action, picked, typed) => {
    const fields = picked.flatMap((each, at) =>
      each ? { place: each.place, loop: each.loop, values: typed[at] } : [],
    );
    ui.act(action, { factors: fields });
  };
  /** @param {string[]} picked */
  const choose = (...picked) => {
    setIds(picked);
    send("prepare_sweep", picked.map(find), {});
  };
  /** @param {EventOn<HTMLFormElement>} event */
  const onChange = ({ target, currentTarget }) => {
    if (target instanceof HTMLInputElement) send("prepare_sweep", [first, second], typedInto(currentTarget));
  };
  const secondId = second ? idOf(second) : "";
  return form(
    (typed) => send("sweep", [first, second], typed),
    { class: "ls-row", onChange },
    choice("First factor", idOf(first), options, (id) => choose(id, secondId)),
    valuesField(first, 0),
    choice("Second factor", secondId, [["", "no second factor"], ...options], (id) => choose(idOf(first), id)),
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
      ? h(SweepForm, { data, ui, key: data.title })
      : about("Split or tile a loop first. Then time a range of its factor here, or of two."),
    data.by_groups &&
      about("A sweep opens the factor's group, and times that alone. Adopting a point changes the model."),
    "figure" in data && h(SweepResults, { data, ui }),
  ];
}
