// Moving a loop to the place of another, by dragging it or by Alt+↑ and Alt+↓. Either takes a reorder step.

import { useLayoutEffect, useRef } from "preact/hooks";

/** @import { EventOn } from "./elements.js" */
/** @import { Ui } from "./kernel.js" */
/** @import { Point, Pointed } from "./preview.js" */

/** @typedef {Record<string, string[]>} Orders Each stage's loops, from the outermost. */
/** @typedef {{ stage: string, loop: string }} Loop */
/** @typedef {{ line: HTMLElement, startY: number, moved: boolean, over?: HTMLElement, move?: Pointed | null }} Drag */

const LOOP = "[data-loop]";
const THRESHOLD = 6; // pixels; less is a click
const EDGE = 16; // pixels from the pane's edge, within which it scrolls

/** @param {HTMLElement} line */
const loopOf = (line) => /** @type {Loop} */ ({ stage: line.dataset.stage, loop: line.dataset.loop });

/**
 * @param {Orders} orders
 * @param {Loop} moved
 * @param {Loop} onto
 * @returns {Pointed | null}
 */
function moveOf(orders, { stage, loop }, onto) {
  const order = orders[stage] ?? [];
  const [from, to] = [order.indexOf(loop), order.indexOf(onto.loop)];
  const summary = `Move ${loop} ${to < from ? "outside" : "inside"} ${onto.loop}.`;
  if (onto.stage !== stage) {
    const refusal = `\`${onto.loop}\` is a loop of \`${onto.stage}\`, and a loop moves only within its own stage. To put one stage inside another, use \`compute_at\`.`;
    return { steps: [], summary: `Move ${loop} of ${stage}.`, refusal };
  }
  if (loop === onto.loop) return null;
  const loops = to < from ? [loop, ...order.slice(to, from)] : [...order.slice(from + 1, to + 1), loop];
  // If either is not the stage's own, Python says why.
  const step = { step: "reorder", stage, loops: from < 0 || to < 0 ? [loop, onto.loop] : loops };
  return { steps: [step], summary };
}

/**
 * The loop that is nearest to the pointer, unless that has left the pane.
 * @param {HTMLElement} pane
 * @param {PointerEvent} event
 */
function loopUnder(pane, { clientX: x, clientY: y }) {
  const frame = pane.getBoundingClientRect();
  if (x < frame.left || x > frame.right || y < frame.top - 2 * EDGE || y > frame.bottom + 2 * EDGE) return;
  pane.scrollTop += EDGE * (Number(y > frame.bottom - EDGE) - Number(y < frame.top + EDGE));
  /** @param {Element} line */
  const distance = (line) => {
    const { top, bottom } = line.getBoundingClientRect();
    return Math.max(top - y, y - bottom);
  };
  const lines = /** @type {HTMLElement[]} */ ([...pane.querySelectorAll(LOOP)]);
  return lines.reduce((best, line) => (distance(line) < distance(best) ? line : best));
}

/**
 * Gives the handlers for the pane that holds the nest. While a loop is dragged, the pane has `data-dragging`.
 * @param {{ current: HTMLElement | null }} ref The pane.
 * @param {Orders | undefined} orders Without them, no loop can be moved.
 * @param {Ui} ui
 * @param {Point} point
 * @param {number | null} state
 */
export function useDragging(ref, orders, ui, point, state) {
  const drag = useRef(/** @type {Drag | null} */ (null));
  const followed = useRef(/** @type {Loop | null} */ (null)); // the focus goes with a loop that was moved

  const end = () => {
    if (drag.current?.moved) point(null);
    for (const each of [ref.current, drag.current?.line]) each?.removeAttribute("data-dragging");
    drag.current?.over?.removeAttribute("data-under");
    drag.current = null;
  };
  /** @type {(line: HTMLElement, move: Pointed | null | undefined) => void} */
  const take = (line, move) => {
    if (!move?.steps.length) return;
    followed.current = loopOf(line);
    ui.act("select", followed.current);
    ui.act("apply", { steps: move.steps });
  };

  useLayoutEffect(() => {
    end();
    const picked = /** @type {HTMLElement[]} */ ([...(ref.current?.querySelectorAll(".ls-picked") ?? [])]).at(-1);
    if (picked?.dataset.loop === followed.current?.loop) picked?.focus({ preventScroll: true });
    followed.current = null;
  }, [state]);

  /** @param {Event} event */
  const lineOf = (event) => /** @type {HTMLElement | null} */ (/** @type {Element} */ (event.target).closest(LOOP));
  if (!orders) return {};
  return {
    /** @param {PointerEvent} event */
    onPointerDown(event) {
      const line = !event.button && event.pointerType !== "touch" && lineOf(event); // a finger scrolls
      drag.current = line ? { line, startY: event.clientY, moved: false } : null;
    },
    /** @param {PointerEvent & EventOn<HTMLElement>} event */
    onPointerMove(event) {
      const [now, pane] = [drag.current, event.currentTarget];
      if (!event.buttons) return end();
      if (!now || (!now.moved && Math.abs(event.clientY - now.startY) < THRESHOLD)) return;
      if (!now.moved) {
        now.moved = true;
        pane.setPointerCapture(event.pointerId);
        for (const each of [pane, now.line]) each.setAttribute("data-dragging", "");
      }
      const over = loopUnder(pane, event);
      if (over === now.over) return;
      now.over?.removeAttribute("data-under");
      now.over = over;
      now.move = over ? moveOf(orders, loopOf(now.line), loopOf(over)) : null;
      if (now.move) over?.setAttribute("data-under", "");
      point(now.move);
    },
    /** @param {PointerEvent} event */
    onPointerUp(event) {
      const now = drag.current;
      end();
      // A hand that slipped while it clicked has still clicked.
      if (now?.moved && now.over === now.line) ui.act("select", { ...loopOf(now.line), extend: event.shiftKey });
      else if (now) take(now.line, now.move);
    },
    onPointerCancel: end,
    /** @param {Event} event */
    onSelectStart: (event) => drag.current && event.preventDefault(),
    /** @param {KeyboardEvent} event */
    onKeyDown(event) {
      const [line, by] = [lineOf(event), event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key]];
      if (event.key === "Escape" && drag.current) end();
      else if (line && by) {
        const { stage, loop } = loopOf(line);
        const other = orders[stage]?.[orders[stage].indexOf(loop) + by];
        if (other && !event.repeat) take(line, moveOf(orders, { stage, loop }, { stage, loop: other }));
      } else return;
      event.preventDefault();
    },
  };
}
