// What is wrong with an action, the target or a timing. It shows under the nest.

import { h } from "preact";
import { failureOf, noticeOf } from "../elements.js";

/** @import { Notice, Status } from "../elements.js" */

/** @typedef {Status & { troubles?: Notice[] }} Data */

/** @param {{ data: Data }} props */
export function Notices({ data: { failure, notice, troubles = [] } }) {
  /** @param {Notice & { details?: string[] }} trouble */
  const shown = (trouble) =>
    trouble.details
      ? h("details", { class: "ls-notice" }, h("summary", null, trouble.text), trouble.details.join("\n"))
      : noticeOf(trouble);
  return [failureOf(failure), noticeOf(notice), troubles.map(shown)];
}
