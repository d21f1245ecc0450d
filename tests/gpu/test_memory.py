"""Unified memory's page faults and migrations, and the peak of device memory."""

import pytest

MIB = 1 << 20


def test_managed_memory_is_counted_and_charged_to_its_kernel(gpu):
    without = gpu.gputap("-o", "off", gpu.work, "managed")
    recorded = gpu.gputap("-o", "run", "--unified-memory", "on", gpu.work, "managed")
    report = gpu.report("run")
    paging, (reader,) = report["unified_memory"], report["kernels"]
    gpu.figure(f"{without.results[0]['ms']} ms without, {recorded.results[0]['ms']} ms with them")
    gpu.figure(f"{paging}, in {reader['time_ns']} ns of kernels")
    assert report["health"]["complete"] and reader["launches"] == 3
    least = 0 if paging["may_lack_events"] else 0.98
    assert least < paging["to_device_bytes"] / (3 * 256 * MIB) < 1.02
    assert paging["to_host_bytes"] == pytest.approx(2 * 256 * MIB, rel=0.02)
    assert paging["cpu_faults"] > 0 and (paging["gpu_faults"] > 0 or paging["may_lack_events"])
    assert 0.5 < paging["kernels"][0]["fault_ns"] / reader["time_ns"] <= 1
    assert gpu.report("off")["unified_memory"] is None
    assert 4096 * MIB < report["gpus"][0]["peak_memory_bytes"] < 6144 * MIB
