// What the hints say when none of them has a step left.

import { h } from "preact";
import { button, prose } from "../elements.js";

/** @import { Ui } from "../kernel.js" */

/**
 * @typedef {object} LastHint
 * @property {string} finding
 * @property {{ label: string, action: string }[]} actions
 * @property {string | null} limit How near the state is to the machine's limit, once that has been measured.
 */

/**
 * @param {LastHint} hint
 * @param {Ui} ui
 */
export function lastHint({ finding, actions, limit }, ui) {
  const buttons = actions.map(({ label, action }) => button(label, () => ui.act(action)));
  return h(
    "div",
    { class: "ls-last-hint" },
    h("p", null, prose(finding)),
    h("div", { class: "ls-row" }, buttons),
    limit && h("p", null, limit),
  );
}
