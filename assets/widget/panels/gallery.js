// The examples, and the computations that are already open.

import { h } from "preact";
import { about, button, noticeOf } from "../elements.js";

/** @import { Notice } from "../elements.js" */
/** @import { Props } from "../kernel.js" */

/** @typedef {{ examples: { name: string, lesson: string }[], open: string[], notice: Notice | null }} Data */

/** @param {Props<Data>} props */
export function Gallery({ data, ui }) {
  const cards = data.examples.map(({ name, lesson }) =>
    button([h("b", null, name), h("span", null, lesson)], () => ui.act("open_example", { name }), { class: "ls-card" }),
  );
  const open = data.open.map((title, session) => button(title, () => ui.act("switch", { session })));
  return h(
    "div",
    { class: "ls-gallery" },
    h("h3", null, "Pick a computation to make fast"),
    noticeOf(data.notice),
    h("div", { class: "ls-cards" }, cards),
    open.length > 0 && h("div", { class: "ls-row" }, "Go back to", open),
    about("For your own, pass `explore` a tensor from `ls.compute`, or a NumPy function with its `data=`."),
  );
}
