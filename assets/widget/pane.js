// Keeps panels apart, so that one is not drawn again for another's change, and one's error does not hide another.

import { h } from "preact";
import { useErrorBoundary, useMemo, useRef } from "preact/hooks";
import { failureOf } from "./elements.js";

/** @import { FunctionComponent } from "preact" */

/**
 * @template {object} Given
 * @param {{ panel: FunctionComponent<Given>, given: Given }} props
 */
function Guard({ panel, given }) {
  // Preact skips an element that is the very same object as last time.
  const drawn = useMemo(() => h(panel, given), [panel, ...Object.values(given)]);
  const failed = useRef(/** @type {object | null} */ (null)); // new arguments get a new try
  const [error] = useErrorBoundary(() => {
    failed.current = drawn;
  });
  return failed.current === drawn ? failureOf(`Unexpected error: ${error?.stack ?? error}`) : drawn;
}

/**
 * A panel that is drawn again only when one of its arguments is new. If it fails, the error shows in its place.
 * @template {object} Given
 * @param {FunctionComponent<Given>} panel
 * @param {NoInfer<Given>} given
 */
export const guarded = (panel, given) => h(/** @type {typeof Guard<Given>} */ (Guard), { panel, given });

/**
 * A panel in its place in the layout, which the stylesheet knows by `name`.
 * @template {object} Given
 * @param {string} name
 * @param {FunctionComponent<Given>} panel
 * @param {NoInfer<Given>} given
 */
export const pane = (name, panel, given) => h("section", { class: `ls-${name}` }, guarded(panel, given));
