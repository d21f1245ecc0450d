// The Overlap tab: each kernel alone against beside its partners.
import { qualityWord } from "./detail.js";
import { h, note } from "./dom.js";
import { formatCount, formatTime, formatValue } from "./format.js";
import { kernelName } from "./kernels.js";
import { data } from "./model.js";
import { update } from "./state.js";
import { numberColumn, Table, textColumn } from "./table.js";

/** @param {Beside} beside */
export function aloneOf({ row }) {
  return data.overlap.besides.find((other) => other.row === row && !other.partners.length);
}

/**
 * How many times as long a launch takes as alone; NaN if it never ran alone.
 * @param {Beside} beside
 */
export function slowdownOf(beside) {
  const alone = aloneOf(beside);
  return alone ? beside.timeNs / beside.launches / (alone.timeNs / alone.launches) : NaN;
}

/** @type {Column<Beside>[]} */
const BESIDE_COLUMNS = [
  { title: "Kernel", isText: true, cell: ({ row }) => kernelName(row), sortBy: ({ row }) => row },
  textColumn("Beside", ({ partners }) => partners.join(" + ") || "nothing (alone)"),
  numberColumn("Launches", (b) => b.launches, formatCount),
  numberColumn("Each takes", (b) => b.timeNs / b.launches, formatTime),
  numberColumn(
    "Against alone",
    (b) => (b.partners.length ? slowdownOf(b) : null),
    (times) => (times ? `${times.toFixed(2)}×` : ""),
  ),
  numberColumn(
    "DRAM",
    (b) => b.dram,
    (rate) => formatValue(rate, "B/s"),
  ),
  numberColumn(
    "L2 hit",
    (b) => b.hitRate,
    (rate) => formatValue(rate, "%"),
  ),
  { title: "Quality", isText: true, cell: (b) => qualityWord(b.quality) },
];

/** @type {Column<Pair>[]} */
const PAIR_COLUMNS = [
  textColumn("Kernel", (pair) => pair.a),
  textColumn("Beside", (pair) => pair.b),
  numberColumn("Together for", (pair) => pair.timeNs, formatTime),
];

export function overlapPanel() {
  const { besides, pairs, cut } = data.overlap;
  if (!pairs.length) return note("No two kernels of one process ran at the same time.");
  return [
    note(
      "Kernels that run at the same time compete for SMs, cache and memory. Each kernel's launches are divided here by what ran beside them for most of their time.",
    ),
    besides.length > 0 &&
      new Table(BESIDE_COLUMNS, { choose: ({ row }) => update({ row }) }).show(besides),
    h("h3", {}, "Time together"),
    new Table(PAIR_COLUMNS).show(pairs),
    cut && note("The lesser ones are left out here; gputap report --overlap --json has them all."),
  ];
}
