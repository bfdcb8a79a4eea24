"""The Python module, against what the workloads and OTF2's own reader say."""

import csv
import io
import re
import signal
import subprocess
import sys

import pandas
import pytest

import contract
from building import make, run
from mpi_runs import MPICH
from openmp_checks import PASSIVE
from recording import CHECKOUT, PATIENCE_S, PROGRAM, WORKLOADS, environment, wait_until

sys.path.append(str(CHECKOUT / "python"))
import bpftrace_otf2


@pytest.fixture(autouse=True)
def program(monkeypatch, tracer):
    monkeypatch.setenv("BPFTRACE_OTF2", str(PROGRAM))
    monkeypatch.chdir(tracer.folder)


@pytest.mark.filterwarnings("ignore::bpftrace_otf2.TraceWarning")
def test_views_are_ready_for_pandas():
    command = [WORKLOADS / "repeat", "syscalls", 37]
    trace = bpftrace_otf2.record(command, syscall=["getppid", "execve"], no_filter=True, off_cpu=False)
    assert trace.status == 0
    calls = pandas.DataFrame(trace.report("calls")).set_index("function")
    assert calls.calls["getppid"] == 37 and calls.total_s.dtype == float
    (process,) = bpftrace_otf2.report(str(trace.path), "processes", from_=1e-7)
    assert process["pid"] == contract.load(trace.path).process("repeat").pid
    assert process["container"] in ("", None)
    with pytest.raises(bpftrace_otf2.Error, match="functions"):
        trace.report("no such view")


def as_in_csv(value, text):
    if isinstance(value, int | float):
        return value == pytest.approx(float(text))
    return (value or "") == text.removeprefix("'")


@pytest.mark.filterwarnings("ignore::bpftrace_otf2.TraceWarning")
@pytest.mark.usefixtures("own_runtimes")
def test_every_view_has_the_rows_of_its_csv(tracer):
    options = dict.fromkeys(("mpi", "openmp", "posix_io", "off_cpu"), True)
    trace = bpftrace_otf2.record(MPICH.run(2, "hybrid"), env=environment(PASSIVE), **options)
    views = re.search(r"--view[ =](\w+(?:\|\s*\w+)+)", tracer.run("report", "--help").stdout)[1].split("|")
    needed = {"callers": {"function": "*"}, "callees": {"function": "*"}, "source": {"source_dir": CHECKOUT}}
    filled = set()
    for view in map(str.strip, views):
        picked = needed.get(view, {})
        rows = trace.report(view, **picked)
        words = [f"--{name.replace('_', '-')}={value}" for name, value in picked.items()]
        printed = tracer.run("report", trace.path, "--format=csv", "--view", view, *words).stdout
        expected = list(csv.DictReader(io.StringIO(printed)))
        assert len(pandas.DataFrame(rows)) == len(expected), view
        for row, texts in zip(rows, expected, strict=True):
            assert list(row) == list(texts), view
            assert all(map(as_in_csv, row.values(), texts.values())), (view, row, texts)
        filled |= {view} if rows else set()
    assert filled >= {"functions", "callers", "tree", "threads", "sched", "io", "mpi", "waits", "openmp"}
    assert [row["threads"] for row in trace.report("openmp", by="process", sort="rank:asc")] == [2, 3]


def test_diff_returns_rows():
    before, after = (bpftrace_otf2.record([WORKLOADS / "split", seconds]) for seconds in (0.05, 0.5))
    assert "heavy" in [row["function"] for row in bpftrace_otf2.diff(before, after)]
    assert {row["delta_s"] for row in bpftrace_otf2.diff(after, a_from=0, b_to=1000)} == {0}
    with pytest.raises(bpftrace_otf2.Error):
        bpftrace_otf2.diff(before, after, fail_above=50)


def test_a_failed_command_is_told_from_a_refusal(capsys):
    with pytest.raises(bpftrace_otf2.Error, match="unknown option '--no-such-thing'") as refusal:
        bpftrace_otf2.record(["true"], no_such_thing=True)
    assert refusal.value.status == 2
    with pytest.raises(bpftrace_otf2.Error, match="the command ended with status 2"):
        bpftrace_otf2.record(["sh", "-c", "echo complaint >&2; exit 2"], "trace")
    assert "complaint" in capsys.readouterr().err
    with pytest.raises(FileExistsError):
        bpftrace_otf2.record(["true"], "trace")
    with pytest.raises(TypeError):
        bpftrace_otf2.record("sleep 1")


def test_an_interrupt_leaves_a_complete_archive(tracer):
    script = "import bpftrace_otf2; bpftrace_otf2.record(['sh', '-c', 'touch ran; exec sleep 600'], 'trace')"
    process = tracer.spawn(
        [sys.executable, "-B", "-c", script],
        env={"PYTHONPATH": str(CHECKOUT / "python")},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until((tracer.folder / "ran").exists, "the command")
    process.send_signal(signal.SIGINT)
    assert b"KeyboardInterrupt" in process.communicate(timeout=PATIENCE_S)[1]
    assert contract.load(tracer.folder / "trace").processes


@pytest.mark.parametrize("prefix", ["/usr", "/usr/local"])
def test_it_is_installed_where_python_looks(tmp_path, prefix):
    make("install-python", f"DESTDIR={tmp_path}", f"PREFIX={prefix}")
    (marker,) = tmp_path.rglob("py.typed")
    searched = run("/usr/bin/python3", "-c", "import site; print(*site.getsitepackages())").split()
    assert f"/{marker.parents[1].relative_to(tmp_path)}" in searched
