// Kernel lanes. Marks too narrow to see are gathered by pixel, as tall as that pixel was busy.
import { byId, definitions, freshCanvas, h, note, swatch, themeColor } from "./dom.js";
import { formatCount, formatMetric, formatShare, formatTime } from "./format.js";
import { allLanes, cells, data, firstAfter, gapsOf, labelColors, labelNames } from "./model.js";
import { drawGaps, gapAt } from "./ruler.js";
import { onChange, spanNs, state, timeAt, xOf } from "./state.js";

const MIN_MARK_WIDTH = 2;
const MIN_NAMED_WIDTH = 30;
const MIN_NAMED_HEIGHT = 12;
const MAX_LANE_HEIGHT = 4000;
const DIMMED = 0.2;
const INK = "#10161f";

/** @typedef {{lane: Lane, canvas: HTMLCanvasElement, trackHeight: number}} LaneView */

/** @type {LaneView[]} */
const laneViews = [];

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number} label
 * @param {boolean} lit
 */
function useColor(context, label, lit) {
  context.fillStyle = labelColors[label];
  context.globalAlpha = state.row < 0 || lit ? 1 : DIMMED;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Track} track
 * @param {number} i
 * @param {number} height
 */
function drawMark(context, track, i, height) {
  const left = Math.max(xOf(track.start[i]), 0);
  const width = Math.min(xOf(track.end[i]), state.width) - left;
  const tall = Math.max(height * (track.busy?.[i] ?? 1), 1);
  useColor(context, track.label[i], track.label[i] === state.row);
  context.fillRect(left, height - tall, width > 4 ? width - 0.5 : width, tall);
  if (track.busy || width < MIN_NAMED_WIDTH || height < MIN_NAMED_HEIGHT) return;
  context.save();
  context.beginPath();
  context.rect(left, 0, width - 3, height);
  context.clip();
  context.fillStyle = INK;
  context.fillText(labelNames[track.label[i]], left + 4, height / 2);
  context.restore();
}

/**
 * @param {CanvasRenderingContext2D} context with the track's top at y = 0
 * @param {Track} track
 * @param {number} height
 */
function drawTrack(context, track, height) {
  const perNs = state.width / spanNs();
  const busy = new Float32Array(state.width);
  const longest = new Float32Array(state.width).fill(-1);
  const labels = new Uint16Array(state.width);
  const lit = new Uint8Array(state.width);
  for (let i = firstAfter(track, state.fromNs - 1); track.start[i] < state.toNs; i++) {
    const left = (track.start[i] - state.fromNs) * perNs;
    const right = (track.end[i] - state.fromNs) * perNs;
    if (right - left >= MIN_MARK_WIDTH) {
      drawMark(context, track, i, height);
      continue;
    }
    for (let x = Math.max(Math.floor(left), 0); x <= right && x < state.width; x++) {
      const part = (Math.min(right, x + 1) - Math.max(left, x)) * (track.busy?.[i] ?? 1);
      busy[x] += part;
      if (track.label[i] === state.row) lit[x] = 1;
      if (part <= longest[x]) continue;
      longest[x] = part;
      labels[x] = track.label[i];
    }
  }
  busy.forEach((share, x) => {
    if (longest[x] < 0) return;
    const tall = lit[x] ? height : Math.max(height * Math.min(share, 1), Math.min(height, 3));
    useColor(context, lit[x] ? state.row : labels[x], lit[x] > 0);
    context.fillRect(x, height - tall, 1, tall);
  });
}

/** @param {LaneView} view */
function drawLane({ lane, canvas, trackHeight }) {
  const height = trackHeight * lane.tracks.length;
  const context = freshCanvas(canvas, state.width, height);
  if (lane.source.kind === "stream") drawGaps(context, gapsOf(lane.source.gpu, "launches"), height);
  for (const track of lane.tracks) {
    drawTrack(context, track, trackHeight > 4 ? trackHeight - 1 : trackHeight);
    context.translate(0, trackHeight);
  }
}

/**
 * Binned lanes name only each bin's longest launch, so the selected kernel gets a lane of its own.
 * @param {HTMLCanvasElement} canvas
 */
function drawSelectedBins(canvas) {
  const height = 14;
  const context = freshCanvas(canvas, state.width, height);
  context.fillStyle = labelColors[state.row] ?? themeColor("accent");
  cells.row.forEach((row, i) => {
    if (row !== state.row) return;
    const left = xOf(cells.start[i]);
    const right = xOf(cells.start[i] + (data.cells.binNs || cells.timeNs[i]));
    context.fillRect(left, 0, Math.max(right - left, 1), height);
  });
}

