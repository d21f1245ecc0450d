#!/usr/bin/env python3
"""Compares the catalog's metrics with Nsight Compute and with counts known from the code.

    tests/gpu/check_metrics.py FOLDER [PART...]

Parts, all by default: ncu (the references), passes (each pass alone), gemm, rotation (30 s with
every metric and nvprof's names), and a key of COSTS (the sampler's cost); `none` runs nothing.
The part `other` samples the default set with the CUPTI that OTHER_CUPTI names.
FOLDER keeps the raw results, and the tables are printed from whatever it holds. Exits with 1 if a
metric is over 10% off. build/gpu/metrics is compiled from metrics.cu if it is missing.
"""

import csv
import functools
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("GPUTAP_BUILD", "build")
GPUTAP, PROGRAM = BUILD / "gputap", BUILD / "gpu" / "metrics"
TOLERANCE = 0.10
SHORT_S, LONG_S = 2, 30
NVML_S = 6  # its readings lag, and cover the start too
PEAK = ".avg.pct_of_peak_sustained_elapsed"
LSU = "l1tex__t_sectors_pipe_lsu_mem_"
TEX = "lts__t_sectors_srcunit_tex_op_"
SHARED = "l1tex__data_pipe_lsu_wavefronts_mem_shared"

# Metric, kernel, reference, factor. A reference is "code", or metrics of ncu's as a sum, or as a
# quotient of two sums. For a rate it is the count, which the launch's duration then divides.
CHECKS = [
    ("dram_read_bandwidth", "k_read", "code", 1),
    ("dram_write_bandwidth", "k_write", "code", 1),
    ("dram_bandwidth", "k_triad", "code", 4),
    ("dram_read_sectors", "k_triad", "code", 3 / 32),
    ("dram_write_sectors", "k_triad", "code", 1 / 32),
    ("dram_pct_of_peak", "k_read", "dram__bytes.sum.pct_of_peak_sustained_elapsed", 1),
    ("l2_bandwidth", "k_read", "lts__t_sectors.sum", 32),
    ("l2_hit_rate", "k_l2", "lts__t_sector_hit_rate.pct", 1),
    ("l2_hit_rate", "k_triad", "lts__t_sector_hit_rate.pct", 1),
    ("l2_pct_of_peak", "k_l2", "lts__t_sectors" + PEAK, 1),
    ("l2_sm_read_bandwidth", "k_triad", "code", 3),
    ("l2_sm_write_bandwidth", "k_triad", "code", 1),
    ("l2_atom_sectors", "k_atomic", TEX + "atom.sum", 1),
    ("l2_red_sectors", "k_atomic", TEX + "red.sum", 1),
    ("l2_atomic_sectors", "k_atomic", f"{TEX}atom.sum+{TEX}red.sum", 1),
    ("l2_atomic_bandwidth", "k_atomic", f"{TEX}atom.sum+{TEX}red.sum", 32),
    ("l1_bandwidth", "k_l1", "l1tex__t_sectors.sum", 32),
    ("l1_hit_rate", "k_l1", "l1tex__t_sector_hit_rate.pct", 1),
    ("global_load_bandwidth", "k_triad", "code", 3),
    ("global_load_bandwidth", "k_local", LSU + "global_op_ld.sum", 32),
    ("global_store_bandwidth", "k_triad", "code", 1),
    (
        "global_load_hit_rate",
        "k_l1",
        f"{LSU}global_op_ld_lookup_hit.sum/{LSU}global_op_ld.sum",
        100,
    ),
    (
        "sectors_per_load",
        "k_l1",
        f"{LSU}global_op_ld.sum/l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
        1,
    ),
    ("load_instructions", "k_triad", "code", 3 / 512),
    ("local_load_sectors", "k_local", LSU + "local_op_ld.sum", 1),
    ("local_store_sectors", "k_local", LSU + "local_op_st.sum", 1),
    (
        "local_load_hit_rate",
        "k_local",
        f"{LSU}local_op_ld_lookup_hit.sum/{LSU}local_op_ld.sum",
        100,
    ),
    (
        "local_memory_share",
        "k_local",
        f"{LSU}local_op_ld.sum+{LSU}local_op_st.sum/l1tex__t_sectors.sum",
        100,
    ),
    ("shared_pct_of_peak", "k_shared", SHARED + PEAK, 1),
    ("shared_load_bandwidth", "k_shared", "code", 2 * 128),
    ("shared_store_bandwidth", "k_shared", "code", 128),
    ("shared_bank_conflicts", "k_shared", "code", 1),
    (
        "shared_conflict_rate",
        "k_shared",
        f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum/{SHARED}.sum",
        100,
    ),
    ("load_store_instructions", "k_shared", "code", 2),
    ("texture_sectors", "k_texture", "l1tex__t_sectors_pipe_tex.sum", 1),
    ("texture_pct_of_peak", "k_texture", "sm__inst_executed_pipe_tex" + PEAK, 1),
    ("sm_active", "k_sparse", "sm__cycles_active" + PEAK, 1),
    ("sm_elapsed_cycles", "k_fp32", "sm__cycles_elapsed.sum", 1),
    ("occupancy", "k_read", "sm__warps_active" + PEAK, 1),
    ("ipc", "k_fp32", "sm__inst_executed.avg.per_cycle_elapsed", 1),
    ("instructions", "k_sparse", "sm__inst_executed.sum", 1),
    (
        "active_threads",
        "k_sparse",
        "smsp__thread_inst_executed_pred_on.sum/sm__inst_executed.sum",
        100 / 32,
    ),
    ("tensor_active", "k_tensor", "sm__pipe_tensor_cycles_active" + PEAK, 1),
    ("tensor_flops", "gemm", "code", 1),
    ("flops", "k_fp64", "code", 1),
    *[
        (f"fp{n}_{what}", f"k_fp{n}", "code", 1)
        for n in (16, 32, 64)
        for what in ("flops", "operations")
    ],
    ("pcie_rx_bandwidth", "k_pcie_in", "pcie__read_bytes.sum", 1),
    ("pcie_tx_bandwidth", "k_pcie_out", "pcie__write_bytes.sum", 1),
    ("pcie_pct_of_peak", "k_pcie_in", "pcie__throughput" + PEAK, 1),
]

