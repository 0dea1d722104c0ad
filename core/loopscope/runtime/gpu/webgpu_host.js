// Runs and times WGSL on a browser's GPU. The explorer's page uses it, and so does an exported page.

/**
 * The source of some kernels, and for each kernel, which of its buffers it writes.
 * @typedef {{ source: string, writes: Record<string, boolean[]> }} Code
 */
/**
 * One launch. `slots` are places in a list of buffers, and `numbers` fill the kernel's `ls_given`.
 * @typedef {{ kernel: string, slots: number[], grid: number[], numbers: number[] }} Dispatch
 */
/**
 * Compiled code. `seconds` is the time of its latest run, once it has been found quick enough to run.
 * @typedef {object} Program
 * @property {Record<string, { pipeline: GPUComputePipeline, layout: GPUBindGroupLayout }>} kernels
 * @property {Map<string, number>} seconds By the launches that were made.
 */

const LIMITS = /** @type {const} */ ([
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupSizeY",
  "maxComputeWorkgroupSizeZ",
  "maxComputeWorkgroupStorageSize",
  "maxStorageBuffersPerShaderStage",
  "maxStorageBufferBindingSize",
  "maxBufferSize",
]);
// The standard's flags for what a buffer is used for, and for the stage of a shader.
const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE, QUERY_RESOLVE, COMPUTE] = [1, 4, 8, 64, 128, 512, 4];
const UNIFORM_BYTES = 256;
const MOST_DISPATCHES = 4000; // in one timing
// All in seconds. Browsers round the GPU's clock to 0.1 ms, and waiting for the GPU takes a few ms by the page's clock.
const SHORTEST_BY_GPU = 0.01;
const SHORTEST_BY_PAGE = 0.1;
const LONGEST_RUN = 2; // the screen may freeze for as long, and Windows then resets the GPU
const LONGEST_TRIAL = 0.1;

/** @param {string} reason */
const lost = (reason) => new Error(`The browser lost its GPU (${reason}). Measure again, or reload the page.`);

/** The browser's GPU. If there is none, the error says why. */
export async function openGpu() {
  if (!isSecureContext) {
    throw new Error(
      "Browsers offer WebGPU only to a secure page, and this one is not. Open it through https:// or localhost.",
    );
  }
  if (!navigator.gpu) throw new Error("This browser has no WebGPU. Use a recent Chrome, Edge, Safari or Firefox.");
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) {
    throw new Error(
      "This browser has WebGPU, but it offers no GPU. Turn on graphics acceleration in its settings. On Linux, " +
        "Chrome may also need chrome://flags/#enable-unsafe-webgpu.",
    );
  }
  const limits = Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]]));
  /** @type {GPUFeatureName[]} */
  const requiredFeatures = adapter.features.has("timestamp-query") ? ["timestamp-query"] : [];
  return new Gpu(adapter.info, limits, await adapter.requestDevice({ requiredLimits: limits, requiredFeatures }));
}

export class Gpu {
  /**
   * @param {GPUAdapterInfo} info
   * @param {Record<string, number>} limits
   * @param {GPUDevice} device
   */
  constructor(info, limits, device) {
    this.name = info.description || [info.vendor, info.architecture].filter(Boolean).join(" ") || "An unnamed GPU";
    this.isSoftware = info.isFallbackAdapter || /swiftshader|llvmpipe|basic render/i.test(this.name);
    this.limits = limits;
    this.device = device;
    this.clock = device.features.has("timestamp-query") ? device.createQuerySet({ type: "timestamp", count: 2 }) : null;
    /** @type {Error | null} */
    this.loss = null;
    device.lost.then(({ message, reason }) => {
      this.loss = lost(message.trim() || reason);
    });
  }

  /**
   * WebGPU reports most errors only when it is asked. This asks, and throws them.
   * @template Result
   * @param {() => Promise<Result>} work
   */
  async checked(work) {
    this.device.pushErrorScope("out-of-memory");
    this.device.pushErrorScope("validation");
    const [outcome] = await Promise.allSettled([work()]);
    const [invalid, full] = await Promise.all([this.device.popErrorScope(), this.device.popErrorScope()]);
    if (this.loss) throw this.loss;
    if (full) throw new Error("The browser's GPU has too little memory for this. Use smaller sizes.");
    if (invalid) throw new Error(`The browser refuses this kernel: ${invalid.message}`);
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  }

