// The step that the user points at. The steps panel explains it, and the code panel shows the nest that it would give.

import { useCallback, useLayoutEffect, useRef, useState } from "preact/hooks";

/** @import { Typed } from "./elements.js" */
/** @import { Kernel } from "./kernel.js" */
/** @import { NestLine } from "./lines.js" */

/** @typedef {{ step: string }} Step A step as it is saved. The page reads only its kind, and sends it back whole. */
/** @typedef {{ steps: Step[], summary: string, python?: string, refusal?: string | null }} Pointed */
/** @typedef {(pointed: Pointed | null, factors?: Typed) => void} Point */
/** @typedef {{ pointed: Pointed | null, preview: NestLine[] | null }} Shown */

const DELAY_MS = 90; // a pointer that only passes over a step asks for nothing
/** @type {Shown} */
const NOTHING = { pointed: null, preview: null };

/**
 * @param {Kernel} kernel
 * @param {number | null} state The number of the current state. A new state ends the preview.
 */
export function usePreview(kernel, state) {
  const [shown, setShown] = useState(NOTHING);
  const latest = useRef(0); // counts the calls of `point`, so that a late answer is dropped

  /** @type {Point} */
  const point = useCallback(
    (pointed, factors) => {
      const turn = ++latest.current;
      if (!pointed) return setShown(NOTHING);
      if (pointed.refusal) return setShown({ pointed, preview: null });
      setShown(({ preview }) => ({ pointed, preview }));
      setTimeout(async () => {
        if (turn !== latest.current) return;
        const { lines = null, python, failure } = await kernel.ask("preview", { steps: pointed.steps, factors });
        if (turn === latest.current) setShown({ pointed: { ...pointed, python, refusal: failure }, preview: lines });
      }, DELAY_MS);
    },
    [kernel],
  );

  useLayoutEffect(() => point(null), [point, state]);
  return { ...shown, point };
}
