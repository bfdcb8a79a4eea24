"""The views of code and threads: on archives whose contents are known, and against workloads and perf."""

import csv
import io
import itertools
import re
import shutil
import subprocess

import pytest

from known_archives import archive
from recording import CHECKOUT, PATIENCE_S, WORKLOADS
from test_report import columns, report, rows
from traces import the

LIBC = "/lib/libc.so"
COPY = ("copy", LIBC)
VIEWS = ("callers", "callees", "tree", "lines", "addresses", "binaries", "threads", "sched", "groups")


def milliseconds(table, *names):
    return [
        tuple(round(row[name] * 1000) if name.endswith("_s") else row[name] for name in names)
        for row in table
    ]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job") / "trace"
    with archive(folder) as written:
        with written.location().thread(0, 200, 10, "solver") as thread:
            thread.samples(0, 40, "main", "solve", COPY)
            thread.samples(40, 20, "main", "solve", "solve", COPY)
            thread.stay(60, 66, "[runnable]")
            thread.stay(66, 70, "[runnable]")
            thread.samples(70, 15, "main", "solve")
            thread.stay(90, 120, "[sleeping]")
            thread.stay(120, 125, "[runnable]")
            thread.samples(130, 10, "main", "load", COPY)
        with written.location("log", "log").thread(100, 200, 20, "Logger") as thread:
            thread.samples(100, 5, "main", "load")
            thread.stay(110, 200, "[blocked]")
    return folder


def test_callers_and_callees(job):
    callers = rows(job, "--view", "callers", "--function", "copy")
    assert milliseconds(callers, "caller", "total_s") == [("solve", 60), ("load", 10)]
    assert callers[0]["share_pct"] == pytest.approx(100 * 60 / 70, abs=0.01)
    callees = rows(job, "--view", "callees", "--function", "SOL*")
    assert milliseconds(callees, "callee", "self_s", "total_s") == [("copy", 60, 60), ("solve", 0, 20)]


def test_tree_downwards_and_upwards(job):
    tree = rows(job, "--view", "tree")
    assert milliseconds(tree, "function", "depth", "self_s", "total_s") == [
        ("main", 0, 0, 90),
        ("solve", 1, 15, 75),
        ("copy", 2, 40, 40),
        ("solve", 2, 0, 20),
        ("copy", 3, 20, 20),
        ("load", 1, 5, 15),
        ("copy", 2, 10, 10),
    ]
    assert [row["parent_id"] for row in tree] == [None, 1, 2, 2, 4, 1, 6]
    upwards = rows(job, "--view", "tree", "--by", "caller", "--function", "copy", "--limit", "2")
    assert milliseconds(upwards, "function", "depth", "total_s") == [("copy", 0, 70), ("solve", 1, 60)]


def test_binaries(job):
    table = rows(job, "--view", "binaries")
    assert milliseconds(table, "binary", "self_s", "total_s") == [(LIBC, 70, 70), ("/bin/work", 20, 90)]


def test_threads_and_their_delays(job):
    table = rows(job, "--view", "threads")
    assert milliseconds(table, "pid", "cpu_s", "runnable_s", "sleeping_s", "blocked_s", "top_function") == [
        (10, 155, 15, 30, 0, "copy"),
        (20, 10, 0, 0, 90, "load"),
    ]
    names = "delay_s", "delays", "max_delay_us", "max_at_s", "switches", "preemptions", "wakeups"
    assert milliseconds(rows(job, "--view", "sched")[:1], *names) == [(15, 3, 6000, 60, 3, 2, 1)]
    assert milliseconds(rows(job, "--view", "sched", "--from", "65ms", "--to", "0.1"), "delay_s")[0] == (5,)


def test_the_preemptor_is_whoever_got_that_cpu_then(tmp_path):
    with archive(tmp_path / "trace") as written:
        with written.location().thread(0, 100, 10, "victim") as thread:
            thread.cpu(0, 0)
            thread.stay(20, 30, "[runnable]")
            thread.stay(50, 53, "[runnable]")
        for pid, cpu, wake in ((20, 0, 20), (30, 1, 20), (40, 1, 50)):
            with written.location(str(pid), str(pid)).thread(0, wake + 3, pid, "rival") as thread:
                thread.stay(0, wake, "[sleeping]")
                thread.cpu(wake, cpu)
    for selection in ([], ["--process", "victim"]):
        table = rows(tmp_path / "trace", "--view", "sched", "--by", "preemptor", *selection)
        assert milliseconds(table, "pid", "preemptor_pid", "delay_s") == [(10, 20, 10), (10, None, 3)]


