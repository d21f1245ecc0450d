// The few things that matter most, in words. Each finder gives a finding or null.
import { button, byId, fill, h } from "./dom.js";
import { counted, formatShare, formatTime, formatValue, shorten } from "./format.js";
import { lostLaunches } from "./health.js";
import { data, isVague, rowValue } from "./model.js";
import { aloneOf, slowdownOf } from "./overlap.js";
import { showOneStep, splitTotalNs } from "./splits.js";
import { update } from "./state.js";

const MAX_FINDINGS = 4;
const NAME_IN_TEXT = 48;
const NOTABLE_SHARE = 0.1; // of the time
const NOTABLE_SLOWDOWN = 1.2;
const MIN_LOST_SHARE = 0.02; // of all kernel time, to a partner

/** @typedef {{title: string, text: string, open: () => void, warns?: boolean} | null} Finding */

function kernelTimeNs() {
  return data.rows.reduce((total, row) => total + row.timeNs, 0);
}

/**
 * Without the reason that some verdicts start with.
 * @param {string} verdict
 */
function briefly(verdict) {
  return verdict.replace(/^.*: /, "");
}

/** @returns {Finding} */
function findDamage() {
  const { complete, warnings } = data.health;
  if (complete && !lostLaunches() && data.curves.length && data.rows.length) return null;
  const lacking = data.rows.length ? "No counters were sampled" : "No launches were recorded";
  const title = !complete
    ? "The recording is incomplete"
    : lostLaunches()
      ? "Some launches were lost"
      : lacking;
  return {
    title,
    text: shorten(warnings[0] ?? "", 160),
    open: () => update({ tab: "Health" }),
    warns: true,
  };
}

/** @returns {Finding} */
function findSharing() {
  const sharedNs = data.rows
    .filter((row) => row.figures.some((figure) => figure?.[3] === "shared"))
    .reduce((total, row) => total + row.timeNs, 0);
  if (!(sharedNs > NOTABLE_SHARE * kernelTimeNs())) return null;
  return {
    title: "Work that was not recorded shared the GPU",
    text: "The curves include it, and kernels' figures that are marked shared may be too high.",
    open: () => update({ tab: "Health" }),
    warns: true,
  };
}

/** @returns {Finding} */
function findStraggler() {
  const worst = data.communication?.communicators[0];
  if (!worst?.straggler) return null;
  return {
    title: `The others wait for ${worst.straggler.label}`,
    text: shorten(worst.text.replace(/^.*?\. The others/, "They"), 200),
    open: () => update({ tab: "Ranks" }),
    warns: true,
  };
}

/** @returns {Finding} */
function findStep() {
  const steps = data.steps[0];
  if (!steps) return null;
  const total = splitTotalNs(steps);
  const parts = Object.entries({
    compute: steps.compute_ns,
    "exposed communication": steps.exposed_communication_ns,
    copies: steps.copy_ns,
    idle: steps.idle_ns,
  });
  const split = parts
    .filter(([, ns]) => ns >= total / 200)
    .map(([name, ns]) => `${formatShare(ns, total)} ${name}`);
  const whose = data.steps.length > 1 ? `On ${steps.label}: ` : "";
  const busy = `The GPU is busy ${formatShare(total - steps.idle_ns, total)} of the time`;
  return {
    title: steps.steps ? `A step takes ${formatTime(steps.median_ns)}` : busy,
    text: `${whose}${split.join(", ")}${steps.steps ? `, over ${counted(steps.steps, "step")}` : ""}.`,
    open: () => {
      showOneStep(steps);
      update({ tab: "Steps" });
    },
  };
}

/** @returns {Finding} */
function findIdleness() {
  const steps = data.steps[0];
  if (!steps?.steps || steps.idle_ns < NOTABLE_SHARE * splitTotalNs(steps)) return null;
  const gap = [...steps.gaps].sort((a, b) => b.total_ns - a.total_ns)[0];
  const lostNs = gap ? gap.total_ns / steps.steps : 0;
  const text =
    lostNs > steps.idle_ns / 4
      ? `${formatTime(lostNs)} of each step pass before ${shorten(gap.after.short_name, NAME_IN_TEXT)} starts${gap.cause_text ? `: ${gap.cause_text}` : ""}.`
      : "It is spread over many short gaps, as when the host cannot launch fast enough.";
  const title = `The GPU is idle ${formatShare(steps.idle_ns, splitTotalNs(steps))} of each step`;
  return { title, text, open: () => update({ tab: "Steps" }), warns: true };
}