  /** @param {number} size */
  allocate(size) {
    return this.device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
  }

  /** @type {(buffer: GPUBuffer, content: BufferSource) => void} */
  upload(buffer, content) {
    this.device.queue.writeBuffer(buffer, 0, content);
  }

  /** @type {(buffer: GPUBuffer, byte: number) => void} */
  fill(buffer, byte) {
    this.upload(buffer, new Uint8Array(buffer.size).fill(byte));
  }

  /** @param {GPUBuffer} buffer */
  async download(buffer) {
    const readable = this.device.createBuffer({ size: buffer.size, usage: MAP_READ | COPY_DST });
    const encoder = this.device.createCommandEncoder();
    encoder.copyBufferToBuffer(buffer, 0, readable, 0, buffer.size);
    this.device.queue.submit([encoder.finish()]);
    try {
      await readable.mapAsync(MAP_READ);
      return readable.getMappedRange().slice(0);
    } finally {
      readable.destroy();
    }
  }

  /** @type {(code: Code) => Promise<Program>} */
  async compile({ source, writes }) {
    const { device } = this;
    const module = device.createShaderModule({ code: source });
    const kernels = Object.entries(writes).map(async ([entryPoint, written]) => {
      /** @type {GPUBufferBindingLayout[]} */
      const kinds = written.map((isWritten) => ({ type: isWritten ? "storage" : "read-only-storage" }));
      kinds.unshift({ type: "uniform", hasDynamicOffset: true });
      const entries = kinds.map((buffer, binding) => ({ binding, buffer, visibility: COMPUTE }));
      const layout = device.createBindGroupLayout({ entries });
      const pipeline = await device.createComputePipelineAsync({
        layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
        compute: { module, entryPoint },
      });
      return [entryPoint, { pipeline, layout }];
    });
    return { kernels: Object.fromEntries(await Promise.all(kernels)), seconds: new Map() };
  }

  /**
   * The seconds of one run of all the launches. They are repeated until the clock's coarseness does not count.
   * @type {(program: Program, dispatches: Dispatch[], buffers: GPUBuffer[]) => Promise<number>}
   */
  async time(program, dispatches, buffers) {
    const key = JSON.stringify([dispatches.length, dispatches.at(-1)]);
    const shortest = this.clock ? SHORTEST_BY_GPU : SHORTEST_BY_PAGE;
    const most = Math.ceil(MOST_DISPATCHES / dispatches.length);
    if (!program.seconds.has(key)) await this.refuseIfSlow(program, dispatches, buffers);
    for (let each = program.seconds.get(key) ?? Number.POSITIVE_INFINITY; ; ) {
      const times = Math.max(Math.min(Math.ceil((1.2 * shortest) / each), most), 1);
      const seconds = await this.run(program, dispatches, buffers, times);
      each = Math.max(seconds, 1e-4) / times;
      program.seconds.set(key, each);
      if (seconds >= shortest || times === most) return each;
    }
  }