@pytest.mark.parametrize(
    ("options", "samples"),
    [
        (["--process", "10"], 85),
        (["--process", " logger "], 5),
        (["--process", "5-15, LOG*"], 90),
        (["--thread", "22"], 5),
        (["--host", "HOST", "--from", "0.1"], 15),
        (["--process", "solver", "--from", "0.1"], 10),
    ],
)
def test_filters(job, options, samples):
    for view in ("functions", "tree", "lines", "addresses", "binaries", "threads"):
        assert sum(row["samples"] for row in rows(job, "--view", view, *options)) == samples, view


@pytest.mark.parametrize(
    ("options", "status", "phrase"),
    [
        (["--process", "nobody"], 1, "no thread"),
        (["--host", "other"], 1, "--host"),
        (["--rank", "0"], 1, "no MPI ranks"),
        (["--thread", "9-3"], 2, "backwards"),
        (["--function", "slove"], 1, "solve"),
        (["--weight", "cycles"], 1, "no counter 'cycles'"),
        (["--sort", "colour"], 2, "self_s"),
        (["--view", "sched", "--function", "solve"], 2, "callers"),
        (["--view", "source"], 1, "--source-dir"),
        (["--format", "html", "--view", "tree"], 2, "one page"),
    ],
)
def test_what_selects_nothing_is_refused(job, options, status, phrase):
    result = report(job, *options, status=status)
    assert phrase in result.stderr
    assert result.stdout == ""


def test_sorting_comes_before_the_limit(job):
    def order(*options):
        return [row["function"] for row in rows(job, *options)]

    assert order("--sort", "TOTAL_S", "--limit", "2") == ["main", "solve"]
    assert order("--sort", "function") == ["copy", "load", "main", "solve"]
    assert order("--sort", "binary:desc, self_s:asc") == ["copy", "main", "load", "solve"]


def test_groups_name_the_outlier_and_ignore_noise(tmp_path):
    with archive(tmp_path / "trace") as written:
        for rank, location in enumerate(written.ranks(12)):
            solving = 380 if rank == 7 else 150 + 5 * (rank % 3)
            with location.thread(0, 401, 100 * (rank + 1), "solver") as thread:
                thread.samples(0, solving, "main", "solve")
                thread.samples(solving, 400 - solving, "main", "MPI_Barrier", f"spin{rank}")
    table = rows(tmp_path / "trace", "--view", "groups")
    assert columns(table, "members", "outlier", "top_function") == [
        ("0-6,8-11", "no", "MPI_Barrier"),
        ("7", "yes", "solve"),
    ]
    assert "more in solve" in table[1]["difference"]
    assert len(rows(tmp_path / "trace", "--view", "groups", "--rank", table[0]["members"])) == 1
    assert rows(tmp_path / "trace", "--rank", "7")[0]["samples"] == 380


def test_names_stay_inert_in_every_view(tmp_path):
    name = "=1+\x1b]0;x\x07\n\u009b??"
    with archive(tmp_path / "trace") as written, written.location().thread(0, 20, 7, name) as thread:
        thread.samples(0, 10, (name, name), (name, name))
    definitions = tmp_path / "trace/traces.def"
    definitions.write_bytes(definitions.read_bytes().replace(b"??", b"\xff\xc3"))
    for view in VIEWS:
        options = ["--by", "process"] if view in ("sched", "groups") else []
        texts = [
            report(definitions.parent, "--view", view, *options, "--format", style).stdout
            for style in ("text", "csv", "json")
        ]
        assert all(text.replace("\n", "").isprintable() for text in texts), view
        cells = [cell for row in csv.reader(io.StringIO(texts[1])) for cell in row if "=1+" in cell]
        assert cells, view
        assert all(cell.startswith("'=") for cell in cells), view


@pytest.fixture(scope="module")
def split(module_tracer):
    return module_tracer.record("-E", "task-clock", WORKLOADS / "split", "0.6").trace


