"""Go programs, whose names and frame sizes are in a table of their own, even when they are stripped."""

import subprocess
from pathlib import Path

import pytest

from recording import BUILD, environment
from stack_checks import SOURCES, assert_summary_agrees, is_complete, user_stack
from traces import share

COMPILERS = {"debian": Path("/usr/bin/go"), "current": Path("/opt/go/bin/go")}
STRIPPED = ("-ldflags=-s -w",)
LAYOUTS = {
    "whole": (),
    "stripped": STRIPPED,
    "pie": ("-buildmode=pie", *STRIPPED),
    "pie-by-lld": ("-buildmode=pie", "-ldflags=-s -w -linkmode=external -extldflags=-fuse-ld=lld"),
}


def build_go(folder, compiler, source, *flags):
    if not COMPILERS[compiler].exists():
        pytest.skip("scripts/setup installs a current Go only where it finds micromamba")
    variables = {
        "GOCACHE": str(BUILD / "go-cache"),
        "GOPATH": str(folder / "go"),
        "GOFLAGS": "",
        "GOPROXY": "off",
        "GOTOOLCHAIN": "local",
        "CGO_ENABLED": "1",
        "CC": "gcc",
    }
    command = [COMPILERS[compiler], "build", "-o", "program", *flags, SOURCES / source]
    subprocess.run(command, cwd=folder, env=environment(variables), check=True)
    return folder / "program"


@pytest.mark.parametrize(
    ("compiler", "layout", "mode"),
    [
        *(("debian", layout, "dwarf") for layout in LAYOUTS),
        ("debian", "whole", "fp"),
        ("debian", "stripped", "fp"),
        ("current", "stripped", "dwarf"),
        ("current", "stripped", "fp"),
    ],
)
def test_every_frame_has_its_name(tracer, compiler, layout, mode):
    program = build_go(tracer.folder, compiler, "routines.go", *LAYOUTS[layout])
    result = tracer.record(f"--call-graph={mode}", "--", program)
    samples = [sample for sample in result.trace.samples if sample.leaf == "main.leaf"]
    assert len(samples) >= len(result.trace.samples) / 2
    assert share(samples, is_complete) >= 0.99
    wrapper = "main.main.func1" if compiler == "debian" else "main.main.gowrap1"
    assert {sample.stack for sample in samples if is_complete(sample)} == {
        ("runtime.goexit", "runtime.main", "main.main", "main.solve", "main.leaf"),
        ("runtime.goexit", wrapper, "main.worker", "main.solve", "main.leaf"),
    }
    assert_summary_agrees(result)


def test_stacks_are_whole_though_the_rings_fill_while_the_table_is_read(tracer):
    """Go's stacks lie in its heap, so a sample copies as much as it may."""
    program = build_go(tracer.folder, "debian", "routines.go", *STRIPPED)
    result = tracer.record("-m", "1M", "--", program)
    samples = [sample for sample in result.trace.samples if sample.leaf == "main.leaf"]
    assert share(samples[:50], is_complete) >= 0.9


def callers_of(function, stacks):
    return {
        stack[level - 1] for stack in stacks for level in range(1, len(stack)) if stack[level] == function
    }


@pytest.mark.parametrize("compiler", COMPILERS)
def test_no_caller_is_skipped_in_silence_where_the_runtime_switches_stacks(tracer, compiler):
    program = build_go(tracer.folder, compiler, "runtime.go", *STRIPPED)
    result = tracer.record("-F", 4000, "--", program)
    stacks = [user_stack(sample) for sample in result.trace.samples if is_complete(sample)]

    # `go` calls newproc, which switches. Only a Go whose systemstack has a frame leaves a way to newproc.
    in_main = [stack for stack in stacks if "main.main" in stack and "runtime.gcStart" not in stack]
    starting = [stack for stack in in_main if "runtime.newproc.func1" in stack]
    switcher = "[unknown]" if compiler == "debian" else "runtime.newproc"
    assert {stack[stack.index("main.main") :][1:3] for stack in starting} == {
        (switcher, "runtime.systemstack")
    }

    growing = [stack for stack in stacks if "runtime.copystack" in stack and "runtime.newstack" in stack]
    assert {stack[:2] for stack in growing} == {("runtime.morestack", "runtime.newstack")}
    assert callers_of("time.now", stacks) <= {"time.Now", "time.runtimeNow", "runtime.gcMarkTermination"}
    assert callers_of("main.tree", stacks) == {"main.main", "main.tree"}
    assert_summary_agrees(result)
