// The Roofline tab: each kernel's FLOP/s against its FLOP for each byte of DRAM traffic.
import { h, note, svg } from "./dom.js";
import { formatTime, formatValue } from "./format.js";
import { data, labelColors, rowValue } from "./model.js";
import { update } from "./state.js";

const ROOF_BOX = { width: 900, height: 400, left: 90, right: 880, top: 15, bottom: 355 };
const MAX_DECADES = 6;
const MAX_DOTS = 200;

function rooflineDots() {
  const dots = data.rows.map((row, index) => {
    const flops = rowValue(row, "flops");
    return { index, row, flops, intensity: flops / rowValue(row, "dram_bandwidth") };
  });
  return dots
    .filter(({ intensity }) => intensity > 0 && Number.isFinite(intensity))
    .slice(0, MAX_DOTS);
}

/**
 * A logarithmic axis over whole decades. Values far below the rest lie on its edge.
 * @param {number[]} values
 * @param {number} from
 * @param {number} to
 */
function logAxis(values, from, to) {
  const last = Math.floor(Math.log10(Math.max(...values))) + 1;
  const first = Math.max(Math.floor(Math.log10(Math.min(...values))), last - MAX_DECADES);
  return {
    ticks: Array.from({ length: last - first + 1 }, (_, i) => 10 ** (first + i)),
    /** @param {number} value */
    place: (value) =>
      from + ((to - from) * Math.max(Math.log10(value) - first, 0)) / (last - first),
  };
}

/**
 * @param {ReturnType<typeof logAxis>} across
 * @param {ReturnType<typeof logAxis>} up
 */
function memoryRoof(across, up) {
  const peak = Math.max(...data.gpus.map((gpu) => gpu.peakDram));
  const first = Math.max(across.ticks[0], up.ticks[0] / peak);
  const last = Math.min(Math.max(...across.ticks), Math.max(...up.ticks) / peak);
  if (!(first < last)) return null;
  const [x1, y1, x2, y2] = [first, last].flatMap((x) => [across.place(x), up.place(x * peak)]);
  return [
    svg("line", { x1, y1, x2, y2, stroke: "var(--text)", "stroke-width": 1.5 }),
    svg(
      "text",
      { x: x2 - 14, y: y2 + 4, "text-anchor": "end" },
      `memory's peak, ${formatValue(peak, "B/s")}`,
    ),
  ];
}

export function rooflinePanel() {
  const dots = rooflineDots();
  if (!dots.length)
    return note(
      "A roofline needs FLOP/s and DRAM traffic. Record with ",
      h("code", {}, "gputap -m default,compute"),
      " to get both.",
    );
  const { width, height, left, right, top, bottom } = ROOF_BOX;
  const across = logAxis(
    dots.map((dot) => dot.intensity),
    left,
    right,
  );
  const up = logAxis(
    dots.map((dot) => dot.flops),
    bottom,
    top,
  );
  const grid = [
    across.ticks.map((tick) => [
      svg("path", { d: `M${across.place(tick)} ${top}V${bottom}`, stroke: "var(--line)" }),
      svg(
        "text",
        { x: across.place(tick), y: bottom + 16, "text-anchor": "middle" },
        String(Number(tick.toPrecision(1))),
      ),
    ]),
    up.ticks.map((tick) => [
      svg("path", { d: `M${left} ${up.place(tick)}H${right}`, stroke: "var(--line)" }),
      svg(
        "text",
        { x: left - 6, y: up.place(tick) + 4, "text-anchor": "end" },
        formatValue(tick, "FLOP/s"),
      ),
    ]),
    svg(
      "text",
      { x: (left + right) / 2, y: height - 6, "text-anchor": "middle" },
      "FLOP for each byte of DRAM traffic",
    ),
  ];
  const circles = dots.map(({ index, row, flops, intensity }) => {
    const r = 3 + 11 * Math.sqrt(row.timeNs / dots[0].row.timeNs);
    const title = svg(
      "title",
      {},
      `${row.name}\n${formatTime(row.timeNs)}, at most ${formatValue(flops, "FLOP/s")}`,
    );
    const look = { fill: labelColors[index], stroke: "var(--card)", opacity: 0.85 };
    const circle = svg(
      "circle",
      { cx: across.place(intensity), cy: up.place(flops), r, ...look },
      title,
    );
    circle.addEventListener("click", () => update({ row: index, tab: "Kernels" }));
    return circle;
  });
  return [
    note(
      "A dot is a kernel, sized by its time. One near the sloping line is bound by memory. FLOP/s come from counts of instructions, so they are upper bounds.",
    ),
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Roofline" },
      grid,
      memoryRoof(across, up),
      circles,
    ),
  ];
}