/** @returns {Finding} */
function findRivalry() {
  /** @param {Beside} beside */
  const lostNs = (beside) => beside.timeNs * (1 - 1 / slowdownOf(beside));
  const slowed = data.overlap.besides.filter(
    (b) =>
      data.rows[b.row].kind === "kernel" && !b.mayBeChance && slowdownOf(b) >= NOTABLE_SLOWDOWN,
  );
  const worst = slowed.sort((a, b) => lostNs(b) - lostNs(a))[0];
  if (!worst || lostNs(worst) < MIN_LOST_SHARE * kernelTimeNs()) return null;
  const [before, after] = [aloneOf(worst)?.hitRate, worst.hitRate];
  const hits =
    before && after && before[0] - after[0] >= 10 && (before[1] ?? 0) > (after[2] ?? 100)
      ? `, and its L2 hit rate falls from ${formatValue(before[0], "%")} to ${formatValue(after[0], "%")}`
      : "";
  return {
    title: `Overlap makes a kernel ${slowdownOf(worst).toFixed(1)} times slower`,
    text: `${shorten(data.rows[worst.row].name, NAME_IN_TEXT)} takes that much longer beside ${shorten(worst.partners.join(" + "), NAME_IN_TEXT)}${hits}.`,
    open: () => update({ tab: "Overlap", row: worst.row }),
  };
}

/** @returns {Finding} */
function findTopKernel() {
  /** @type {Map<string, number>} */
  const times = new Map();
  for (const row of data.rows)
    if (row.kind !== "rest") times.set(row.name, (times.get(row.name) ?? 0) + row.timeNs);
  const [name, timeNs] = [...times].sort((a, b) => b[1] - a[1])[0] ?? [];
  const sizes = data.rows.filter((row) => row.name === name);
  // The time of an NCCL kernel is mostly waiting, which the step shows.
  if (!sizes.length || sizes[0].kind === "nccl") return null;
  const known = sizes.filter((row) => rowValue(row, "dram_bandwidth") >= 0);
  const rate =
    known.reduce((sum, row) => sum + rowValue(row, "dram_bandwidth") * row.timeNs, 0) /
    known.reduce((sum, row) => sum + row.timeNs, 0);
  const dram = data.metrics.findIndex((metric) => metric.name === "dram_bandwidth");
  const largest = sizes[0].figures[dram];
  const facts = [
    largest &&
      !isVague(largest, data.metrics[dram]) &&
      `moves ${formatValue(rate, "B/s")} to and from DRAM`,
    sizes.every((row) => row.verdict === sizes[0].verdict) &&
      sizes[0].verdict &&
      `is ${briefly(sizes[0].verdict)}`,
  ].filter(Boolean);
  return {
    title: `The top kernel takes ${formatShare(timeNs, kernelTimeNs())} of kernel time`,
    text: `${shorten(name, NAME_IN_TEXT)}${sizes.length > 1 ? `, over its ${sizes.length} grid sizes,` : ""} ${facts.join(" and ") || `runs for ${formatTime(timeNs)} in all`}.`,
    open: () => update({ tab: "Kernels", row: data.rows.indexOf(sizes[0]) }),
  };
}

/** @returns {Finding} */
function findBottleneck() {
  /** @type {Map<string, number>} */
  const times = new Map();
  for (const { kind, verdict, timeNs } of data.rows)
    if (verdict && kind === "kernel") times.set(verdict, (times.get(verdict) ?? 0) + timeNs);
  const shares = [...times]
    .filter(([, ns]) => ns >= kernelTimeNs() / 200)
    .sort((a, b) => b[1] - a[1])
    .map(([verdict, ns]) => [formatShare(ns, kernelTimeNs()), verdict]);
  // Where most kernels have no verdict, the rest would mislead.
  if ([...times.values()].reduce((total, ns) => total + ns, 0) <= kernelTimeNs() / 2) return null;
  const [[share, verdict], ...rest] = shares;
  return {
    title: `${share} of kernel time is ${briefly(verdict)}`,
    text: rest.length
      ? `The rest: ${rest.map(([part, words]) => `${part} ${briefly(words)}`).join("; ")}.`
      : "Select a kernel to see its figures.",
    open: () =>
      update({ tab: "Kernels", row: data.rows.findIndex((row) => row.verdict === verdict) }),
  };
}

export function mountFindings() {
  const finders = [
    findDamage,
    findSharing,
    findStraggler,
    findStep,
    findIdleness,
    findRivalry,
    findBottleneck,
    findTopKernel,
  ];
  const cards = finders
    .flatMap((find) => find() ?? [])
    .slice(0, MAX_FINDINGS)
    .map(({ title, text, open, warns }) =>
      button([h("b", {}, title), h("span", {}, text)], open, {
        class: warns ? "finding warn" : "finding",
      }),
    );
  fill(byId("findings"), cards);
}
