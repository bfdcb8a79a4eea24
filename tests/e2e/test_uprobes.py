"""--uprobe and --usdt: exact counts, whole stacks, and programs that work as they do without probes."""

import os
import re
import shutil
import subprocess

import pytest

from probing import (
    FIXTURES,
    PROBED_FUNCTIONS,
    ROOMY_RINGS,
    await_notice,
    calls,
    check_hazards,
    check_markers,
    check_probed,
    column,
    entries,
    private_copy,
    summed,
)
from recording import CHECKOUT, WORKLOADS, environment, parse_facts
from traces import share

PLUGIN_CALLS = {"plugin_run@V1": 10, "plugin_run": 20, "plugin_pick": 30, "plugin_first": 40, "hidden": 40}


def uprobes(binary, globs):
    return [f"--uprobe={binary}:{glob}" for glob in globs]


@pytest.fixture(scope="module", params=["return probes", "ret instructions"])
def probed(request, module_tracer):
    program = private_copy(module_tracer, WORKLOADS / "probed")
    # Nothing is known of a program that a shell starts.
    shell = [] if request.param == "return probes" else ["sh", "-c", 'exec "$0"']
    options = ["-v", "--no-filter", *ROOMY_RINGS, *uprobes(program, PROBED_FUNCTIONS)]
    result = module_tracer.record(*options, "--", *shell, program)
    assert ("with return probes" in result.stderr) == (not shell)
    return result


def test_every_call_of_every_thread_and_child_is_recorded(probed):
    check_probed(probed.trace, probed.facts)
    assert "unprobed" not in probed.stderr


def test_samples_stay_whole_through_probed_frames(probed):
    inside = [sample for sample in probed.trace.samples if "spin_inside" in sample.stack]
    assert (
        share(inside, lambda s: s.stack[0] == "_start" and s.stack[3:6] == ("main", "spin", "spin_inside"))
        == 1
    )


def test_frame_pointers_lead_through_return_probes(tracer):
    program = private_copy(tracer, FIXTURES / "framed")
    options = ["-v", "--no-filter", "--call-graph=fp", *uprobes(program, ["spin*"])]
    result = tracer.record(*options, "--", program)
    assert "with return probes" in result.stderr
    inside = [sample.stack for sample in result.trace.samples if "spin_inside" in sample.stack]
    assert share(inside, lambda stack: "main;spin;spin_inside" in ";".join(stack)) > 0.9


@pytest.mark.skipif(not shutil.which("bpftrace"), reason="bpftrace is not installed")
def test_counts_equal_those_of_bpftrace(probed, tracer):
    program = private_copy(tracer, WORKLOADS / "probed")
    script = " ".join(f"uprobe:{program}:{name} {{ @{name} = count(); }}" for name in ("branch", "descend"))
    output = subprocess.run(["bpftrace", "-e", script, "-c", program], capture_output=True, text=True).stdout
    theirs = {name: int(count) for name, count in re.findall(r"^@(\w+): (\d+)", output, re.MULTILINE)}
    assert theirs == {name: column(probed.trace)[name] for name in ("branch", "descend")}


def test_short_calls_are_counted_and_left_off_the_timeline(tracer):
    program = private_copy(tracer, WORKLOADS / "probed")
    result = tracer.record("--min-duration", "20ms", *uprobes("probed", ("leaf", "nap")), "--", program)
    assert column(result.trace) == {name: summed(result.facts)[name] for name in ("leaf", "nap")}
    assert len(calls(result.trace, "nap")) == 2
    assert len(calls(result.trace, "leaf")) < column(result.trace)["leaf"] / 2


@pytest.fixture(scope="module")
def hazards(module_tracer):
    program = private_copy(module_tracer, WORKLOADS / "hazards")
    return module_tracer.record("--no-filter", f"--uprobe={program}:h_*", "--", program)


def test_jumps_signal_stacks_coroutines_and_exits_do_no_harm(hazards):
    check_hazards(hazards.trace, hazards.facts)
    assert "returns were missed" in hazards.stderr


def test_a_tail_call_lasts_until_its_target_returns(hazards):
    assert min(call.duration_s for call in calls(hazards.trace, "h_jumps_on")) >= 0.002
    assert {entry.stack[-2:] for entry in entries(hazards.trace, "h_jumped_to")} == {
        ("h_jumps_on", "h_jumped_to")
    }


def test_a_jump_to_another_binary_ends_a_call_without_a_result(hazards):
    results = [call.attributes.get("result") for call in calls(hazards.trace, "h_jumps_if_negative")]
    assert results == [None] * 5 + [100, 101, 102, 103, 104]


def test_a_handler_on_its_own_stack_nests_in_what_it_interrupted(hazards):
    assert ["h_is_interrupted" in entry.stack for entry in entries(hazards.trace, "h_in_handler")] == [
        True
    ] * 10


def test_code_that_holds_data_gets_entries_only_and_a_notice(hazards):
    assert re.search(r"h_holds_data in \S+: entries only", hazards.stderr)
    assert "h_holds_data" in hazards.trace.properties["NOTICES"]