# Means over a whole run, by part: what NVML says, and the same from the counters or the launches.
NVML_CHECKS = {
    "default+gpm": [
        ("gpm_dram_pct", "dram_pct_of_peak", 1),
        ("gpm_sm_active_pct", "sm_active", 1),
        ("gpm_tensor_pct", "tensor_active", 1),
        ("gpm_occupancy_pct", "occupancy", 1),
        ("power_w", "energy_mj a second", 1e-3),
        ("gpu_busy_pct", "share of time in launches", 100),
    ],
    "link+gpm": [
        ("gpm_pcie_rx_rate", "pcie_rx_bandwidth", 2**-20),
        ("gpm_pcie_tx_rate", "pcie_tx_bandwidth", 2**-20),
    ],
    "flops+gpm": [
        ("sm_clock_mhz", "sm_elapsed_cycles a second and SM", 1e-6),
        ("gpm_fp64_pct", "fp64_flops a cycle and SM", 100 / 128),
    ],
    # On Hopper both use the FMA pipe, which fp32_flops counts at up to 256 a cycle.
    "k_fp16": [("gpm_fp16_pct", "fp32_flops a cycle and SM", 100 / 256)],
    "k_fp32": [("gpm_fp32_pct", "fp32_flops a cycle and SM", 100 / 256)],
}

COSTS = {
    "default": ["-m", "default"],
    "default+cycles": ["-m", "default,sm_elapsed_cycles"],
    "default+gpm": ["-m", "default,gpm_dram_pct"],
    "link+gpm": ["-m", "link,gpm_dram_pct"],
    **dict.fromkeys(
        ["flops+gpm", "k_fp16", "k_fp32"],  # a kernel's name runs it alone
        ["-m", "fp16_flops,fp32_flops,fp64_flops,sm_elapsed_cycles,gpm_dram_pct"],
    ),
    "default-100us": ["--interval", "100us"],
    "memory": ["-m", "memory"],
    "cache": ["-m", "cache"],
    "compute": ["-m", "compute"],
    "link": ["-m", "link"],
    "power": ["-m", "power"],
}

OLD_NAMES = """dram_read_throughput dram_write_throughput dram_read_transactions
    dram_write_transactions dram_utilization l2_utilization sm_efficiency tex_fu_utilization
    shared_store_throughput gld_throughput gst_throughput gld_transactions gst_transactions
    gld_transactions_per_request gst_transactions_per_request gld_efficiency gst_efficiency
    shared_efficiency l2_atomic_transactions l2_atomic_throughput sysmem_write_throughput
    warp_execution_efficiency ldst_executed local_memory_overhead sysmem_utilization
    tex_cache_throughput tex_utilization l1_cache_global_hit_rate l1_cache_local_hit_rate
    l1_shared_utilization l2_l1_read_throughput l2_l1_write_throughput
    global_cache_replay_overhead texture_utilization system_utilization""".split()


