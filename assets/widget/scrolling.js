// Keeps what matters in view. Only the pane is scrolled, because `scrollIntoView` would move the notebook too.

import { useLayoutEffect, useRef } from "preact/hooks";

/**
 * Scrolls to the first element that matches, unless one of them is in view already.
 * @param {Element | null} pane
 * @param {string} selector
 */
export function reveal(pane, selector) {
  const items = [...(pane?.querySelectorAll(selector) ?? [])].map((item) => item.getBoundingClientRect());
  if (!pane || !items.length) return;
  const frame = pane.getBoundingClientRect();
  if (items.some((item) => item.top >= frame.top && item.bottom <= frame.bottom)) return;
  pane.scrollTop += items[0].top - frame.top - frame.height / 3;
}

/**
 * Gives the `ref` for a pane that reveals `selector` when it is first drawn, and whenever one of `causes` changes.
 * @param {string} selector
 * @param {unknown[]} causes
 */
export function useReveal(selector, causes) {
  const pane = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => reveal(pane.current, selector), causes);
  return pane;
}
