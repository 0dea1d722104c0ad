// How the page talks to Python. `widget.py` is the other end.
//
// Python answers every message, so silence means that it is busy or gone. It also counts its redraws, so the page can
// tell when it has missed one, and ask for everything again.

import { updateSavedOutputs, watchKernel } from "./jupyter.js";

/**
 * The part of anywidget's model that the page uses. A trait is a value that Python keeps up to date in the page.
 * @template Traits
 * @typedef {object} Model
 * @property {<Name extends keyof (Traits & OwnTraits)>(name: Name) => (Traits & OwnTraits)[Name]} get
 * @property {import("./jupyter.js").Manager} [widget_manager]
 * @property {(message: object, callbacks?: undefined, buffers?: ArrayBuffer[]) => void} send
 * @property {(event: string, listener: Listener) => void} on
 * @property {(event: string, listener: Listener) => void} off
 */

/**
 * The traits that belong to no pane.
 * @typedef {object} OwnTraits
 * @property {string} identity
 * @property {number} revision
 * @property {Record<string, import("./jupyter.js").Bundle>} saved
 * @property {import("./panels/banners.js").Offer[]} offers
 */

/** @typedef {(message: { token: string, failure?: string }, buffers?: BlobPart[]) => void} Listener */

/**
 * What Python adds to its answer, for each kind of request.
 * @typedef {object} Answers
 * @property {{ name: string }} export
 * @property {{ lines: import("./lines.js").NestLine[], python: string }} preview
 * @property {object} plotly
 * @property {object} resume
 * @property {{ revision: number, working: boolean, must_poll: boolean }} poll
 */

/**
 * @typedef {object} Kernel
 * @property {(action: string, more?: object) => void} act Runs the function of that name in `state/actions/`.
 * @property {(action: string, more?: object) => void} report The same, for what the page tells without a click.
 * @property {<Request extends keyof Answers>(request: Request, more?: object) =>
 *   Promise<Partial<Answers[Request]> & { failure?: string, buffers: BlobPart[] }>} ask Waits for an answer.
 */

/** @typedef {{ stage: string | null, loops: string[] }} Selection */

/**
 * What every panel is given besides its data: the way to Python, and the stage and loops that are selected.
 * @typedef {Kernel & { selection: Selection }} Ui
 */

/**
 * The arguments of a panel or a tab.
 * @template Data
 * @typedef {{ data: Data, ui: Ui }} Props
 */

/**
 * Whether Python is answering. `unheard` counts the clicks that it has not dealt with.
 * @typedef {{ trouble: "busy" | "offline" | "gone" | null, unheard: number }} Health
 */
/**
 * @typedef {object} Link
 * @property {(listener: (health: Health) => void) => () => void} watch Returns a function that stops watching.
 * @property {() => void} check Finds out whether Python is there, unless it has just answered.
 * @property {() => void} close
 */

const LATE_MS = 1500; // an answer that takes longer is worth a word
const TICK_MS = 250;
const QUIET_MS = 5000; // each poll makes the browser repaint, which can disturb a timing, so they are rare
const EAGER_MS = 400; // where polls are the only way to hear of a result
const RETRY_MS = 30_000; // a poll may have been lost with the connection
const PATIENCE_MS = 60_000; // for plotly.js, which other notebooks' explorers may be waiting for

/**
 * @template Traits
 * @param {Model<Traits>} model
 * @returns {Kernel & Link}
 */
