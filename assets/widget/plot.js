// Draws a Plotly figure. plotly.js comes from the kernel, once for the whole page, when the first figure is shown.

import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

/** @import { Kernel } from "./kernel.js" */

/** @typedef {{ data: object[], layout: { margin?: object, yaxis?: object } }} Figure As `panels/figures.py` makes it. */
/**
 * @typedef {object} Plotly The part of plotly.js that is used.
 * @property {(node: Element, data: object[], layout: object, config: object) => Promise<unknown>} react
 * @property {(node: Element) => void} purge
 */
/** @typedef {{ points: { customdata?: unknown }[], event?: MouseEvent }} Click */
/** @typedef {HTMLElement & { data?: object[], on: (event: string, listener: (click: Click) => void) => void }} PlotNode */
/** @typedef {{ ui: Kernel, figure: Figure, patient?: boolean, pick?: (customdata: unknown) => void }} PlotProps */

const DELAY_MS = 60; // drawing takes a while, so the nest is painted first and quick changes are merged
const LOW = 16; // lines of text
const PATIENT_MS = 1500; // for a figure that a timing is about to replace, since drawing would slow and disturb that
const CONFIG = { displayModeBar: false, doubleClick: false, typesetMath: false };
const shared = /** @type {{ loopscopePlotly?: Promise<Plotly> }} */ (globalThis); // by all explorers on the page

/**
 * @param {Kernel} kernel
 * @returns {Promise<Plotly>}
 */
async function fetchPlotly(kernel) {
  const { buffers, failure } = await kernel.ask("plotly");
  if (failure) throw new Error(failure);
  // As a module with its own `module`, it meets neither RequireJS nor another copy of Plotly.
  const opening = "const module = {exports: {}}, exports = module.exports, define = undefined;\n";
  const parts = [opening, buffers[0], "\n;export default module.exports;"];
  const address = URL.createObjectURL(new Blob(parts, { type: "text/javascript" }));
  try {
    return (await import(address)).default;
  } finally {
    URL.revokeObjectURL(address);
  }
}

/**
 * If the explorer that asked first has failed or gone, this one asks for itself.
 * @param {Kernel} kernel
 * @returns {Promise<Plotly>}
 */
async function loadPlotly(kernel) {
  const asksItself = !shared.loopscopePlotly;
  shared.loopscopePlotly ??= fetchPlotly(kernel);
  const loading = shared.loopscopePlotly;
  try {
    return await loading;
  } catch (error) {
    if (shared.loopscopePlotly === loading) shared.loopscopePlotly = undefined;
    if (asksItself) throw error;
    return loadPlotly(kernel);
  }
}

/**
 * In a low pane, a legend above the plot would take a third of its height, and ticks would overlap.
 * @param {Figure["layout"]} layout
 */
const lowLayout = ({ margin, yaxis }) => ({
  legend: { x: 1.01, y: 1 },
  margin: { ...margin, t: 14, b: 0 },
  yaxis: { ...yaxis, nticks: 4 },
});

/**
 * @param {PlotNode} node
 * @param {{ current: PlotProps }} latest
 */
async function draw(node, latest) {
  if (!node.offsetWidth) return; // it is out of view, and is drawn when it gets a size
  const plotly = await loadPlotly(latest.current.ui).catch((error) => {
    node.textContent = `The plot cannot be drawn: ${error.message}`;
  });
  if (!plotly || !node.offsetWidth) return;
  const first = !node.data;
  if (first) node.textContent = "";
  const { data, layout } = structuredClone(latest.current.figure);
  const { fontFamily, fontSize } = getComputedStyle(node);
  const font = { family: fontFamily, size: 0.9 * parseFloat(fontSize) };
  const [width, height] = [node.clientWidth, node.clientHeight];
  const isLow = height < LOW * font.size && width > 3 * height;
  await plotly.react(node, data, { ...layout, ...(isLow && lowLayout(layout)), font, width, height }, CONFIG);
  if (!first || !node.data) return;
  node.on("plotly_click", ({ points: [{ customdata }], event }) => {
    const isSecondClick = (event?.detail ?? 0) > 1;
    if (customdata !== undefined && !isSecondClick) latest.current.pick?.(customdata);
  });
}

/** @param {PlotProps} props `pick` is given the `customdata` of a point that is clicked. */
export function Plot(props) {
  const ref = useRef(/** @type {PlotNode | null} */ (null));
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    const node = /** @type {PlotNode} */ (ref.current);
    let timer = 0;
    // An observer also reports the size that it finds at first, which draws the new figure.
    const observer = new ResizeObserver(() => {
      clearTimeout(timer);
      timer = setTimeout(() => draw(node, latest), props.patient ? PATIENT_MS : DELAY_MS);
    });
    observer.observe(node);
    return () => {
      observer.disconnect();
      clearTimeout(timer);
    };
  }, [props.figure]);

  useLayoutEffect(() => {
    const node = /** @type {PlotNode} */ (ref.current);
    return () => {
      if (node.data) shared.loopscopePlotly?.then((plotly) => plotly.purge(node));
    };
  }, []);

  return h("div", { class: "ls-plot", ref });
}
