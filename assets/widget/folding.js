// Which lines of a nest are in view, when some blocks are folded and guards are perhaps hidden.

/** @import { Selection } from "./kernel.js" */
/** @import { NestLine } from "./lines.js" */

/**
 * The lines that one line can fold away: a loop's body, or the rest of a stage that begins with its buffer.
 * @typedef {object} Block
 * @property {string} key It stays the same from state to state, as long as the loop or the stage is there.
 * @property {number} end The place of the first line after it.
 * @property {boolean} isStage Whether it is an outermost part of its stage.
 */
/** @typedef {"shown" | "dimmed" | "hidden"} Guards */

/**
 * @param {NestLine[]} lines
 * @param {number} from
 * @param {(line: NestLine) => boolean} belongs
 */
function endOfRun(lines, from, belongs) {
  let end = from + 1;
  while (end < lines.length && belongs(lines[end])) end++;
  return end;
}

/**
 * The block that each line heads, if any.
 * @param {NestLine[]} lines
 * @returns {(Block | null)[]}
 */
export function blocksOf(lines) {
  /** @type {Map<string, number>} */
  const seen = new Map(); // a loop shows twice if it both clears a sum and adds to it
  /** @type {(string | null)[]} */
  const stageAtDepth = [];
  return lines.map(({ depth, stage, loop, kind }, place) => {
    const isStage = stage !== stageAtDepth[depth - 1];
    stageAtDepth[depth] = stage;
    const opensStage = kind === "allocate" && isStage && stage !== null && lines[place - 1]?.stage !== stage;
    if (kind !== "loop" && !opensStage) return null;
    /** @param {NestLine} line */
    const belongs = (line) => line.depth > depth || (opensStage && line.depth === depth && line.stage === stage);
    const end = endOfRun(lines, place, belongs);
    const name = JSON.stringify([stage, loop]);
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return end > place + 1 ? { key: `${name}${seen.get(name)}`, end, isStage } : null;
  });
}

/**
 * The keys of the blocks that hold none of the selection. With nothing selected, the line that matters is the one
 * with most of the time, or else the deepest store.
 * @param {NestLine[]} lines
 * @param {Selection} selection
 */
export function blocksAside(lines, { stage, loops }) {
  const blocks = blocksOf(lines);
  const chosen = lines.flatMap((line, place) => {
    if (!stage || line.stage !== stage) return [];
    return !loops.length || loops.includes(line.loop ?? "") ? [[place, blocks[place]?.end ?? place + 1]] : [];
  });
  /** @param {NestLine} line */
  const weight = ({ share = 0, kind, depth }) => share * 1e6 + (kind === "store" ? depth : 0);
  const core = lines.reduce((best, line, place) => (weight(line) >= weight(lines[best]) ? place : best), 0);
  const kept = chosen.length ? chosen : [[core, blocks[core]?.end ?? core + 1]];
  return blocks.flatMap((block, place) =>
    block && !kept.some(([start, end]) => start < block.end && place < end) ? [block.key] : [],
  );
}

/**
 * The lines to draw. A folded line takes over the shares and the marks of those that it hides.
 * @param {NestLine[]} lines
 * @param {(key: string, inside: NestLine[]) => boolean} isFolded
 * @param {Guards} guards
 * @returns {NestLine[]}
 */
export function inView(lines, isFolded, guards) {
  const blocks = blocksOf(lines);
  /** @type {NestLine[]} */
  const shown = [];
  /** @type {number[]} */
  let hidden = []; // the depths of the hidden guards around a line
  for (let place = 0; place < lines.length; place++) {
    const [line, block] = [lines[place], blocks[place]];
    hidden = hidden.filter((depth) => depth < line.depth);
    if (guards === "hidden" && isLoneGuard(lines, place)) {
      const host = /** @type {NestLine} */ (shown.at(-1));
      host.share = (host.share ?? 0) + (line.share ?? 0);
      hidden.push(line.depth);
      continue;
    }
    const drawn = { ...line, depth: line.depth - hidden.length, block: block?.key };
    const inside = block ? lines.slice(place + 1, block.end) : [];
    if (block && isFolded(block.key, inside)) {
      drawn.folded = { count: inside.length, last: inside[inside.length - 1].text };
      drawn.share = inside.reduce((sum, each) => sum + (each.share ?? 0), line.share ?? 0);
      drawn.mark ||= inside.find((each) => each.mark)?.mark ?? "";
      place = block.end - 1;
    }
    shown.push(drawn);
  }
  return shown;
}

/**
 * A guard with an `else` is never hidden, since both of its branches would then seem to run.
 * @param {NestLine[]} lines
 * @param {number} place
 */
function isLoneGuard(lines, place) {
  const { kind, text, depth } = lines[place];
  if (kind !== "guard" || text === "else:") return false;
  const next = lines[endOfRun(lines, place, (line) => line.depth > depth)];
  return !(next?.depth === depth && next.text === "else:");
}
