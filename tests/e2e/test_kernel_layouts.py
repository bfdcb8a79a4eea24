"""Kernels whose structures differ from this one's, imitated by giving libbpf an edited copy of its BTF."""

import os
import struct
from pathlib import Path

import pytest

from traces import the

BTF = Path("/sys/kernel/btf/vmlinux")
STRUCT = 4
# By kind: the bytes after a type's header, and those for each of its members.
EXTRA_BYTES = {1: 4, 3: 12, 14: 4, 17: 4}
MEMBER_BYTES = {STRUCT: 12, 5: 12, 6: 8, 13: 8, 15: 12, 19: 12}


def locate_members(btf, wanted):
    """{(struct, member): where its name, type and offset lie in the BTF}"""
    header, types, types_length, strings = struct.unpack_from("4I", btf, 4)

    def name_at(at):
        start = header + strings + struct.unpack_from("I", btf, at)[0]
        return btf[start : btf.index(0, start)].decode()

    found, at = {}, header + types
    while at < header + types + types_length:
        info = struct.unpack_from("I", btf, at + 4)[0]
        kind, count = info >> 24 & 0x1F, info & 0xFFFF
        if kind == STRUCT and (name := name_at(at)) in wanted:
            found |= {(name, name_at(member)): member for member in range(at + 12, at + 12 + 12 * count, 12)}
        at += 12 + EXTRA_BYTES.get(kind, 0) + count * MEMBER_BYTES.get(kind, 0)
    return found


def as_on_rhel_9(btf):
    """The CPU is in task_struct.cpu, for which wake_cpu stands in, and thread_info.cpu reads 0."""
    members = locate_members(btf, {"task_struct", "thread_info"})
    if ("thread_info", "status") not in members or ("task_struct", "cpu") in members:
        pytest.skip("the edit is for x86 kernels that keep the CPU in thread_info")
    cpu, zero = members["thread_info", "cpu"], members["thread_info", "status"]
    wake_cpu = members["task_struct", "wake_cpu"]
    btf[wake_cpu : wake_cpu + 4] = btf[cpu : cpu + 4]
    btf[cpu + 8 : cpu + 12] = btf[zero + 8 : zero + 12]
    return btf


def test_a_running_thread_is_found_on_its_cpu_as_on_rhel_9(tracer):
    cpus = os.sched_getaffinity(0)
    cpu = max(cpus)
    if cpu == 0:
        pytest.skip("CPU 0 is also the wrong answer")
    (tracer.folder / "btf").write_bytes(as_on_rhel_9(bytearray(BTF.read_bytes())))
    prefix = ("unshare", "--mount", "sh", "-c", f'mount --bind btf {BTF} && exec "$@"', "sh")
    target = tracer.spawn(["sh", "-c", "while :; do :; done"])
    os.sched_setaffinity(target.pid, {cpu})
    # Only a thread that has no switch and no sample depends on that field, so record a few moments.
    options = ("--no-instruction-sampling", "-d", "1ms", "-p", target.pid)
    for _ in range(4):
        thread = the(tracer.record(*options, prefix=("taskset", "-c", min(cpus), *prefix)).trace.threads)
        assert set(thread.cpus) <= {cpu}
        assert thread.cpus or thread.states("[runnable]")
