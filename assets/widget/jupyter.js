// What the page does with Jupyter's own objects, where it can reach them. Other front ends work without any of it.

/** @typedef {Record<string, string | string[]>} Bundle One output of a cell, in each of its formats. */
/**
 * @typedef {object} Outputs
 * @property {number} length
 * @property {(place: number) => { data: Bundle, metadata: { loopscope?: string }, toJSON: () => object }} get
 * @property {(place: number, output: object) => void} set
 */
/**
 * @typedef {object} Widget ipywidgets' model, of which anywidget hands us only a part.
 * @property {boolean} [comm_live]
 * @property {object} [views]
 * @property {{ on_msg: (listener: (message: object) => unknown) => void }} [comm]
 * @property {(message: object) => Promise<void>} [_handle_comm_msg]
 */
/**
 * @typedef {object} Manager
 * @property {(id: string) => Promise<Widget>} [get_model]
 * @property {{ id: string, status: string, connectionStatus: string } | null} [kernel]
 * @property {(id: string) => boolean} [has_model]
 * @property {boolean} [restoredStatus]
 * @property {{ model: { dirty: boolean, cells: Iterable<{ outputs?: Outputs }> } } | null} [context]
 */

const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";
const GRACE_MS = 1000;

/** @param {Manager | undefined} manager */
function* outputsOf(manager) {
  for (const { outputs } of manager?.context?.model?.cells ?? []) {
    for (let place = 0; outputs && place < outputs.length; place++) yield { outputs, place };
  }
}

/**
 * After a reload, JupyterLab looks for each output's widget every tenth of a second, for two seconds. It does not look
 * after the last pause, so if a busy browser restores the widgets during that pause, they are "not found" for good.
 * Putting such an output back makes JupyterLab look again. It is blanked first, so that it gets a new place on the
 * page: a search that is still asleep would write its error over the old one.
 * @param {Manager | undefined} manager
 */
export async function showMissedWidgets(manager) {
  do await new Promise((resolve) => setTimeout(resolve, GRACE_MS));
  while (manager?.context && manager.restoredStatus === false);
  for (const { outputs, place } of [...outputsOf(manager)]) {
    const output = outputs.get(place);
    const id = /** @type {{ model_id?: string } | undefined} */ (output?.data[WIDGET_VIEW])?.model_id;
    const widget = id && manager?.has_model?.(id) && (await manager.get_model?.(id));
    const notebook = manager?.context?.model;
    if (!widget || !notebook || Object.keys(widget.views ?? {}).length) continue;
    const [wasDirty, content] = [notebook.dirty, output.toJSON()];
    outputs.set(place, { output_type: "display_data", data: { "text/plain": "" }, metadata: {} });
    outputs.set(place, content);
    notebook.dirty = wasDirty;
  }
}

/**
 * anywidget gives a widget two seconds to load. If the browser is too busy for that, it still draws the widget, but
 * for ever after it throws away each message from Python. In that case we hand them to the class that it extends.
 * @param {Widget} widget
 */
async function restoreHearing(widget) {
  try {
    await widget._handle_comm_msg?.({ content: { data: { method: "none" } } });
  } catch {
    const extended = Object.getPrototypeOf(Object.getPrototypeOf(widget));
    widget.comm?.on_msg((message) => extended._handle_comm_msg.call(widget, message));
  }
}

/**
 * @param {Manager | undefined} manager
 * @param {string} id The widget's.
 * @returns {Promise<() => "gone" | "offline" | null>} A function that says what is known to be wrong with the kernel.
 */
export async function watchKernel(manager, id) {
  const first = manager?.kernel?.id;
  /** @type {Widget | undefined} */
  let widget;
  try {
    widget = await manager?.get_model?.(id);
  } catch {
    // Some front ends refuse to hand it out.
  }
  if (widget) await restoreHearing(widget);
  return () => {
    if (manager?.context === null) return "gone"; // the notebook was closed
    const kernel = manager?.kernel;
    if (widget?.comm_live === false || (first && (kernel?.id !== first || kernel?.status === "dead"))) return "gone";
    return ["connecting", "disconnected"].includes(kernel?.connectionStatus ?? "") ? "offline" : null;
  };
}

/**
 * Puts the last nest and plot into the notebook. Python does that too, but JupyterLab ignores it after a reload.
 * @param {Manager | undefined} manager
 * @param {Record<string, Bundle>} saved By the name in each output's metadata.
 */
export function updateSavedOutputs(manager, saved) {
  for (const { outputs, place } of outputsOf(manager)) {
    const { data: old, metadata } = outputs.get(place);
    const data = saved[metadata.loopscope ?? ""];
    if (data && Object.keys(data).some((kind) => [old[kind]].flat().join("") !== data[kind])) {
      outputs.set(place, { output_type: "display_data", data, metadata: { loopscope: metadata.loopscope } });
    }
  }
}