/** @param {PackedLane} source */
function laneTitle({ kind, owner, gpu, number }) {
  const owners = new Set(data.lanes.map((lane) => lane.owner));
  const device = data.gpus.find(({ index }) => index === gpu);
  const what = { stream: "stream", ranges: "NVTX, thread", calls: "calls, thread" }[kind];
  return [
    owners.size > 1 && owner,
    device && (data.gpuCount > 1 || owners.size === 1) && `GPU ${device.label}`,
    number < 0 ? `${what}s (the rest)` : `${what} ${number}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/**
 * @param {string} title
 * @param {HTMLCanvasElement} canvas
 */
function addLine(title, canvas) {
  return byId("lanes").appendChild(
    h("div", { class: "line" }, h("div", { class: "gutter", title }, title), canvas),
  );
}

/** By process, and its streams by number before the host's lanes. */
function orderedLanes() {
  const owners = [...new Set(data.lanes.map((lane) => lane.owner))];
  return [...allLanes].sort(
    ({ source: a }, { source: b }) =>
      owners.indexOf(a.owner) - owners.indexOf(b.owner) ||
      Number(a.gpu < 0) - Number(b.gpu < 0) ||
      a.gpu - b.gpu ||
      a.number - b.number,
  );
}

export function mountLanes() {
  if (data.lanes.some((lane) => lane.kind === "stream" && lane.binNs)) {
    const canvas = h("canvas");
    const line = addLine("Selected kernel ran in", canvas);
    onChange(["row", "fromNs", "width"], () => {
      line.hidden = state.row < 0;
      if (!line.hidden) drawSelectedBins(canvas);
    });
  }
  for (const lane of orderedLanes()) {
    const count = lane.tracks.length;
    const roomy = allLanes.length <= 2 && count === 1 ? 40 : 22;
    const trackHeight = Math.min(
      count <= 2 ? roomy : count <= 12 ? 15 : 4,
      MAX_LANE_HEIGHT / count,
    );
    const view = { lane, canvas: h("canvas", { "data-tracks": count }), trackHeight };
    addLine(laneTitle(lane.source), view.canvas);
    laneViews.push(view);
  }
  if (!allLanes.length) byId("curves").after(note("No launches were recorded here."));
  onChange(["row", "fromNs", "width", "dark"], () => laneViews.forEach(drawLane));
}

/**
 * The mark under the pointer: of several in one pixel, the longest, which gave it its colour.
 * @param {MouseEvent} event
 * @param {number} x
 */
export function markAt(event, x) {
  const view = laneViews.find(({ canvas }) => canvas === event.target);
  const track = view?.lane.tracks[Math.floor(event.offsetY / view.trackHeight)];
  if (!track) return null;
  let best = null;
  for (let i = firstAfter(track, timeAt(x - 0.5)); track.start[i] < timeAt(x + 1); i++) {
    const lengthNs = track.end[i] - track.start[i];
    if (best && lengthNs <= best.lengthNs) continue;
    best = { label: track.label[i], startNs: track.start[i], lengthNs, busy: track.busy?.[i] };
  }
  return best;
}

/**
 * A launch's own figures where the page has them, else its kernel's.
 * @param {number} row
 * @param {number} startNs
 */
function launchFigures(row, startNs) {
  const cell = data.cells.binNs
    ? -1
    : cells.start.findIndex((ns, i) => ns === startNs && cells.row[i] === row);
  const entries = data.cells.metrics.map((metric, column) => {
    const value =
      cell < 0 ? (data.rows[row].figures[metric]?.[0] ?? null) : cells.values[column][cell];
    /** @type {[string, string]} */
    const entry = [data.metrics[metric].title, formatMetric(value, data.metrics[metric])];
    return entry;
  });
  const source =
    cell < 0
      ? "Means over all launches of this kernel."
      : "This launch's estimated share of the samples.";
  return entries.length ? [definitions(entries), note(source)] : null;
}

/**
 * @param {MouseEvent} event
 * @param {number} x
 * @returns {Content}
 */
export function describeLane(event, x) {
  const source = laneViews.find(({ canvas }) => canvas === event.target)?.lane.source;
  const mark = markAt(event, x);
  if (!source) return null;
  if (!mark) {
    const gap = source.kind === "stream" && gapAt(gapsOf(source.gpu, "launches"), timeAt(x));
    return gap ? h("p", { class: "warn" }, gap.text) : note("Nothing ran here.");
  }
  const row = data.rows[mark.label];
  const name = h("p", {}, swatch(labelColors[mark.label]), h("b", {}, labelNames[mark.label]));
  if (mark.busy !== undefined)
    return [
      h(
        "p",
        {},
        `Busy for ${formatShare(mark.busy, 1)} of these ${formatTime(mark.lengthNs)}. The longest:`,
      ),
      name,
    ];
  const blocks = row?.blocks ? ` · ${formatCount(row.blocks)} blocks` : "";
  return [
    name,
    h("p", {}, formatTime(mark.lengthNs), blocks),
    row ? launchFigures(mark.label, mark.startNs) : null,
  ];
}
