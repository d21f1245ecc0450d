// The Roofline tab: each kernel's FLOP/s against its FLOP for each byte of DRAM traffic.
import { h, note, svg } from "./dom.js";
import { formatTime, formatValue } from "./format.js";
import { data, labelColors, rowValue } from "./model.js";
import { update } from "./state.js";

const ROOF_BOX = { width: 900, height: 400, left: 90, right: 880, top: 15, bottom: 355 };
const FAINTEST_FLOPS = 1e-4; // of the highest
const LEAST_TENSOR_USE = 5; // percent; less may be the neighbours' work
const MAX_DOTS = 200;

/** @param {string} metric that gives FLOP/s */
function rooflineDots(metric) {
  const dots = data.rows.map((row, index) => {
    const flops = rowValue(row, metric);
    return { index, row, flops, intensity: flops / rowValue(row, "dram_bandwidth") };
  });
  const faint = FAINTEST_FLOPS * Math.max(0, ...dots.map(({ flops }) => flops || 0));
  return dots
    .filter(({ flops, intensity }) => flops > faint && Number.isFinite(intensity))
    .filter(({ row }) => metric === "flops" || rowValue(row, "tensor_active") >= LEAST_TENSOR_USE)
    .slice(0, MAX_DOTS);
}

/** Either is 0 if unknown. The tensor cores' peak follows from any kernel's rate and use of them. */
function rooflinePeaks() {
  const rates = data.rows.map(
    (row) => (100 * rowValue(row, "tensor_flops")) / rowValue(row, "tensor_active"),
  );
  return {
    memory: Math.max(...data.gpus.map((gpu) => gpu.peakDram)),
    tensor: rates.find((rate) => rate > 0 && rate < Infinity) ?? 0,
  };
}

/**
 * A logarithmic axis. Values above it lie on its edge.
 * @param {number} lowest
 * @param {number} highest
 * @param {number} from
 * @param {number} to
 */
function logAxis(lowest, highest, from, to) {
  const first = Math.floor(Math.log10(lowest));
  const decades = Math.log10(highest) - first;
  return {
    lowest: 10 ** first,
    highest,
    ticks: Array.from({ length: Math.floor(decades) + 1 }, (_, i) => 10 ** (first + i)),
    /** @param {number} value */
    place: (value) => from + (to - from) * Math.min((Math.log10(value) - first) / decades, 1),
  };
}

/**
 * @param {ReturnType<typeof logAxis>} across
 * @param {ReturnType<typeof logAxis>} up
 * @param {ReturnType<typeof rooflinePeaks>} peaks
 */
function roofs(across, up, { memory, tensor }) {
  const first = Math.max(across.lowest, up.lowest / memory);
  const ridge = Math.min(across.highest, (tensor || up.highest) / memory);
  if (!(first < ridge)) return null;
  const [x1, y1, x2, y2] = [first, ridge].flatMap((x) => [across.place(x), up.place(x * memory)]);
  const d = `M${x1} ${y1}L${x2} ${y2}${tensor ? `H${ROOF_BOX.right}` : ""}`;
  /** @type {(x: number, y: number, text: string) => SVGElement} */
  const caption = (x, y, text) => svg("text", { x, y, "text-anchor": "end" }, text);
  return [
    svg("path", { d, fill: "none", stroke: "var(--text)", "stroke-width": 1.5 }),
    caption((x1 + x2) / 2 - 10, (y1 + y2) / 2 - 6, `memory's peak, ${formatValue(memory, "B/s")}`),
    tensor > 0 &&
      caption(
        ROOF_BOX.right - 4,
        y2 - 5,
        `tensor cores' peak, ${formatValue(tensor, "FLOP/s")} (dense, 16-bit)`,
      ),
  ];
}

export function rooflinePanel() {
  const hasAll = data.metrics.some(({ name }) => name === "flops");
  const dots = rooflineDots(hasAll ? "flops" : "tensor_flops");
  const advice = [
    "Record with ",
    h("code", {}, "gputap -m default,compute"),
    " to count all FLOP/s.",
  ];
  if (!dots.length)
    return note("A roofline needs DRAM traffic and FLOP/s of a known GPU. ", advice);
  const { width, height, left, right, top, bottom } = ROOF_BOX;
  const peaks = rooflinePeaks();
  const highest = Math.max(peaks.tensor, ...dots.map((dot) => dot.flops));
  const intensities = dots.map((dot) => dot.intensity);
  const ridge = peaks.memory ? highest / peaks.memory : Math.max(...intensities);
  const across = logAxis(Math.min(ridge / 10, ...intensities), 50 * ridge, left, right);
  const up = logAxis(
    Math.min(highest / 10, ...dots.map((dot) => dot.flops)),
    2 * highest,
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
      "A dot is a kernel, sized by its time. One near the slope is bound by memory, and one near the flat roof by compute. FLOP/s come from counts of instructions, so they are upper bounds. ",
      !hasAll && ["Only kernels that use the tensor cores are here. ", advice],
    ),
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Roofline" },
      grid,
      roofs(across, up, peaks),
      circles,
    ),
  ];
}
