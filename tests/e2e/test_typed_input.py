"""Options as people type them give the result of clean input, or a message that names the cause."""

import gzip
import json
import os

import pytest

import contract
from expectations import assert_refusal
from recording import WORKLOADS


@pytest.fixture(scope="module")
def family(module_tracer):
    return module_tracer.record("--", WORKLOADS / "family", 0.02).trace.directory


def system_calls(tracer, trace):
    return {row["function"] for row in tracer.report(trace, "--view", "calls")}


@pytest.mark.parametrize("words", [("read,", "write"), ("read", ",write"), ("READ", ",", "write")])
def test_a_list_goes_on_after_a_space(tracer, words):
    result = tracer.run("-s", *words, "-o", "x", "sh", "-c", "echo hello")
    assert (result.status, result.stdout) == (0, "hello\n"), result.stderr
    assert system_calls(tracer, contract.load(tracer.folder / "x")) == {"read", "write"}


def test_every_kind_of_list_goes_on_after_a_space(tracer, family):
    lists = ("-E", "faults,", "cs", "--sysstat", "load,", "memory", "--filter", "short,", "loops")
    trace = tracer.record(*lists, "true").trace
    assert {row["event"] for row in tracer.report(trace, "--view", "counters")} == {"faults", "cs"}
    assert tracer.report(trace, "--view", "memory")
    asked = ("report", "--view", "threads", "--format", "csv")
    clean = tracer.run(*asked, "--thread", "family,new-thread", "--sort", "cpu_s,tid", family)
    typed = tracer.run(*asked, "--thread", "family,", "new-thread", "--sort", "cpu_s,", "tid", family)
    assert (typed.status, typed.stdout) == (0, clean.stdout)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("-s", "read", "write", "-o", "x", "true"), ["'write' would be run", "-s read,write"]),
        (("-s", "read,", "write", "close", "-o", "x", "true"), ["-s read,write,close"]),
        (("--syscall=read", "write", "-o=x", "true"), ["'write' would be run"]),
        (("-s", "read", "write", "--output-trace", "x", "true"), ["'write' would be run"]),
        (("-s", "read", "write", "-q", "true"), ["'write' would be run"]),
        (("-s", "read,", "true"), ["no system call 'true'"]),
        (("-output", "true"), ["--output-trace"]),
        (("-openmp", "true"), ["--openmp"]),
        (("-o", "--sysstat", "true"), ["needs a value", "--sysstat"]),
        (("-o", "=", "true"), ["'='"]),
        (("-o", "x.tar.gz", "true"), ["folder"]),
        (("--off-cpu-threshold", "10", "true"), ["no unit", "10us"]),
        (("--min-duration", " 20 ", "true"), ["no unit", "20us"]),
    ],
)
def test_what_could_mean_two_things_runs_nothing(tracer, arguments, words):
    assert_refusal(tracer.run(*arguments), 2, *words)
    assert not os.listdir(tracer.folder)


def test_a_program_may_have_the_name_of_a_system_call(tracer):
    assert tracer.record("-s", "uname", "uname").stdout == "Linux\n"
    assert tracer.record("-s", "all", "uname", "-s").stdout == "Linux\n"
    assert tracer.record("-s", "uname", "--", "uname", "-s").stdout == "Linux\n"


def test_a_comma_at_the_end_of_pids_or_of_a_name_takes_no_further_word(tracer, family):
    waiting = tracer.workload("split", 1)
    assert tracer.record("-p", f"{waiting.pid},", "echo", "hello").stdout == "hello\n"
    assert "no function 'operator,'" in tracer.run("report", "--function", "operator,", family).stderr


def test_a_short_option_may_have_an_equals_sign(tracer):
    assert tracer.run("-o=x", "-F=250", "--min-duration", 0, "true").status == 0
    assert tracer.run("report", "x", "-o=table.csv").status == 0
    assert sorted(os.listdir(tracer.folder)) == ["table.csv", "x"]


def test_a_unit_may_follow_its_number_as_a_word(tracer, family):
    clean = tracer.run("report", family, "--view", "threads", "--to", "0.02")
    typed = tracer.run("report", family, "--view", "threads", "--to", "20", "MS")
    assert (typed.status, typed.stdout) == (0, clean.stdout)


@pytest.mark.parametrize(
    "subcommand",
    [("report",), ("report", "-o", "page.html"), ("export", "--format", "folded"), ("diff", "--a-from", 0)],
)
@pytest.mark.parametrize(
    ("option", "known"), [("--thread", "family"), ("--process", "fam*"), ("--host", os.uname().nodename)]
)
def test_each_entry_of_a_selection_must_match(tracer, family, subcommand, option, known):
    assert_refusal(tracer.run(*subcommand, family, option, f"{known},typo"), 1, option, "'typo'")
    assert not os.listdir(tracer.folder)


def test_a_name_may_match_on_one_side_of_a_diff_and_be_longer_than_the_kernels(tracer, family):
    program = tracer.folder / "a-name-of-more-than-15-bytes"
    program.symlink_to(WORKLOADS / "split")
    other = tracer.record("--", program, 0.1).trace.directory
    result = tracer.run("diff", family, other, "--process", f"family,{program.name}")
    assert result.status == 0, result.stderr
    assert "heavy" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (("export", "--format", "chrome"), "p.json"),
        (("export", "--format", "folded"), "p.folded"),
        (("export", "--format", "paraver"), "p.prv"),
        (("report",), "p.csv"),
        (("report",), "p.htm"),
        (("diff", "--a-from", 0), "p.json"),
    ],
)
def test_a_name_that_ends_in_gz_is_compressed(tracer, family, arguments, name):
    for output in (name, f"{name}.gz"):
        assert tracer.run(*arguments, family, "-o", output).status == 0
    plain = (tracer.folder / name).read_bytes()
    assert gzip.decompress((tracer.folder / f"{name}.gz").read_bytes()) == plain
    if name.endswith(".json"):
        assert json.loads(plain)
    assert name.endswith(".htm") == plain.lower().startswith(b"<!doctype html")


@pytest.mark.parametrize(
    "arguments",
    [
        ("export", "--format", "chrome", "-o", "p.json.zst"),
        ("export", "--format", "otf2-regions", "-o", "p.gz"),
        ("report", "-o", "p.zip"),
        ("merge", "-o", "p.tgz"),
    ],
)
def test_no_name_promises_a_format_that_is_not_written(tracer, family, arguments):
    assert_refusal(tracer.run(*arguments, family), 2)
    assert not os.listdir(tracer.folder)
