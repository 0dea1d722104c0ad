// What is wrong with an action, the target or a timing. It shows under the nest.

import { failureOf, noticeOf } from "../elements.js";

/** @import { Notice, Status } from "../elements.js" */

/** @typedef {Status & { troubles?: Notice[] }} Data */

/** @param {{ data: Data }} props */
export function Notices({ data: { failure, notice, troubles = [] } }) {
  return [failureOf(failure), noticeOf(notice), troubles.map(noticeOf)];
}