def test_lines_and_source_of_a_recording(module_tracer, split, tmp_path):
    text = (CHECKOUT / "tests/workloads/split.c").read_text()
    line = the([n for n, code in enumerate(text.splitlines(), 1) if "SPIN(3 *" in code])
    top = module_tracer.report(split, "--view", "lines")[0]
    assert (top["function"], top["line"]) == ("heavy", str(line))
    (tmp_path / "split.c").write_text(text, newline="\r\n")
    listing = module_tracer.report(split, "--source-dir", tmp_path)
    hottest = max(listing, key=lambda row: int(row["samples"] or 0))
    assert (hottest["source"], hottest["samples"]) == (text.splitlines()[line - 1], top["samples"])


def test_lines_say_that_probed_functions_have_none(module_tracer, split):
    program = shutil.copy(WORKLOADS / "split", module_tracer.folder)
    probed = module_tracer.record("--no-filter", "--uprobe", f"{program}:heavy", program, "0.2").trace
    for trace in (split, probed):
        result = module_tracer.run("report", trace.directory, "--view", "lines")
        assert ("probed functions, such as heavy" in result.stderr) == (trace is probed)


def test_addresses_lie_where_addr2line_says(module_tracer, split):
    table = module_tracer.report(split, "--view", "addresses", "--function", "heavy", "--function", "light")
    command = ["addr2line", "-fe", WORKLOADS / "split", *(row["address"] for row in table)]
    names = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[::2]
    assert names == [row["function"] for row in table]
    assert set(names) == {"heavy", "light"}


def test_a_counter_as_the_weight(module_tracer, split):
    table = {row["function"]: row for row in module_tracer.report(split, "--weight", "Task-Clock")}
    assert float(table["heavy"]["self_pct"]) == pytest.approx(75, abs=15)
    counted = the(module_tracer.report(split, "--view", "counters"))
    assert float(table["work"]["total_events"]) == pytest.approx(float(counted["value"]) / 1000, rel=0.15)


def test_shares_agree_with_perf_in_the_same_run(tracer):
    data = tracer.folder / "perf.data"
    perf = ["perf", "record", "-q", "-B", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", "1009", "-o", data]
    trace = tracer.record("--", *perf, "--", WORKLOADS / "split", "2").trace
    command = ["perf", "report", "-i", data, "--stdio", "--sort", "sym"]
    listed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE_S).stdout
    ours = {row["function"]: float(row["self_pct"]) for row in tracer.report(trace, "--process", "split")}
    for name in ("heavy", "light"):
        assert ours[name] == pytest.approx(float(re.search(rf"([\d.]+)% .* {name}\b", listed)[1]), abs=6)


def test_sched_agrees_with_the_workloads_own_counts(tracer):
    result = tracer.record(WORKLOADS / "scheduling")
    facts = result.facts
    main, rival = facts["contend"], facts["rival"]
    table = {int(row["tid"]): row for row in tracer.report(result.trace, "--view", "sched")}
    # The thread also lives before and after it counts.
    assert 0 < rival["preemptions"] <= int(table[rival["tid"]]["preemptions"]) <= rival["preemptions"] + 20
    cpus = [fact["cpu"] for name, fact in facts.items() if name.startswith("visit")]
    assert int(table[main["tid"]]["migrations"]) >= sum(a != b for a, b in itertools.pairwise(cpus))
    assert int(table[rival["tid"]]["migrations"]) == 0

    pairs = tracer.report(result.trace, "--view", "sched", "--by", "preemptor", "--thread", rival["tid"])
    assert sum(int(row["preemptions"]) for row in pairs) == int(table[rival["tid"]]["preemptions"])
    assert {row["preemptor_tid"] for row in pairs} <= {"", *map(str, table)}


def test_an_experiment_chooses_the_default_view(tmp_path):
    with (
        archive(tmp_path / "trace", EXPERIMENT="iot") as written,
        written.location().thread(0, 20, 7, "work") as thread,
    ):
        thread.samples(0, 10, "main")
    assert report(tmp_path / "trace", "--format", "csv").stdout.startswith("file,")
    assert rows(tmp_path / "trace", "--function", "main")[0]["samples"] == 10


def test_html_takes_the_selection(job):
    assert "solve" in report(job, "--format", "html").stdout
    assert "Logger" not in report(job, "--format", "html", "--process", "solver").stdout
