"""No message suggests an option that was given already, or that the user cannot use."""

import re
import signal

import pytest

from recording import WORKLOADS
from unprivileged import needs_plain_events, user_tracer

OPTION = re.compile(r"(?<![\w-])(--[a-z][a-z-]+|-[a-zA-Z])\b")
# Sources that record only the command, and find nothing in `true`.
SOURCES = ("--posix-io", "--off-cpu", "--fpe", "-s", "reboot", "--sysstat")


def views(tracer):
    return re.search(r"--view (\S+)", tracer.run("report", "--help").stdout)[1].split("|")


def suggested_by_views(tracer, trace):
    """{option: a view that names it}, for the options of recording."""
    of_report = set(OPTION.findall(tracer.run("report", "--help").stdout))
    found = {}
    for view in views(tracer):
        result = tracer.run("report", trace.directory, "--view", view, "--from", "1us", "--to", "2us")
        found |= dict.fromkeys(set(OPTION.findall(result.stdout + result.stderr)) - of_report, view)
    return found


def test_views_suggest_only_sources_that_were_not_recorded(tracer):
    plain = suggested_by_views(tracer, tracer.record("true").trace)
    assert plain.keys() >= {word for word in SOURCES if word.startswith("-")}
    suggested = suggested_by_views(tracer, tracer.record(*SOURCES, "true").trace)
    assert {option: view for option, view in suggested.items() if option in SOURCES} == {}
    assert "--openmp" in suggested


def test_an_experiment_counts_as_its_options(tracer):
    trace = tracer.record("--experiment", "fpe", "true").trace
    assert tracer.run("report", trace.directory).stdout == "No floating-point exceptions.\n"


@needs_plain_events
def test_a_user_without_bpf_is_offered_nothing_that_takes_it():
    with user_tracer() as user:
        suggested = suggested_by_views(user, user.record("true").trace)
        assert suggested.keys() <= {"-S", "--cpu-frequency", "--sysstat", "--mpi"}, suggested
        for subcommand in ((), ("top",)):
            assert set(OPTION.findall(user.run(*subcommand).stderr)) == {"-p", "--help"}


def test_the_remedies_for_a_loss_fit_the_options(tracer):
    target = tracer.workload("repeat", "faults", 20000)
    recording = tracer.attach("-m", "64K", "--call-graph", "fp", "-e", "faults", "-c", 1, "-p", target.pid)
    recording.process.send_signal(signal.SIGSTOP)
    target.go()
    target.facts()
    recording.process.send_signal(signal.SIGCONT)
    result = recording.finish()
    for messages in (result.stderr, tracer.run("report", result.trace.directory).stderr):
        assert "lost" in messages
        assert set(OPTION.findall(messages)) == {"-m", "-c"}


def test_an_event_that_was_given_is_not_the_one_to_try(tracer):
    result = tracer.run("-E", "task-clock,cycles", WORKLOADS / "split", 0.01)
    if result.status == 0:
        pytest.skip("this machine has hardware counters")
    assert "'cycles'" in result.stderr
    assert "task-clock" not in result.stderr
