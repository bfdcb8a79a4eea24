"""Names and stacks of C++, Rust and generated code. Fortran is with the real programs."""

import subprocess
from pathlib import Path

import pytest

from recording import WORKLOADS
from stack_checks import SOURCES, assert_complete, below, build, truncations
from traces import share


def test_cxx_with_exceptions(tracer):
    program = build(tracer.folder / "grid", compiler="g++", source=SOURCES / "grid.cc")
    samples = tracer.record("--", program).trace.samples
    assert_complete(samples, least=0.98, count=50)
    stacks = {s.stack for s in samples if s.leaf == "physics::Grid<double>::relax(int)"}
    assert stacks and all("std::function<void ()>::operator()() const" in stack for stack in stacks)
    assert not [name for sample in samples for name in sample.stack if name.startswith("_Z")]


@pytest.mark.parametrize("mangling", [(), ("-C", "symbol-mangling-version=v0")], ids=["legacy", "v0"])
def test_rust(tracer, mangling):
    subprocess.run(["/usr/bin/rustc", "-O", *mangling, SOURCES / "orbit.rs"], cwd=tracer.folder, check=True)
    samples = tracer.record("--", "./orbit").trace.samples
    assert_complete(samples, least=0.95, count=20)
    advance = "<orbit::physics::Orbit>::advance" if mangling else "orbit::physics::Orbit::advance"
    assert share(samples, lambda sample: sample.stack[-2:] == ("orbit::main", advance)) > 0.5


def record_jit(tracer, kind, *namespaces):
    """With a /tmp of its own, which lasts a moment longer than the process."""
    script = f"exec 3<{WORKLOADS}/jit; mount -t tmpfs none /tmp; /dev/fd/3 {kind}; sleep 0.2"
    return tracer.record("--", "unshare", "--mount", *namespaces, "sh", "-ec", script)


def generated_frames(result):
    samples = below("work", result.trace.samples)
    assert_complete(samples, least=1)
    stacks = {sample.stack[sample.stack.index("main") : sample.stack.index("work")] for sample in samples}
    assert {stack[:-1] for stack in stacks} == {("main", "enter", "builtin")}
    return {stack[-1] for stack in stacks}


@pytest.mark.parametrize("kind", ["valid", "unterminated", "rewritten", "forked", "inherited"])
def test_a_perf_map_names_generated_code(tracer, kind):
    assert generated_frames(record_jit(tracer, kind)) == {"Script::run hot.js:7"}


def test_a_containers_perf_map_has_the_containers_pid(tracer):
    result = record_jit(tracer, "valid", "--pid", "--fork")
    assert result.facts["jit"]["pid"] < 10
    assert generated_frames(result) == {"Script::run hot.js:7"}


@pytest.mark.parametrize("kind", ["absent", "stale", "symlink", "foreign", "malformed"])
def test_without_a_usable_map_the_unknown_frame_keeps_its_place(tracer, kind):
    result = record_jit(tracer, kind)
    assert generated_frames(result) == {"[unknown]"}
    assert "in code without frame pointers" not in truncations(result)


@pytest.mark.parametrize(("kind", "name"), [("valid", "Script::run hot.js:7"), ("stale", "[unknown]")])
def test_attaching_takes_no_map_that_is_older_than_the_process(tracer, kind, name):
    workload = tracer.workload("jit", kind)
    try:
        running = tracer.attach("-p", workload.pid)
        workload.go()
        assert generated_frames(running.finish()) == {name}
    finally:
        Path(f"/tmp/perf-{workload.pid}.map").unlink()
