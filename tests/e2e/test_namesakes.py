"""Different functions of one name. Each has a caller of its own, which tells whose a sample is."""

import csv
import io
import re
from collections import Counter, defaultdict

import pytest

from recording import CHECKOUT
from stack_checks import build, in_turn, user_stack
from test_stack_binaries import run
from test_top import ONCE, only_picture

SOURCES = CHECKOUT / "tests/fixtures/namesakes"
C_FILES = [SOURCES / name for name in ("main.c", "first.c", "second.c")]
ROUNDS = 300

HELPERS = {"run_first": {"helper (first.c)"}, "run_second": {"helper (second.c)"}, "main": {"helper"}}
TUCKED = {"run_first": {"tucked (first.c)"}, "run_second": {"tucked (second.c)"}}
STEPS = {"solver::relax": {"step (in solver::relax)"}, "solver::smooth": {"step (in solver::smooth)"}}
C_BUILDS = {
    "gcc": ("gcc",),
    "unoptimised": ("gcc", "-O0"),
    "dwarf4": ("gcc", "-gdwarf-4"),
    "lto": ("gcc", "-flto"),
    "split": ("gcc", "-gsplit-dwarf"),
    "clang": ("clang", "-fuse-ld=lld"),
    "thin-lto": ("clang", "-fuse-ld=lld", "-flto=thin"),
}


def build_c(output, compiler="gcc", *flags, files=C_FILES):
    return build(output, *files[1:], *flags, compiler=compiler, source=files[0])


def build_fortran(output, *flags):
    return build(output, *flags, compiler="gfortran", source=SOURCES / "hosts.f90")


def names_by_caller(samples, stem):
    found = defaultdict(set)
    for stack in map(user_stack, samples):
        if len(stack) > 1 and stack[-2] != "[truncated]" and re.match(rf"{stem}\b", stack[-1]):
            found[stack[-2]].add(stack[-1])
    return found


@pytest.fixture(scope="module")
def recorded(module_tracer):
    folder = module_tracer.folder
    programs = [build_c(folder / name, *command) for name, command in C_BUILDS.items()]
    programs += [
        build_c(folder / "symbols", "gcc", "-g0", "-fno-ipa-cp"),
        build_c(folder / "symbols-lto", "gcc", "-g0", "-flto", "-fno-ipa-cp"),
        build_fortran(folder / "inlined"),
        build_fortran(folder / "contained", "-fno-inline"),
        build_fortran(folder / "f-symbols", "-fno-inline", "-g0"),
        build(folder / "overloads", compiler="g++", source=SOURCES / "overloads.cc"),
    ]
    assert re.search(r"helper\.constprop\.0\.cold", run("nm", folder / "gcc"))
    return module_tracer.record("--", *in_turn(f"{program} {ROUNDS // 2}" for program in programs))


@pytest.mark.parametrize("name", C_BUILDS)
def test_static_functions_have_their_file(recorded, name):
    samples = recorded.trace.process(name).samples
    assert names_by_caller(samples, "helper") == HELPERS
    assert names_by_caller(samples, "tucked") == TUCKED
    assert names_by_caller(samples, "common") == {"run_first": {"common"}, "run_second": {"common"}}


def test_the_symbol_table_tells_the_file_too(recorded):
    assert names_by_caller(recorded.trace.process("symbols").samples, "helper") == HELPERS


@pytest.mark.parametrize("name", ["inlined", "contained"])
def test_contained_procedures_have_their_host(recorded, name):
    assert names_by_caller(recorded.trace.process(name).samples, "step") == STEPS


@pytest.mark.parametrize(
    ("name", "stem", "expected"),
    [
        ("f-symbols", "step", ["step (hosts.f90 #1)", "step (hosts.f90 #2)"]),
        ("overloads", "scale", ["scale (overloads.cc #1)", "scale (overloads.cc #2)"]),
        ("symbols-lto", "helper", ["helper", "helper (#1)", "helper (#2)"]),
    ],
)
def test_what_nothing_else_tells_apart_is_numbered(recorded, name, stem, expected):
    found = names_by_caller(recorded.trace.process(name).samples, stem)
    assert sorted(map(sorted, found.values())) == [[name] for name in expected]


def test_a_name_does_not_depend_on_what_was_sampled(tracer):
    program = build_c(tracer.folder / "idle", "gcc", "-DALONE")
    samples = tracer.record("--", program, ROUNDS).trace.samples
    assert names_by_caller(samples, "tucked") == {"run_first": {"tucked (first.c)"}}


@pytest.fixture(scope="module")
def probed(module_tracer):
    program = build_c(module_tracer.folder / "probed")
    return module_tracer.record("--uprobe", f"{program}:helper", "--", program, ROUNDS).trace


