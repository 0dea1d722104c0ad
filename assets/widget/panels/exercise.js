// An exercise's task, its goals, and the hints that were asked for.

import { h } from "preact";
import { button, classes, download, failureOf, prose } from "../elements.js";

/** @import { Status } from "../elements.js" */
/** @import { Props } from "../kernel.js" */

/** @typedef {{ text: string, met?: boolean, found?: string, advice?: boolean }} Goal */
/**
 * @typedef {object} Task
 * @property {string} title
 * @property {string} task
 * @property {Goal[]} goals
 * @property {boolean} passed
 * @property {string[]} hints
 * @property {number} hints_left
 * @property {boolean} has_solution
 */
/** @typedef {Task | Status} Data */

/** @param {Goal} goal `met` is missing until the goal has been checked. */
function goalItem({ text, met, found, advice }) {
  const sign = met ? "✓" : met === false ? "○" : "…";
  return h(
    "li",
    { class: classes(met && "ls-good", advice && "ls-advice"), title: found },
    h("span", { class: "ls-verdict", "aria-label": met ? "met" : "not met" }, sign),
    `${text} `,
    h("small", null, [advice && "advice, not graded", found].filter(Boolean).join(": ")),
  );
}

/** @param {Props<Data>} props */
export function Exercise({ data, ui }) {
  if (!("goals" in data)) return failureOf(data.failure);
  const { hints, hints_left } = data;
  const hint = button(hints.length ? "Next hint" : "Hint", () => ui.act("hint"), { title: `${hints_left} left` });
  const solution = button("Solution", () => ui.act("solve"), { title: "Add it to the history, as a branch" });
  const given = hints.map((text) => h("li", null, prose(text)));
  return [
    h(
      "div",
      { class: "ls-row" },
      h("b", null, data.title),
      h("span", { class: "ls-task" }, prose(data.task)),
      h("b", { class: "ls-good ls-solved", role: "status" }, data.passed && "✓ Solved"),
      hints_left > 0 ? hint : data.has_solution && solution,
      button("Hand in", () => download(ui, "schedule"), { title: "Save the current schedule as a file to hand in" }),
    ),
    h("ul", { class: "ls-goals" }, data.goals.map(goalItem)),
    given.length > 0 && h("ol", { class: "ls-given-hints" }, given),
  ];
}