def test_exceptions_pass_through_functions_named_in_any_form(tracer):
    program = private_copy(tracer, FIXTURES / "throwing")
    globs = ("solver::step", "_ZN6solver5sweepEi", " solver::attempt( int ) ")
    result = tracer.record("--no-filter", *uprobes(program, globs), "--", program)
    assert result.facts["solver"] == {"attempts": 40, "caught": 10, "destroyed": 40}
    thrown_through = {"solver::sweep(int)": 10, "solver::step(int)": 10}
    assert column(result.trace, "unfinished") == thrown_through
    others = {"solver::attempt(int)": 40, "solver::step(double, int)": 30}
    assert column(result.trace) == dict.fromkeys(thrown_through, 40) | others


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
def test_go_survives_and_growing_a_stack_is_no_second_call(tracer):
    build = ["go", "build", "-o", "growing", CHECKOUT / "tests/fixtures/probes/growing.go"]
    subprocess.run(
        build, cwd=tracer.folder, env=environment({"GOCACHE": str(tracer.folder / "cache")}), check=True
    )
    result = tracer.record(
        "--no-filter", *uprobes("./growing", ("main.descend", "main.add")), "--", "./growing"
    )
    assert column(result.trace) == result.facts["calls"]


def test_a_running_process_is_probed_alone_and_its_child_follows(tracer):
    other = tracer.workload("probed")
    workload = tracer.workload("probed", 1)
    recording = tracer.attach(
        "-v", "--no-filter", *ROOMY_RINGS, *uprobes("probed", PROBED_FUNCTIONS), "-p", workload.pid
    )
    other.go()
    workload.go()
    facts = workload.facts()
    result = recording.finish()
    check_probed(result.trace, facts)
    assert "in each process" in result.stderr
    assert re.search(r"was unprobed in process \d+ for its first [\d.]+ ms", result.stderr)


@pytest.fixture
def plugin(tracer):
    os.mkdir(tracer.folder / "hidden")
    shutil.copy(FIXTURES / "plugin.debug", tracer.folder / "hidden")
    return shutil.copy(FIXTURES / "libplugin.so.2", tracer.folder / "hidden")


def test_a_library_given_by_path_is_probed_before_it_is_loaded(tracer, plugin):
    result = tracer.record(*uprobes(plugin, ("plugin_*", "hidden")), "--", FIXTURES / "host", plugin)
    counted = column(result.trace)
    counted["plugin_first"] = counted.pop("plugin_alias")
    assert counted == PLUGIN_CALLS
    assert "unprobed" not in result.stderr


def test_a_library_given_by_name_is_probed_once_it_is_loaded(tracer, plugin):
    globs = ("plugin_run@V1", "plugin_run@@V2", "plugin_pick", "plugin_first", "hidden")
    options = ["--no-instruction-sampling", *uprobes("plugin", globs)]
    recording = tracer.start(*options, "--", FIXTURES / "host", plugin, stdin=subprocess.PIPE)
    recording.wait_for_output("loaded")
    await_notice(recording, "was unprobed")
    recording.process.stdin.close()
    result = recording.finish()
    assert column(result.trace) == PLUGIN_CALLS
    assert "'plugin' is not found yet" in result.stderr
    assert f"{plugin} was unprobed in process" in result.stderr


def test_libc_is_probed_in_the_command_and_its_children_from_their_start(tracer):
    copy = "dd if=/dev/zero of=/dev/null count=123 status=none"
    result = tracer.record("--uprobe", "libc:write", "--", "sh", "-c", f"{copy}; {copy}")
    assert column(result.trace) == {"write": 2 * 123}
    assert "unprobed" not in result.stderr


def test_markers_have_their_arguments_and_raise_their_semaphores(tracer):
    program = private_copy(tracer, WORKLOADS / "markers")
    options = [f"--usdt={program}:{name}" for name in ("shop:order-placed", "shop:g*", "closed")]
    check_markers(tracer.record(*options, "--", program).trace)


def test_each_archive_of_a_rotation_names_its_functions(tracer):
    program = private_copy(tracer, WORKLOADS / "probed")
    result = tracer.run("-o", "series", "--rotate", "1s", f"--uprobe={program}:leaf", "--", program, 1.1)
    assert result.status == 0, result.stderr
    reports = [
        tracer.run("report", folder, "--view", "calls", "--format", "csv").stdout
        for folder in (tracer.folder / "series").iterdir()
    ]
    assert len(reports) > 1
    counts = [int(count) for report in reports for count in re.findall(r"^leaf,(\d+)", report, re.MULTILINE)]
    assert sum(counts) == summed(parse_facts(result.stdout))["leaf"]


def test_the_budget_detaches_a_hot_function_and_leaves_the_others_exact(tracer):
    program = private_copy(tracer, WORKLOADS / "hot_and_rare")
    result = tracer.record("--max-overhead", 10, f"--uprobe={program}:f_*", "--", program, 1)
    counted = column(result.trace)
    assert 0 < counted.pop("f_hot") < result.facts["calls"]["hot"] / 2
    assert list(counted.values()) == [result.facts["calls"]["rounds"]] * 40
