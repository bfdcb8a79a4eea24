"""--experiment: what each preset records, and the view that its archive asks for."""

import pytest

from call_checks import call_counts, tallies
from mpi_runs import MPICH, assert_matches_diaries
from recording import WORKLOADS
from traces import leaves


def assert_default_view(tracer, trace, *view):
    rows = tracer.report(trace)
    assert rows and rows == tracer.report(trace, "--view", *view)


def test_hwc_takes_leaves_and_hwctime_stacks(tracer):
    faults = ("-e", "page-faults", "-c", 1, "--", WORKLOADS / "repeat", "faults", 123)
    flat = tracer.record("--experiment", " HWC ", *faults).trace
    deep = tracer.record("--experiment", "hwctime", *faults).trace
    assert leaves(flat.samples)["cause_faults"] == leaves(deep.samples)["cause_faults"] == 123
    assert {sample.stack for sample in flat.samples if sample.leaf == "cause_faults"} == {("cause_faults",)}
    assert all("main" in sample.stack for sample in deep.samples if sample.leaf == "cause_faults")
    assert_default_view(tracer, flat, "functions")


def test_an_option_wins_even_before_the_preset(tracer):
    trace = tracer.record("-g", "--experiment", "pcsamp", "--", WORKLOADS / "split", 0.1).trace
    assert any(sample.leaf == "heavy" and "main" in sample.stack for sample in trace.samples)


@pytest.mark.parametrize(("name", "has_callers"), [("pcsamp", False), ("usertime", True)])
def test_time_is_sampled_with_or_without_callers(tracer, name, has_callers):
    trace = tracer.record("--experiment", name, "--", WORKLOADS / "split", 0.1).trace
    assert {"main" in sample.stack for sample in trace.samples if sample.leaf == "heavy"} == {has_callers}
    assert_default_view(tracer, trace, "functions")


def test_hwcsamp_shows_counters_by_function(tracer):
    arguments = ("--experiment", "hwcsamp", "-E", "page-faults", "--", WORKLOADS / "split", 0.1)
    assert_default_view(tracer, tracer.record(*arguments).trace, "counters", "--by", "function")


@pytest.mark.parametrize("name", ["io", "iot"])
def test_io_has_every_call(tracer, name):
    copy = ("dd", "if=/dev/zero", "of=copy", "bs=1", "count=1500", "status=none")
    trace = tracer.record("--experiment", name, "--no-call-stacks", "--", *copy).trace
    assert call_counts(trace)["write"] == 1500
    assert name != "iot" or tallies(trace) == []
    assert_default_view(tracer, trace, "io")


@pytest.mark.parametrize("name", ["mpit", "mpi", "mpiotf"])
@pytest.mark.usefixtures("own_runtimes")
def test_mpi_has_every_message(tracer, name):
    trace = tracer.record("--experiment", name, "--", *MPICH.run(2, "rounds", "alone", 300)).trace
    assert_matches_diaries(trace, tracer.folder, 2)
    assert name != "mpit" or tallies(trace) == []
    assert_default_view(tracer, trace, "mpi")


def test_fpe_shows_exceptions(tracer):
    assert_default_view(
        tracer, tracer.record("--experiment=fpe", "--", WORKLOADS / "float_errors").trace, "fpe"
    )


@pytest.mark.parametrize("name", ["hwc", "hwctime", "hwcsamp"])
def test_hardware_experiments_are_refused_without_counters(tracer, name):
    result = tracer.run("--experiment", name, "-o", "trace", "--", "touch", "ran")
    if result.status == 0:
        pytest.skip("this machine has hardware counters")
    assert f"'{name}': this machine has no hardware counters" in result.stderr
    assert list(tracer.folder.iterdir()) == []


@pytest.mark.parametrize(("names", "message"), [(["pcsample"], "pcsamp"), (["io", "fpe"], "'io' is chosen")])
def test_wrong_names_are_refused(tracer, names, message):
    result = tracer.run(*(f"--experiment={name}" for name in names), "--", "true")
    assert result.status == 2 and message in result.stderr
