// How the page talks to Python. `widget.py` is the other end.

/**
 * The part of anywidget's model that the page uses. A trait is a value that Python keeps up to date in the page.
 * @template Traits
 * @typedef {object} Model
 * @property {<Name extends keyof Traits>(name: Name) => Traits[Name]} get
 * @property {(message: object) => void} send
 * @property {(event: string, listener: Listener) => void} on
 * @property {(event: string, listener: Listener) => void} off
 */

/** @typedef {(message: { token: string, failure?: string }, buffers?: BlobPart[]) => void} Listener */

/**
 * What Python adds to its answer, for each kind of request.
 * @typedef {object} Answers
 * @property {{ name: string }} export
 * @property {{ lines: import("./lines.js").NestLine[], python: string }} preview
 * @property {object} plotly
 */

/**
 * @typedef {object} Kernel
 * @property {(action: string, more?: object) => void} act Runs the function of that name in `state/actions/`.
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

const PATIENCE_MS = 60_000; // a request to a kernel that has gone is never answered

/**
 * @template Traits
 * @param {Model<Traits>} model
 * @returns {Kernel & { close: () => void }}
 */
export function connect(model) {
  /** @type {Map<string, (answer: object) => void>} */
  const waiting = new Map();

  /** @type {Listener} */
  const receive = ({ token, ...answer }, buffers = []) => {
    waiting.get(token)?.({ ...answer, buffers });
    waiting.delete(token);
  };

  model.on("msg:custom", receive);
  return {
    act: (action, more) => model.send({ action, ...more }),
    ask: (request, more) =>
      new Promise((resolve) => {
        const token = Math.random().toString(36);
        waiting.set(token, /** @type {(answer: object) => void} */ (resolve));
        setTimeout(() => receive({ token, failure: "the kernel does not answer" }), PATIENCE_MS);
        model.send({ request, token, ...more });
      }),
    close() {
      model.off("msg:custom", receive);
      for (const token of [...waiting.keys()]) receive({ token, failure: "the explorer was closed" });
    },
  };
}
