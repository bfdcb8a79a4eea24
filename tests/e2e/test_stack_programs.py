"""Debian's own programs, which have no frame pointers: 99% of their stacks reach the entry point."""

import shutil

import pytest

from recording import CHECKOUT
from stack_checks import SOURCES, SPINNER, THREAD_ENTRIES, assert_complete, below, build, in_turn
from traces import share

INPUTS = CHECKOUT / "tests/workloads"
# One rank, with no daemon and no network.
LONE_RANK = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}


def test_gcc_and_gxx(tracer):
    commands = [f"gcc -O2 -g {SPINNER}"] * 10 + [f"g++ -O2 -g {SOURCES}/grid.cc"]
    trace = tracer.record("--", *in_turn(commands)).trace
    assert {"cc1", "cc1plus", "as", "ld"} <= {process.comm for process in trace.processes}
    assert_complete(trace.samples)


def test_hpcc(tracer):
    lines = (INPUTS / "hpccinf.txt").read_text().splitlines()
    lines[5], lines[10], lines[11] = "500 Ns", "1 Ps", "1 Qs"
    (tracer.folder / "hpccinf.txt").write_text("\n".join(lines) + "\n")
    trace = tracer.record("--", "hpcc", env=LONE_RANK).trace
    assert "Success=1" in (tracer.folder / "hpccoutf.txt").read_text()
    assert_complete(trace.samples)


def test_lammps(tracer):
    shutil.copy(INPUTS / "melt.lammps", tracer.folder)
    samples = tracer.record("--", "lmp", "-in", "melt.lammps", env=LONE_RANK).trace.samples
    assert_complete(samples)
    forces = below("LAMMPS_NS::PairLJCut::compute(int, int)", samples)
    assert share(forces, lambda sample: "LAMMPS_NS::Verlet::run(int)" in sample.stack) > 0.95


def test_perl(tracer):
    script = 'my %h; for (1..500000) { $h{$_ % 5000} = join ",", sort { $a <=> $b } "$_" =~ /(.)/g }'
    samples = tracer.record("--", "/usr/bin/perl", "-MPOSIX", "-e", script).trace.samples
    assert_complete(samples)
    assert share(samples, lambda sample: "perl_run" in sample.stack) > 0.8


def test_python(tracer):
    script = (
        "import asyncio, decimal, hashlib, json, re, zlib\n"
        "for i in range(150):\n"
        "    text = json.dumps([{'n': str(decimal.Decimal(n).sqrt())} for n in range(300)], indent=1)\n"
        "    hashlib.sha256(zlib.compress(re.sub('[0-4]+', lambda m: m[0][::-1], text).encode()))"
    )
    samples = tracer.record("--", "/usr/bin/python3", "-c", script).trace.samples
    assert_complete(samples)
    assert share(samples, lambda sample: "_PyEval_EvalFrameDefault" in sample.stack) > 0.8


def test_fortran_with_openmp(tracer):
    program = build(tracer.folder / "heat", "-fopenmp", compiler="gfortran", source=SOURCES / "heat.f90")
    trace = tracer.record("--", program, env={"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}).trace
    assert_complete(trace.samples)
    process = trace.process("heat")
    assert len(process.threads) == 3
    for thread in process.threads:
        stacks = {sample.stack for sample in below("heat::step._omp_fn.0", thread.samples)}
        assert stacks
        for stack in stacks:
            assert "heat::step" in stack if thread is process.main_thread else stack[0] in THREAD_ENTRIES


def test_programs_that_only_start_and_end(tracer):
    loop = "for i in $(seq 100); do /bin/true; /usr/bin/perl -MPOSIX -e 1; done"
    assert_complete(tracer.record("--", "sh", "-c", loop).trace.samples)


@pytest.mark.parametrize("layout", ["-pie", "-no-pie", "-fuse-ld=gold"])
def test_every_page_fault_from_the_first_instruction_to_the_last(tracer, layout):
    """Many are in start files, which have no unwind data: at their first instruction, or below them."""
    program = build(tracer.folder / "spinner", layout, "-Wl,--no-as-needed", "-lstdc++", "-lgomp")
    samples = tracer.record("-e", "page-faults", "-c", 1, "--", program, 0).trace.process("spinner").samples
    assert_complete(samples, least=1)
    assert below("_dl_init", samples) and below("_dl_fini", samples)