def samples_by_helper(trace):
    return Counter(sample.leaf for sample in trace.samples if sample.leaf.startswith("helper"))


def test_probes_count_each_and_samples_fall_into_their_calls(module_tracer, probed):
    calls = {row["function"]: int(row["calls"]) for row in module_tracer.report(probed, "--view", "calls")}
    assert calls == {"helper (first.c)": 3, "helper (second.c)": 5, "helper": 1}
    assert names_by_caller(probed.samples, "helper") == HELPERS


@pytest.mark.parametrize("dwarf", ["local", "none"])
def test_probes_of_contained_procedures_are_named_like_their_samples(tracer, dwarf):
    program = build_fortran(tracer.folder / "hosts", "-O0")
    trace = tracer.record("--dwarf", dwarf, "--uprobe", f"{program}:step", "--", program, ROUNDS).trace
    calls = {row["function"]: int(row["calls"]) for row in tracer.report(trace, "--view", "calls")}
    found = names_by_caller(trace.samples, "step")
    assert {host: [calls[name] for name in names] for host, names in found.items()} == {
        "solver::relax": [3],
        "solver::smooth": [5],
    }
    assert (found == STEPS) == (dwarf == "local")


def test_views_and_exports_have_a_row_for_each(module_tracer, probed):
    expected = samples_by_helper(probed)
    assert len(expected) == 3
    for pattern in ("helper", "*elper"):
        rows = module_tracer.report(probed, "--view", "functions", "--function", pattern)
        assert {row["function"]: int(row["samples"]) for row in rows} == expected
    (row,) = module_tracer.report(probed, "--view", "functions", "--function", "helper (first.c)")
    assert row["function"] == "helper (first.c)"
    folded = module_tracer.run("export", probed.directory, "--format", "folded", "-o", "-").stdout
    assert set(re.findall(r";(helper[^;\n]*) \d+$", folded, re.MULTILINE)) == set(expected)


def diff(tracer, *traces):
    result = tracer.run("diff", "--format", "csv", *(trace.directory for trace in traces))
    assert result.status == 0, result.stderr
    rows = csv.DictReader(io.StringIO(result.stdout))
    return {
        row["function"]: (int(row["a_samples"]), int(row["b_samples"]))
        for row in rows
        if row["function"].startswith("helper")
    }


def test_diff_follows_a_function_that_gains_namesakes(module_tracer, probed):
    program = build_c(module_tracer.folder / "alone", "gcc", "-DALONE", files=C_FILES[:2])
    alone = module_tracer.record("--", program, ROUNDS).trace
    before, after = samples_by_helper(alone), samples_by_helper(probed)
    assert before.keys() == {"helper"}
    assert diff(module_tracer, alone, probed) == {
        "helper (first.c)": (before["helper"], after["helper (first.c)"]),
        "helper (second.c)": (0, after["helper (second.c)"]),
        "helper": (0, after["helper"]),
    }


def test_diff_matches_namesakes_across_compilers(module_tracer, probed):
    program = build_c(module_tracer.folder / "rebuilt", "clang", files=C_FILES[::-1])
    rebuilt = module_tracer.record("--", program, ROUNDS).trace
    before, after = samples_by_helper(probed), samples_by_helper(rebuilt)
    assert len(before) == 3
    assert diff(module_tracer, probed, rebuilt) == {name: (before[name], after[name]) for name in before}


def test_top_has_a_row_for_each(tracer):
    program = build_c(tracer.folder / "mangled", "g++", "-g0")
    picture = only_picture(tracer.run("top", *ONCE, "--stack-size", "4K", "--", program, 2 * ROUNDS))
    assert {name for name in picture.functions if name.startswith("helper")} == {
        "helper(int)",
        "helper(int) (second.c)",
        "helper(int, unsigned int)",
    }


def test_openmp_regions_of_one_name(tracer):
    files = [tracer.folder / name for name in ("three.c", "five.c", "main.c")]
    for file, instances in zip(files, (3, 5), strict=False):
        file.write_text((SOURCES / "region.c").read_text().replace("INSTANCES", str(instances)))
    files[2].write_text("int main(void) { return 0; }\n")
    program = build_c(
        tracer.folder / "regions", "gcc", "-fopenmp", "-fno-optimize-sibling-calls", files=files
    )
    trace = tracer.record("--openmp", "--max-overhead", 100, "--", program).trace
    rows = tracer.report(trace, "--view", "openmp")
    assert {row["region"]: int(row["instances"]) for row in rows} == {
        "work._omp_fn.0 (three.c)": 3,
        "work._omp_fn.0 (five.c)": 5,
    }
    assert all(row["source"] for row in rows)