export function connect(model) {
  /** @type {Map<string, { sent: number, isClick: boolean, settle: (answer: object) => void }>} In the order sent. */
  const waiting = new Map();
  /** @type {Set<(health: Health) => void>} */
  const watchers = new Set();
  /** @type {Health} */
  let health = { trouble: null, unheard: 0 };
  /** @type {(() => "gone" | "offline" | null) | null} */
  let knownTrouble = null;
  /** @type {number | null} The last redraw of which the page is sure to have every part. */
  let whole = null;
  let [working, pause, lastNews, lastTick, ignored] = [true, QUIET_MS, 0, performance.now(), 0];

  /** @type {(token: string, answer: object) => void} */
  const settle = (token, answer) => {
    waiting.get(token)?.settle({ buffers: [], ...answer });
    waiting.delete(token);
  };

  /** @param {string} failure */
  const failAll = (failure) => {
    for (const token of [...waiting.keys()]) settle(token, { failure });
  };

  const assess = () => {
    const [oldest] = waiting.values();
    const isLate = oldest && performance.now() - oldest.sent > LATE_MS;
    const known = health.trouble === "gone" ? "gone" : knownTrouble?.();
    const trouble = known === "gone" ? known : isLate ? (known ?? "busy") : null;
    const clicks = [...waiting.values()].filter(({ isClick }) => isClick).length;
    if (trouble === "gone") {
      ignored += clicks;
      failAll("the kernel is gone");
    }
    const unheard = trouble === "gone" ? ignored : trouble ? clicks : 0;
    if (trouble === health.trouble && unheard === health.unheard) return;
    health = { trouble, unheard };
    for (const watcher of watchers) watcher(health);
  };

  /** @type {(message: object, isClick: boolean, patience?: number) => Promise<never>} The caller knows the type. */
  const send = (message, isClick, patience) =>
    new Promise((resolve) => {
      const token = Math.random().toString(36);
      waiting.set(token, {
        sent: performance.now(),
        isClick,
        settle: /** @type {(answer: object) => void} */ (resolve),
      });
      if (patience) setTimeout(() => settle(token, { failure: "the kernel does not answer" }), patience);
      try {
        if (health.trouble !== "gone") model.send({ ...message, token });
      } catch {
        knownTrouble = () => "gone"; // Jupyter has closed the channel
      }
      assess();
    });

  /** @type {Kernel["ask"]} */
  const ask = (request, more) =>
    send({ request, ...more }, request === "export" || request === "resume", request === "plotly" ? PATIENCE_MS : 0);

  /** @type {Listener} */
  const receive = ({ token, ...answer }, buffers = []) => {
    if (!waiting.has(token)) return; // it is for another view of this explorer
    for (const earlier of [...waiting.keys()]) {
      if (earlier === token) break;
      settle(earlier, { failure: "the message was lost" }); // since Python answers in order
    }
    settle(token, { ...answer, buffers });
    lastNews = performance.now();
    assess();
  };

  const poll = async () => {
    lastNews = performance.now();
    const answer = await ask("poll", { revision: whole });
    if (answer.revision === undefined) return;
    const hadMissed = whole !== null && whole < answer.revision;
    if (hadMissed || answer.must_poll) pause = EAGER_MS;
    whole = Math.max(whole ?? 0, answer.revision);
    working = Boolean(answer.working);
  };

  const onRedraw = () => {
    const revision = model.get("revision");
    working = true;
    if (whole === null || revision <= whole) return;
    if (revision > whole + 1) return void (waiting.size > 1 || poll());
    [whole, lastNews] = [revision, performance.now()];
  };

  const tick = () => {
    const [now, before] = [performance.now(), lastTick];
    lastTick = now;
    if (now - before > LATE_MS) return; // the browser was busy, and an answer may be next in line
    assess();
    const isDue = waiting.size ? now - lastNews > RETRY_MS : working && now - lastNews > pause;
    if (isDue && knownTrouble && health.trouble !== "gone") poll();
  };

  const onSaved = () => updateSavedOutputs(model.widget_manager, model.get("saved"));
  /** @type {[string, Listener][]} */
  const listeners = [
    ["msg:custom", receive],
    ["change:revision", onRedraw],
    ["change:saved", onSaved],
  ];
  for (const [event, listener] of listeners) model.on(event, listener);
  const timer = setInterval(tick, TICK_MS);
  watchKernel(model.widget_manager, model.get("identity")).then((found) => {
    knownTrouble ??= found;
    onSaved();
    poll();
  });

  return {
    act(action, more) {
      working = true;
      send({ action, ...more }, true);
    },
    report: (action, more) => {
      working = true;
      send({ action, ...more }, false);
    },
    ask,
    check() {
      if (!waiting.size && performance.now() - lastNews > QUIET_MS) poll();
    },
    watch(watcher) {
      watchers.add(watcher);
      watcher(health);
      return () => watchers.delete(watcher);
    },
    close() {
      clearInterval(timer);
      for (const [event, listener] of listeners) model.off(event, listener);
      failAll("the explorer was closed");
    },
  };
}