  /**
   * Runs ever more of each launch's blocks, until it can tell how long all would take.
   * @type {(program: Program, dispatches: Dispatch[], buffers: GPUBuffer[]) => Promise<void>}
   */
  async refuseIfSlow(program, dispatches, buffers) {
    /** @type {Map<string, Dispatch[]>} */
    const alike = new Map();
    for (const each of dispatches) {
      const key = `${each.kernel} ${each.grid}`;
      if (!alike.get(key)?.push(each)) alike.set(key, [each]);
    }
    let total = 0;
    for (const group of alike.values()) {
      const typical = group[group.length >> 1]; // the first launches of a wavefront do little
      const blocks = count(typical.grid);
      await this.run(program, [{ ...typical, grid: [1, 1, 1] }], buffers, 1); // a driver may compile only now
      for (let [wanted, before] = [1, Number.POSITIVE_INFINITY]; ; wanted *= 4) {
        const grid = someOf(typical.grid, wanted);
        const seconds = await this.run(program, [{ ...typical, grid }], buffers, 1);
        const estimate = (seconds * group.length * blocks) / count(grid);
        // While more blocks take no longer, the GPU still has idle cores, and the estimate is too high.
        const isTelling = seconds > 4 * LONGEST_TRIAL || (seconds > LONGEST_TRIAL && seconds > 2 * before);
        before = seconds;
        if (count(grid) < blocks && !isTelling && !(seconds > 1e-3 && estimate < LONGEST_TRIAL)) continue;
        total += estimate;
        break;
      }
      if (total > LONGEST_RUN) {
        throw new Error(
          `This would keep the GPU for an estimated ${Number(total.toPrecision(2))} s or more, judging by a small launch. ` +
            `It also draws your screen, so the limit is ${LONGEST_RUN} s.\nBind more loops, or use smaller sizes.`,
        );
      }
    }
  }

  /**
   * Makes the launches so many times, and gives the seconds that all of that took.
   * @type {(program: Program, dispatches: Dispatch[], buffers: GPUBuffer[], times: number) => Promise<number>}
   */
  async run({ kernels }, dispatches, buffers, times) {
    const { device, clock } = this;
    const longest = dispatches.reduce((most, { numbers }) => Math.max(most, numbers.length), 0);
    const stride = Math.ceil((4 * longest) / UNIFORM_BYTES) * UNIFORM_BYTES;
    const numbers = new Int32Array((dispatches.length * stride) / 4);
    const given = device.createBuffer({ size: numbers.byteLength, usage: UNIFORM | COPY_DST });
    const ticks = device.createBuffer({ size: 16, usage: QUERY_RESOLVE | COPY_SRC });
    /** @type {Map<string, GPUBindGroup>} */
    const known = new Map();
    const groups = dispatches.map(({ kernel, slots, numbers: own }, place) => {
      numbers.set(own, (place * stride) / 4);
      const bound = [{ buffer: given, size: stride }, ...slots.map((slot) => ({ buffer: buffers[slot] }))];
      const entries = bound.map((resource, binding) => ({ binding, resource }));
      const key = `${kernel} ${slots}`;
      known.set(key, known.get(key) ?? device.createBindGroup({ layout: kernels[kernel].layout, entries }));
      return known.get(key);
    });
    this.upload(given, numbers);
    const encoder = device.createCommandEncoder();
    const timestampWrites = clock
      ? { querySet: clock, beginningOfPassWriteIndex: 0, endOfPassWriteIndex: 1 }
      : undefined;
    const pass = encoder.beginComputePass({ timestampWrites });
    for (let turn = 0; turn < times; turn++) {
      dispatches.forEach(({ kernel, grid: [x, y, z] }, place) => {
        pass.setPipeline(kernels[kernel].pipeline);
        pass.setBindGroup(0, groups[place] ?? null, [place * stride]);
        pass.dispatchWorkgroups(x, y, z);
      });
    }
    pass.end();
    if (clock) encoder.resolveQuerySet(clock, 0, 2, ticks, 0);
    const commands = encoder.finish();
    await device.queue.onSubmittedWorkDone();
    const start = performance.now();
    device.queue.submit([commands]);
    const [first, last] = new BigUint64Array(await this.download(ticks));
    const waited = (performance.now() - start) / 1000;
    for (const each of [given, ticks]) each.destroy();
    const counted = Number(last - first) / 1e9;
    // A clock that stands still, or that a change of the GPU's power state has upset, is not asked again.
    if (clock && (counted < 0 || counted > waited + 0.02 || (counted === 0 && waited > 1))) this.clock = null;
    return this.clock ? counted : waited;
  }
}

/** @param {number[]} grid */
const count = ([x, y, z]) => x * y * z;

/**
 * The start of a grid, with about so many blocks.
 * @type {(grid: number[], blocks: number) => number[]}
 */
function someOf([x, y, z], blocks) {
  return [Math.min(blocks, x), Math.min(Math.ceil(blocks / x), y), Math.min(Math.ceil(blocks / (x * y)), z)];
}