def output_of(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def program_results(text):
    lines = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    return {key: value for line in lines for key, value in line.items()}


def sampler_usage():
    """The time now, and the sampler's CPU seconds and resident bytes; None if there is none."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if process.joinpath("cmdline").read_bytes().startswith(b"gputap\0sampler\0"):
                fields = process.joinpath("stat").read_text().rpartition(")")[2].split()
                seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
                return time.monotonic(), seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
        except OSError:
            continue
    return None


def record(folder, name, options, argument):
    """Saves the report, with the program's output and the sampler's cost while kernels ran."""
    run, log = folder / name, folder / f"{name}.log"
    command = [GPUTAP, "-f", "-o", run, *options, PROGRAM, str(argument)]
    command += [name] if name.startswith("k_") else []
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        text = process.stdout.readline()
        usage = [sampler_usage()]
        for _ in range(argument if isinstance(argument, int) else 0):
            time.sleep(1)
            usage.append(sampler_usage())
        text += process.stdout.read()
    result = {"program": program_results(text), "usage": [u for u in usage if u], "report": None}
    if process.returncode == 0:
        result["report"] = json.loads(output_of(GPUTAP, "report", "--json", run))
    (folder / f"{name}.json").write_text(json.dumps(result))


def run_ncu(folder):
    references = [reference for _, _, reference, _ in CHECKS if reference != "code"]
    names = {name for text in references for name in text.replace("/", "+").split("+")}
    command = ["ncu", "--clock-control", "none", "--cache-control", "none", "--csv"]
    command += ["--print-units", "base", "--kernel-name", "regex:^k_"]
    command += ["--log-file", folder / "ncu.csv", "--metrics", ",".join(sorted(names))]
    subprocess.run([*command, PROGRAM, "0"], check=False, stdout=subprocess.DEVNULL)


def run_passes(folder):
    plan = json.loads(output_of(GPUTAP, "metrics", "--plan", "all", "--json"))
    for number, one in enumerate(plan["passes"], 1):
        names = ",".join(counter["name"] for counter in one["counters"])
        record(folder, f"pass{number}", ["-m", names], SHORT_S)


def run_cost(folder, name):
    """Long enough for every pass to have its first turn."""
    metrics = dict([COSTS[name]]).get("-m", "default")
    plan = json.loads(output_of(GPUTAP, "metrics", "--plan", metrics, "--json"))
    seconds = SHORT_S * max(1, len(plan["passes"])) + 1
    record(folder, name, COSTS[name], NVML_S if name in NVML_CHECKS else seconds)


def run_other(folder):
    if library := os.environ.get("OTHER_CUPTI"):
        record(folder, "other", ["--cupti", library], SHORT_S)


def run_gemm(folder):
    record(folder, "gemm", [], "gemm")


def run_rotation(folder):
    plain = program_results(output_of(PROGRAM, str(SHORT_S)))
    (folder / "plain.txt").write_text(json.dumps(plain))
    record(folder, "rotation", ["-m", ",".join(["all", *OLD_NAMES])], LONG_S)


def read_ncu(folder):
    path = folder / "ncu.csv"
    lines = path.read_text().splitlines() if path.exists() else []
    values = {}
    for row in csv.DictReader(line for line in lines if line.startswith('"')):
        try:
            value = float(row["Metric Value"].replace(",", ""))
        except ValueError:
            continue
        values[row["Kernel Name"].partition("(")[0], row["Metric Name"]] = value
    return values


def measured(result, kernel, metric):
    """The metric's value for a mean launch, and that launch's seconds; or None."""
    for row in result["report"]["kernels"]:
        figure = row["metrics"].get(metric) or row["derived"].get(metric) or {}
        value = figure.get("per_launch", figure.get("value"))
        named = row["name"] == kernel or (kernel == "gemm" and kernel in result["program"])
        if named and value is not None:
            return value, row["time_ns"] / row["launches"] / 1e9
    return None


def error_of(check, result, ncu):
    """Our value, the reference and their relative difference; or None."""
    metric, kernel, reference, factor = check
    if not (found := measured(result, kernel, metric)):
        return None
    try:
        sums = [
            result["program"][kernel]
            if part == "code"
            else sum(ncu[kernel, n] for n in part.split("+"))
            for part in reference.split("/")
        ]
        wanted = factor * sums[0] / (sums[1] if len(sums) > 1 else 1)
        if result["report"]["metrics"][metric]["unit"].endswith("/s"):
            wanted /= found[1]
        return found[0], wanted, found[0] / wanted - 1
    except (KeyError, ZeroDivisionError):
        return None


def print_accuracy(results, ncu):
    """Returns the checks that failed or could not be made."""
    steady = [r for name, r in results.items() if name.startswith(("default", "pass", "gemm"))]
    groups = [steady, *([results[n]] if n in results else [] for n in ("rotation", "other"))]
    failed = []
    print(
        "| Metric | Kernel | Reference | Its value | gputap | One pass | In turns | Other CUPTI |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for check in CHECKS:
        errors = [
            next(filter(None, (error_of(check, result, ncu) for result in group)), None)
            for group in groups
        ]
        known = [error for error in errors if error]
        cells = [f"{known[0][1]:.4g}", f"{known[0][0]:.4g}"] if known else ["-", "-"]
        cells += [f"{error[2]:+.1%}" if error else "-" for error in errors]
        source = "code" if check[2] == "code" else "ncu"
        print("|", " | ".join([check[0], check[1], source, *cells]), "|")
        if not known or any(abs(error[2]) > TOLERANCE for error in known):
            failed.append(check[0])
    return failed


def print_costs(results):
    print("\n| Run | Share of a core | Worst second | Resident MB | Coverage | Warnings |")
    print("|---|---|---|---|---|---|")
    for name, result in results.items():
        health = result["report"]["health"]
        usage, cost = result["usage"], ["-", "-", "-"]
        if len(usage) > 1:
            shares = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(usage, usage[1:])]
            cost = [f"{sum(shares) / len(shares):.1%}", f"{max(shares):.1%}"]
            cost.append(f"{max(u[2] for u in usage) / 1e6:.0f}")
        warnings = [w[:150] for w in health["warnings"] if "substituted" not in w]
        print(
            "|",
            " | ".join([name, *cost, str(health["counter_coverage"]), "; ".join(warnings)]),
            "|",
        )


def nvml_references(report):
    (gpu,) = report["gpus"]
    values = dict(report["means"])
    values["share of time in launches"] = gpu["busy_ns"] / report["job"]["to_ns"]
    for name, total in report["totals"].items():
        if total["total"]:
            values[f"{name} a second"] = total["total"] * 1e9 / total["sampled_ns"]
    if cycles := values.get("sm_elapsed_cycles a second"):
        values["sm_elapsed_cycles a second and SM"] = cycles / gpu["sms"]
        values |= {f"{k} a cycle and SM": v / cycles for k, v in report["means"].items() if v}
    return values


def print_nvml(results):
    """Returns the readings that are too far from their references, or missing."""
    failed = []
    print("\n| Reading | Reference | Its value | gputap | Difference |\n|---|---|---|---|---|")
    for part in [part for part in NVML_CHECKS if part in results]:
        values = nvml_references(results[part]["report"])
        for reading, reference, factor in NVML_CHECKS[part]:
            ours, wanted = (values.get(name) or math.nan for name in (reading, reference))
            error = ours / (wanted * factor) - 1
            print(
                f"| {reading} | {reference} | {wanted * factor:.4g} | {ours:.4g} | {error:+.1%} |"
            )
            if not abs(error) <= TOLERANCE:
                failed.append(reading)
    return failed


def print_rotation(folder, result):
    plain_ms = json.loads((folder / "plain.txt").read_text())["round_ms"]
    kernels = {row["name"] for row in result["report"]["kernels"]}
    given = [name for name in OLD_NAMES if any(measured(result, k, name) for k in kernels)]
    print(f"\n{len(given)} of nvprof's {len(OLD_NAMES)} names give a value")
    print(
        f"a round takes {plain_ms:.2f} ms plain, {result['program']['round_ms']:.2f} ms with them"
    )


def main():
    parts = {"ncu": run_ncu, "passes": run_passes, "gemm": run_gemm, "rotation": run_rotation}
    parts["other"] = run_other
    parts |= {name: functools.partial(run_cost, name=name) for name in COSTS}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= {*parts, "none"}:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    source = Path(__file__).with_name("metrics.cu")
    for part in [part for part in sys.argv[2:] or parts if part in parts]:
        if not PROGRAM.exists():
            PROGRAM.parent.mkdir(exist_ok=True)
            subprocess.run(
                ["nvcc", "-O2", "-arch=native", source, "-lcublas", "-o", PROGRAM], check=True
            )
        parts[part](folder)
    results = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    broken = [name for name, result in results.items() if not result["report"]]
    results = {name: result for name, result in results.items() if result["report"]}
    failed = print_accuracy(results, read_ncu(folder))
    print_costs(results)
    failed += print_nvml(results)
    if "rotation" in results:
        print_rotation(folder, results["rotation"])
    print("\nover 10% off or not compared:", ", ".join(failed) or "none")
    print("runs that failed:", ", ".join(broken) or "none")
    return 1 if failed or broken else 0


if __name__ == "__main__":
    sys.exit(main())
