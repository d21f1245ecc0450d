// A strip with the whole recording, which shows where the stretch on show lies and moves it.
import { byId, freshCanvas, themeColor } from "./dom.js";
import { allLanes, data } from "./model.js";
import { onChange, showsAll, showStretch, spanNs, state } from "./state.js";

const OVERVIEW_HEIGHT = 16;
const MIN_WINDOW_WIDTH = 3;

/** @param {number} ns */
function overviewX(ns) {
  return ((ns - data.fromNs) / (data.toNs - data.fromNs || 1)) * state.width;
}

/** For each pixel, how many launches ran in it on average. */
function measureActivity() {
  const busy = new Float32Array(state.width);
  for (const { source, tracks } of allLanes) {
    for (const track of source.kind === "stream" ? tracks : []) {
      track.start.forEach((startNs, i) => {
        const [left, right] = [overviewX(startNs), overviewX(track.end[i])];
        for (let x = Math.max(Math.floor(left), 0); x < right && x < state.width; x++)
          busy[x] += (Math.min(right, x + 1) - Math.max(left, x)) * (track.busy?.[i] ?? 1);
      });
    }
  }
  return busy;
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Float32Array} busy
 */
function drawOverview(canvas, busy) {
  const context = freshCanvas(canvas, state.width, OVERVIEW_HEIGHT);
  context.fillStyle = themeColor("idle");
  busy.forEach((launches, x) => {
    const tall = Math.ceil((OVERVIEW_HEIGHT - 4) * Math.min(launches / data.gpus.length, 1));
    context.fillRect(x, OVERVIEW_HEIGHT - 2 - tall, 1, tall);
  });
  if (showsAll()) return;
  const left = overviewX(state.fromNs);
  const width = Math.max(overviewX(state.toNs) - left, MIN_WINDOW_WIDTH);
  context.fillStyle = themeColor("accent-wash");
  context.strokeStyle = themeColor("accent");
  context.lineWidth = 2;
  context.fillRect(left, 0, width, OVERVIEW_HEIGHT);
  context.strokeRect(left, 1, width, OVERVIEW_HEIGHT - 2);
}

export function mountOverview() {
  const canvas = /** @type {HTMLCanvasElement} */ (byId("overview"));
  let busy = new Float32Array();
  /** @param {PointerEvent} event */
  const follow = (event) => {
    if (event.buttons !== 1) return;
    const middleNs = data.fromNs + (event.offsetX / state.width) * (data.toNs - data.fromNs);
    canvas.setPointerCapture(event.pointerId);
    showStretch(middleNs - spanNs() / 2, middleNs + spanNs() / 2);
  };
  onChange(["width"], () => (busy = measureActivity()));
  onChange(["fromNs", "width", "dark"], () => drawOverview(canvas, busy));
  canvas.addEventListener("pointerdown", follow);
  canvas.addEventListener(
    "pointermove",
    (event) => canvas.hasPointerCapture(event.pointerId) && follow(event),
  );
}
