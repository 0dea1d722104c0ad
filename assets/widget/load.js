// Loads the page's modules in the browser, with no build step and no server.
//
// anywidget takes one text. `resources.py` makes it of this file and a call of `start` with the text of every other
// module. Each module gets an address in the browser's memory, and its imports are pointed at those addresses.

/** @import { TabModules } from "./panels/tab.js" */

/** @type {Record<string, string>} */
const PACKAGES = {
  "@dagrejs/dagre": "vendor/dagre/dagre.mjs",
  "loopscope/webgpu": "webgpu_host.js",
  preact: "vendor/preact/preact.mjs",
  "preact/hooks": "vendor/preact/hooks.mjs",
};
const IMPORT = /^(import\b[^";(]*)"([^"]+)"/gm;

/**
 * The path of the module that `importer` means by `name`.
 * @param {string} name
 * @param {string} importer
 */
const resolve = (name, importer) => PACKAGES[name] ?? new URL(name, `file:///${importer}`).pathname.slice(1);

/**
 * @param {Record<string, string>} sources The text of each module, by its path in this folder.
 */
async function load(sources) {
  /** @type {Map<string, string>} */
  const addresses = new Map();

  /** @type {(path: string, importers: string[]) => string} */
  const addressOf = (path, importers) => {
    const known = addresses.get(path);
    if (known) return known;
    const chain = [...importers, path];
    if (importers.includes(path)) throw new Error(`These modules import each other: ${chain.join(" → ")}`);
    if (!(path in sources)) throw new Error(`There is no such module: ${chain.join(" → ")}`);
    const text = sources[path].replace(
      IMPORT,
      (_, start, name) => `${start}"${addressOf(resolve(name, path), chain)}"`,
    );
    const label = `\n//# sourceURL=blob:loopscope/${path}`; // so that an error's stack names the file
    const address = URL.createObjectURL(new Blob([text, label], { type: "text/javascript" }));
    addresses.set(path, address);
    return address;
  };

  /** @param {string} path */
  const imported = async (path) => import(addressOf(path, []));

  /** @type {TabModules} */
  const tabs = {};
  /** @param {string} path */
  const addTab = async (path) => {
    // A tab that cannot be loaded shows why when it is opened, and the rest of the page works.
    tabs[path.slice("tabs/".length, -".js".length)] = await imported(path).catch((error) => ({ error }));
  };

  try {
    const tabPaths = Object.keys(sources).filter((path) => path.startsWith("tabs/"));
    /** @type {[typeof import("./explorer.js"), typeof import("./jupyter.js"), ...unknown[]]} */
    const [explorer, jupyter] = await Promise.all([
      imported("explorer.js"),
      imported("jupyter.js"),
      ...tabPaths.map(addTab),
    ]);
    return { ...explorer.widget(tabs), jupyter };
  } finally {
    for (const address of addresses.values()) URL.revokeObjectURL(address);
  }
}

/**
 * Returns the widget at once, and loads the modules meanwhile. If it waited for them on a slow machine, anywidget would
 * give up after 2 seconds, and then drop every message from Python.
 * @param {Record<string, string>} sources
 */
export function start(sources) {
  const loading = load(sources);
  return {
    /**
     * anywidget calls this even for a widget that is not shown.
     * @param {{ model: { widget_manager?: import("./jupyter.js").Manager } }} widget
     */
    initialize({ model }) {
      loading.then(({ jupyter }) => jupyter.showMissedWidgets(model.widget_manager));
    },
    /** @param {Parameters<Awaited<typeof loading>["render"]>[0]} view */
    render: async (view) => (await loading).render(view),
  };
}
