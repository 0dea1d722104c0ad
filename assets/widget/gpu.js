// Lends this browser's GPU to Python, which sends jobs and checks their results. `runtime/gpu/pages.py` is the other end.

import { openGpu } from "loopscope/webgpu";

/** @import { Code, Dispatch, Gpu, Program } from "loopscope/webgpu" */
/** @import { Listener, Model } from "./kernel.js" */

/**
 * Each has the number of the buffer or the program that it is about.
 * @typedef {["allocate" | "fill", number, number] | ["upload", number, string] | ["download", number] |
 *   ["compile", number, Code] | ["time", number, { dispatches: Dispatch[], buffers: number[] }]} Operation
 */
/**
 * @typedef {object} Job
 * @property {string} gpu The page that it is for.
 * @property {number} job
 * @property {number} owner The process that numbers the objects.
 * @property {number[]} alive Those of its objects that are still in use.
 * @property {number[]} ended Processes that are gone.
 * @property {Operation[]} operations
 * @property {string[]} arrays The keys of the arrays that come with the message.
 * @property {string[]} held The keys of all the arrays to keep.
 */

const PIECE_BYTES = 4 << 20; // Jupyter's server takes messages of up to 10 MB
const HEARTBEAT_MS = 1000;

/**
 * Asks for the GPU only once it is the target. Returns a function that ends the lending.
 * @param {Model<{ toolbar: import("./panels/toolbar.js").Data }>} model
 */
export function lendGpu(model) {
  const page = Math.random().toString(36);
  /** @type {Map<number, Map<number, GPUBuffer | Program>>} By owner and by number. */
  const objects = new Map();
  /** @type {Map<string, BufferSource>} */
  const arrays = new Map();
  /** @type {Gpu | null} */
  let gpu = null;
  let [isOffered, latestJob, queue] = [false, 0, Promise.resolve()];

  /** @type {(message: object, buffers?: ArrayBuffer[]) => void} */
  const tell = (message, buffers) => {
    try {
      model.send({ gpu: page, ...message }, undefined, buffers);
    } catch {} // the kernel is gone, which `kernel.js` tells the user
  };

  const offer = async () => {
    const toolbar = model.get("toolbar");
    if (isOffered || !("wants_gpu" in toolbar && toolbar.wants_gpu)) return;
    isOffered = true;
    try {
      gpu = await openGpu();
      tell({ offer: { name: gpu.name, is_software: gpu.isSoftware, limits: gpu.limits } });
    } catch (error) {
      tell({ offer: { trouble: /** @type {Error} */ (error).message } });
    }
  };

  /** @type {(owner: number, alive: number[]) => void} */
  const freeAllBut = (owner, alive) => {
    for (const [number, object] of objects.get(owner) ?? []) {
      if (alive.includes(number)) continue;
      if ("destroy" in object) object.destroy();
      objects.get(owner)?.delete(number);
    }
  };

  /** @type {(on: Gpu, job: Job) => Promise<number | ArrayBuffer>} What the last operation gives. */
  const perform = async (on, { owner, operations }) => {
    const own = objects.get(owner) ?? new Map();
    objects.set(owner, own);
    /** @type {<Value>(value: Value | undefined) => Value} */
    const present = (value) => {
      if (!value) throw new Error("The browser lost its GPU, and what was on it. Measure again.");
      return value;
    };
    /** @param {number} number */
    const object = (number) => present(own.get(number));
    for (const operation of operations) {
      const [name, number, argument] = operation;
      if (name === "allocate") own.set(number, on.allocate(argument));
      else if (name === "compile") own.set(number, await on.compile(argument));
      else if (name === "fill") on.fill(object(number), argument);
      else if (name === "upload") on.upload(object(number), present(arrays.get(argument)));
      else if (name === "time") return on.time(object(number), argument.dispatches, argument.buffers.map(object));
      else return on.download(object(number));
    }
    return 0;
  };

  /** @type {(job: Job, buffers: BufferSource[]) => Promise<void>} */
  const answer = async (job, buffers) => {
    for (const key of arrays.keys()) if (!job.held.includes(key)) arrays.delete(key);
    for (const [place, key] of job.arrays.entries()) arrays.set(key, buffers[place]);
    for (const owner of job.ended) freeAllBut(owner, []);
    freeAllBut(job.owner, job.alive);
    try {
      if (!gpu || gpu.loss) {
        objects.clear();
        gpu = await openGpu();
      }
      const on = gpu;
      const result = await on.checked(() => perform(on, job));
      if (typeof result === "number") return tell({ job: job.job, done: true, seconds: result });
      for (let start = 0; start < result.byteLength; start += PIECE_BYTES) {
        tell({ job: job.job }, [result.slice(start, start + PIECE_BYTES)]);
      }
      tell({ job: job.job, done: true });
    } catch (error) {
      tell({ job: job.job, done: true, failure: /** @type {Error} */ (error).message });
    }
  };

  /** @type {Listener} */
  const receive = (message, buffers = []) => {
    const job = /** @type {Job} */ (/** @type {unknown} */ (message));
    if (job.gpu !== page || job.job <= latestJob) return;
    latestJob = job.job;
    const heartbeat = setInterval(() => tell({ job: job.job }), HEARTBEAT_MS);
    queue = queue
      .then(() => answer(job, /** @type {BufferSource[]} */ (buffers)))
      .finally(() => clearInterval(heartbeat));
  };

  const leave = () => isOffered && tell({ left: true });
  model.on("msg:custom", receive);
  model.on("change:toolbar", offer);
  addEventListener("pagehide", leave);
  offer();
  return () => {
    model.off("msg:custom", receive);
    model.off("change:toolbar", offer);
    removeEventListener("pagehide", leave);
    leave();
    gpu?.device.destroy();
  };
}
