// What shows above the toolbar: the offer to continue kept work, and the news that Python is busy or gone.

import { h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { button, choice, classes, spinner } from "../elements.js";

/** @import { Health, Kernel, Link, Model } from "../kernel.js" */

/** @typedef {{ name: string, text: string, time: number }} Offer A kept history. `time` is in seconds since 1970. */

/** @param {Offer} offer */
function described({ text, time }) {
  const when = new Date(1000 * time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return `${text} (${when})`;
}

/** @param {{ offers: Offer[], kernel: Kernel }} props */
function Offers({ offers, kernel }) {
  const [picked, pick] = useState("");
  const offer = offers.find(({ name }) => name === picked) ?? offers[0];
  /** @type {[string, string][]} */
  const options = offers.map((each) => [each.name, described(each)]);
  return h(
    "div",
    { class: "ls-offer", role: "group", "aria-label": "Kept work" },
    button("Continue where you left off", () => kernel.ask("resume", { name: offer.name }), { class: "ls-continue" }),
    offers.length > 1
      ? choice("Which history", offer.name, options, pick)
      : h("span", { title: described(offer) }, described(offer)),
    button("Not now", () => kernel.ask("resume", { name: null }), {
      class: "ls-quiet",
      title: "Hide this. The work stays kept, and is offered when you run the cell again",
    }),
  );
}

/** @param {Health} health */
function words({ trouble, unheard }) {
  if (trouble === "gone") {
    const start = unheard ? "That click did nothing, because this explorer's" : "This explorer's";
    return `${start} kernel has stopped or restarted. Run the cells again to go on.`;
  }
  const clicks = unheard > 1 ? `Your ${unheard} clicks are waiting.` : unheard ? "Your click is waiting." : "";
  if (trouble === "offline") return `The connection to Jupyter is lost. ${clicks}`;
  return `Python is busy, probably with a cell. ${clicks} If none is running, it may have stopped.`;
}

/**
 * @template Traits
 * @param {{ model: Model<Traits>, kernel: Kernel & Link }} props
 */
export function Banners({ model, kernel }) {
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const [health, setHealth] = useState(/** @type {Health} */ ({ trouble: null, unheard: 0 }));
  const [offers, setOffers] = useState(model.get("offers"));
  useLayoutEffect(() => {
    const [explorer, changed] = [ref.current?.parentElement, () => setOffers(model.get("offers"))];
    const stopWatching = kernel.watch(setHealth);
    model.on("change:offers", changed);
    explorer?.addEventListener("pointerenter", kernel.check);
    return () => {
      stopWatching();
      model.off("change:offers", changed);
      explorer?.removeEventListener("pointerenter", kernel.check);
    };
  }, [model, kernel]);
  const isGone = health.trouble === "gone";
  return h(
    "div",
    { class: "ls-banners", ref },
    offers.length > 0 && h(Offers, { offers, kernel }),
    health.trouble &&
      h(
        "div",
        { class: classes("ls-silence", isGone && "ls-gone"), role: "alert", key: isGone ? health.unheard : null },
        !isGone && spinner(),
        words(health),
      ),
  );
}
