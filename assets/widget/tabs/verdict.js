// Why the current state is this slow: the answer and its advice first, and then the evidence.

import { h } from "preact";
import { about, bar, button, classes, numberCell, prose, table } from "../elements.js";

/** @import { Props, Ui } from "../kernel.js" */
/** @import { Step } from "../preview.js" */

/** @typedef {{ label: string, finding: string, steps: Step[], python: string, gain: string, helps: boolean | null }} Advice */
/**
 * @typedef {object} Data
 * @property {string} bound
 * @property {string} title
 * @property {string} reason
 * @property {number | null} share Of the machine's limit.
 * @property {string} distance
 * @property {[part: string, share: number][]} demands
 * @property {string[]} facts
 * @property {string} busy
 * @property {Advice[]} advice
 * @property {string} otherwise What to say if there is no advice.
 */

/**
 * Each has a line of its own, so that a gain that arrives moves no button.
 * @param {Advice} advice
 * @param {Ui} ui
 */
function adviceRow({ label, finding, steps, python, gain, helps }, ui) {
  const title = `${finding.replaceAll("`", "")}\n\n${python}`;
  return h(
    "div",
    { class: "ls-why-advice" },
    button(prose(label), () => ui.act("apply", { steps, hint: true }), { class: "ls-step", title }),
    h("span", { class: classes("ls-why-advice-gain", helps && "ls-helps", helps === false && "ls-harms") }, gain),
  );
}

/** @param {Data["demands"]} demands */
function demandTable(demands) {
  const rows = demands.map(([part, share]) =>
    h("tr", null, h("td", null, part), numberCell(`${Math.round(100 * share)}%`), h("td", null, bar(share))),
  );
  return [about("Share of the slowest loop's time that each would need alone (estimates)"), table(rows)];
}

/** @param {Props<Data>} props */
export default function Verdict({ data, ui }) {
  const answer = h(
    "div",
    { class: "ls-why-answer" },
    h("p", null, h("strong", null, `${data.title}.`), " ", prose(data.reason)),
    data.advice.map((each) => adviceRow(each, ui)),
    data.otherwise && h("p", null, data.otherwise),
    data.busy && h("p", { class: "ls-harms" }, data.busy),
  );
  const gauges = h(
    "div",
    { class: "ls-why-gauges" },
    data.share !== null && [h("p", null, prose(data.distance)), h("div", { class: "ls-why-limit" }, bar(data.share))],
    data.demands.length > 0 && demandTable(data.demands),
  );
  const facts = h(
    "ul",
    { "aria-label": "Evidence" },
    data.facts.map((fact) => h("li", null, prose(fact))),
  );
  return h(
    "div",
    { class: "ls-scroll" },
    h("div", { class: "ls-why", "data-bound": data.bound }, h("div", { class: "ls-why-main" }, answer, facts), gauges),
  );
}
