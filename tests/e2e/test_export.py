"""export, on archives whose contents are known and on a recording, each read as its viewers read it."""

import json
import os
import re
import subprocess
from collections import Counter, defaultdict
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from otf2 import MeasurementMode, MetricMode, SystemTreeDomain, events

import known_archives
import known_jobs
from browser import chromium
from known_archives import CYCLES, MS, archive
from merging import flights, load_partial
from node_archives import Host, exchange, write_node
from recording import PATIENCE_S, WORKLOADS
from test_lo2s_archives import lo2s_archive

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
FORMATS = ("chrome", "folded", "paraver", "otf2-regions")
HOSTILE = ('a;b "c" \\ </script>', "\033[2J\nEVENT_TYPE\n", "operator 12", " ", "#é")
DEVTOOLS = """const [text, done] = arguments;
    import("./models/trace/trace.js").then(async (trace) => {
        const model = trace.TraceModel.Model.createWithAllHandlers();
        await model.parse(JSON.parse(text).traceEvents, {showAllEvents: true});
        const parsed = model.parsedTrace();
        const processes = [...(parsed.data ?? parsed).Renderer.processes.values()];
        return processes.flatMap((process) => [...process.threads.values()])
            .flatMap((thread) => thread.entries.map((entry) => entry.name));
    }).then(done, (error) => done(error.stack))"""


def export(tracer, archive, kind, *options):
    output = tracer.folder / f"{kind}{len(os.listdir(tracer.folder))}{'.prv' if kind == 'paraver' else ''}"
    result = tracer.run("export", archive, "--format", kind, "-o", output, *options)
    assert (result.status, result.stdout) == (0, ""), result.stderr
    return output


def chrome_events(path):
    return json.loads(path.read_text(encoding="ascii"))["traceEvents"]


def chrome_slices(path):
    """(stack, begin, end, arguments), in milliseconds."""
    stacks, slices = defaultdict(list), []
    for event in chrome_events(path):
        stack = stacks[event["pid"], event["tid"]]
        if event["ph"] == "B":
            stack.append(event)
        elif event["ph"] == "E":
            assert event["name"] == stack[-1]["name"] and event["ts"] >= stack[-1]["ts"]
            names = ";".join(frame["name"] for frame in stack)
            slices.append((names, stack.pop()["ts"] / 1000, event["ts"] / 1000, event.get("args", {})))
    assert not any(stacks.values())
    return slices


def region_slices(path):
    slices = []
    for own in load_partial(path).events.values():
        assert all(one.time < other.time for one, other in pairwise(own))
        stack = []
        for event in own:
            if isinstance(event, events.Enter):
                stack.append(event)
            elif isinstance(event, events.Leave):
                assert event.region is stack[-1].region
                names = ";".join(frame.region.name for frame in stack)
                slices.append((names, round(stack.pop().time / MS, 3), round(event.time / MS, 3)))
        assert not stack
    return slices


def folded(path):
    lines = [line.rpartition(" ") for line in path.read_text().splitlines()]
    assert len({stack for stack, _, _ in lines}) == len(lines)
    return {stack: int(count) for stack, _, count in lines}


class Paraver:
    """Checks the order of the records, and that each has its thread and its labels."""

    def __init__(self, path):
        header, *lines = path.read_text().splitlines()
        shape = re.fullmatch(
            r"#Paraver \(\d\d/\d\d/\d{4} at \d\d:\d\d\):(\d+)_ns:\d+\([\d,]+\):1:(\d+)\((.*)\)", header
        )
        threads = [int(task.partition(":")[0]) for task in shape[3].split(",")]
        self.rows = path.with_suffix(".row").read_text().split("\n\n")[-1].splitlines()[1:]
        assert (len(threads), sum(threads)) == (int(shape[2]), len(self.rows))
        self.read_labels(path.with_suffix(".pcf").read_text())
        records = [list(map(int, line.split(":"))) for line in lines]
        assert [record[5] for record in records] == sorted(record[5] for record in records)
        self.states, self.events, self.messages = [], [], []
        for kind, _, _, task, thread, time, *rest in records:
            assert 1 <= thread <= threads[task - 1] and time <= int(shape[1])
            if kind == 1:
                self.states.append((self.state_names[rest[1]], time / MS, rest[0] / MS))
            elif kind == 2:
                for key, value in zip(rest[::2], rest[1::2], strict=True):
                    name, values = self.types[key]
                    self.events.append((name, values[value] if values else value, time / MS))
            else:
                self.messages.append((task - 1, rest[3] - 1, time, rest[6], rest[7]))

    def read_labels(self, text):
        def numbered(lines):
            return {int(line.partition(" ")[0]): line.partition(" ")[2] for line in lines}

        self.types = {}
        for heading, *lines in map(str.splitlines, text.split("\n\n")):
            if heading == "STATES":
                self.state_names = numbered(lines)
            elif heading == "EVENT_TYPE":
                cut = lines.index("VALUES") if "VALUES" in lines else len(lines)
                for key, name in numbered(line[2:] for line in lines[:cut]).items():
                    self.types[key] = (name, numbered(lines[cut + 1 :]))

    def values(self, name):
        return [value for own, value, _ in self.events if own == name]


def draw_with_vite(tracer, archive):
    """The numbers of boxes on the timeline, and of arrows."""
    environment = {"QT_QPA_PLATFORM": "offscreen", "HOME": tracer.folder, "XDG_RUNTIME_DIR": tracer.folder}
    picture = archive.with_suffix(".svg")
    command = ["/usr/bin/vite", archive / "traces.otf2", "-e", picture]
    said = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S, check=True
    )
    assert "0 errors and 0 warnings" in said.stdout + said.stderr
    timeline = [group for group in ElementTree.parse(picture).getroot() if group.get("clip-path")]
    shapes = Counter(shape.tag.rpartition("}")[2] for group in timeline for shape in group)
    return shapes["rect"], shapes["polygon"]


@pytest.fixture(scope="module")
def known(module_tracer):
    with known_archives.archive(module_tracer.folder / "known") as archive:
        with archive.location().thread(0, 40, 7, "work") as thread:
            thread.samples(2, 4, "main", "solve")
            thread.samples(6, 2, "main", ("solve", "/lib/other.so"))
            with thread.inside(8, 20, "main", "read"):
                thread.stay(10, 18, "main", "read", "[sleeping]")
            thread.samples(21, 1, "main")
        with archive.location("idle (9)", "idle (9)").thread(30, 40, 9, "idle") as thread:
            thread.stay(30, 40, "[blocked]")
    return module_tracer.folder / "known"


TIMELINE = [
    ("[running]", 0, 2),
    ("main;solve", 2, 6),
    ("main;solve", 6, 8),
    ("main;read;[sleeping]", 10, 18),
    ("main;read", 8, 20),
    ("main", 2, 22),
    ("[running]", 22, 40),
    ("[blocked]", 30, 40),
]


def test_samples_calls_and_waits_become_nested_frames(tracer, known):
    assert [each[:3] for each in chrome_slices(export(tracer, known, "chrome"))] == TIMELINE
    assert region_slices(export(tracer, known, "otf2-regions")) == TIMELINE


def test_a_range_cuts_the_frames_at_its_edges(tracer, known):
    cut = [("main;read;[sleeping]", 12, 18), ("main;read", 12, 19), ("main", 12, 19)]
    options = ("--from", "12ms", "--to", "0.019")
    assert [each[:3] for each in chrome_slices(export(tracer, known, "chrome", *options))] == cut
    assert region_slices(export(tracer, known, "otf2-regions", *options)) == cut
    assert Paraver(export(tracer, known, "paraver", *options)).states == [
        ("Sleeping", 12, 18),
        ("Running", 18, 19),
    ]
    assert folded(export(tracer, known, "folded", "--from", "3ms", "--to", "5ms")) == {"main;solve": 2}


def test_a_selection_leaves_no_empty_rows(tracer, known):
    assert Paraver(export(tracer, known, "paraver", "--process", "idle")).rows == ["idle (9)"]
    trace = load_partial(export(tracer, known, "otf2-regions", "--process", "9"))
    assert [location.name for location in trace.definitions.locations] == ["thread idle (9)"]


def test_folded_counts_samples(tracer, known):
    assert tracer.run("export", known, "--format", " Folded").stdout == "main 1\nmain;solve 6\n"
    assert folded(export(tracer, known, "folded", "--by", "process")) == {
        "work;main": 1,
        "work;main;solve": 6,
    }


def test_paraver_has_states_calls_and_samples(tracer, known):
    trace = Paraver(export(tracer, known, "paraver"))
    assert sorted(trace.states) == [
        ("Blocked", 30, 40),
        ("Not created", 0, 30),
        ("Running", 0, 10),
        ("Running", 18, 40),
        ("Sleeping", 10, 18),
    ]
    assert [each[1:] for each in trace.events if each[0] == "User function"] == [("read", 8), ("End", 20)]
    assert trace.values("Sampled functions") == ["solve"] * 6 + ["main"]
    assert trace.values("Sampled functions (depth 1)") == ["main"] * 6


def test_reused_ids_get_tracks_of_their_own(tracer):
    with known_archives.archive(tracer.folder / "reused") as archive:
        location = archive.location()
        for process in (1, 2):
            with location.thread(10 * process, 10 * process + 5, 7, f"run{process}", process):
                pass
    exported = chrome_events(export(tracer, "reused", "chrome"))
    names = {event["pid"]: event["args"]["name"] for event in exported if event["name"] == "process_name"}
    assert names == {7: "run1", 10_000_000: "run2 (7)"}


def test_a_thread_of_lo2s_is_one_track_on_any_cpu(tracer):
    with lo2s_archive(tracer.folder / "lo2s") as layout:
        first, second = (layout.location(f"samples for cpu {n}", f"cpu {n}", n) for n in range(2))
        layout.turn(first, 0, 10, "solver", "solver (70)", "main", "solve")
        layout.turn(second, 20, 40, "solver", "solver (70)", "main")
    assert folded(export(tracer, "lo2s", "folded")) == {"main;solve": 10, "main": 20}
    frames = [("main;solve", 0, 10), ("main", 0, 10), ("main", 20, 40)]
    chrome = export(tracer, "lo2s", "chrome")
    assert [each[:3] for each in chrome_slices(chrome)] == frames
    assert {event["tid"] for event in chrome_events(chrome)} == {70}
    assert region_slices(export(tracer, "lo2s", "otf2-regions")) == frames
    states = Paraver(export(tracer, "lo2s", "paraver")).states
    assert [each[1:] for each in states if each[0] == "Running"] == [(0, 10), (20, 40)]


def test_cpus_and_gaps_are_shown(tracer):
    with known_archives.archive(tracer.folder / "system") as archive:
        node = archive.define.system_tree_node("cpu 3", "cpu", archive.host)
        archive.define.system_tree_node_domain(node, SystemTreeDomain.PU)
        archive.location().stay(0, 1, "first")
        archive.host = node
        cpu = archive.location("cpu 3", "cpu 3")
        cpu.stay(2, 5, ("work (7)", "[tasks]"))
        for time, mode in ((6, MeasurementMode.OFF), (8, MeasurementMode.ON)):
            cpu.write(events.MeasurementOnOff(known_archives.START + time * MS, mode))
    exported = chrome_events(export(tracer, "system", "chrome", "--from", "3ms", "--to", "7ms"))
    assert [(e["ph"], e["ts"]) for e in exported if e["ph"] != "M"] == [
        ("B", 3000),
        ("E", 5000),
        ("b", 6000),
        ("e", 7000),
    ]
    assert [e["args"]["name"] for e in exported if e["name"].endswith("_name")] == ["[CPUs]", "cpu 3"]
    states = Paraver(export(tracer, "system", "paraver", "--from", "3ms")).states
    assert states == [("Running", 3, 5), ("Idle", 5, 6), ("Records missing", 6, 8)]


def test_hostile_names_stay_text(tracer):
    with known_archives.archive(tracer.folder / "hostile") as archive:
        location = archive.location(HOSTILE[1], HOSTILE[1])
        with location.thread(0, 9, 7, HOSTILE[1]) as thread:
            for time, name in enumerate(HOSTILE):
                thread.samples(time, 1, name)
            thread.samples(5, 1, "not UTF-8 ~~")
    definitions = tracer.folder / "hostile/traces.def"
    definitions.write_bytes(definitions.read_bytes().replace(b"8 ~~", b"8 \xff\x9b"))
    outputs = {kind: export(tracer, "hostile", kind) for kind in FORMATS}
    assert tuple(each[0] for each in chrome_slices(outputs["chrome"]))[:5] == HOSTILE
    assert "<" not in outputs["chrome"].read_text()
    texts = [outputs["folded"], *tracer.folder.glob("paraver*")]
    assert all(line.isprintable() for path in texts for line in path.read_text().split("\n"))
    assert sorted(folded(outputs["folded"]).values()) == [1] * 6
    assert flame_graph_total(outputs["folded"]) == 6
    paraver = Paraver(outputs["paraver"])
    assert (len(set(paraver.values("Sampled functions"))), len(paraver.rows)) == (6, 1)
    assert all(each[0].isprintable() for each in region_slices(outputs["otf2-regions"]))


def flame_graph_total(path):
    drawn = subprocess.run(["perl", FLAMEGRAPH, path], capture_output=True, check=True, timeout=PATIENCE_S)
    assert not drawn.stderr
    return int(re.search(rb"<title>all \(([\d,]+) samples", drawn.stdout)[1].replace(b",", b""))


@pytest.fixture(scope="module")
def mpi(module_tracer):
    """Three ranks, which send 14 messages."""
    return write_node(module_tracer.folder / "mpi", exchange(3, rounds=2), Host("n1", [0, 1, 2]))


def test_messages_join_their_ranks(tracer, mpi):
    pairs = Counter({(a, b): 2 for a in range(3) for b in range(3) if a != b}) + Counter({(0, 2): 2})
    paraver = Paraver(export(tracer, mpi, "paraver"))
    assert Counter(message[:2] for message in paraver.messages) == pairs
    assert all(sent < received and size == 8 for _, _, sent, received, size in paraver.messages)
    assert Counter(paraver.values("MPI Point-to-point")) == {"MPI_Send": 14, "MPI_Recv": 14, "End": 28}
    exported = chrome_events(export(tracer, mpi, "chrome"))
    starts, ends = ({e["id"]: e["pid"] - 100 for e in exported if e["ph"] == phase} for phase in "sf")
    assert Counter((starts[key], ends[key]) for key in starts) == pairs
    plain = export(tracer, mpi, "otf2-regions")
    assert sorted(flights(load_partial(plain))) == pytest.approx(
        sorted(m[3] - m[2] for m in paraver.messages), abs=9
    )
    assert draw_with_vite(tracer, plain)[1] == 14


def test_a_message_needs_both_ends(tracer, mpi):
    result = tracer.run("export", mpi, "--format", "paraver", "--rank", "0,2", "-o", ".")
    assert "4 of 10 messages are not drawn" in result.stderr
    assert Counter(m[:2] for m in Paraver(tracer.folder / "trace.prv").messages) == {(0, 1): 4, (1, 0): 2}


@pytest.fixture(scope="module")
def recorded(module_tracer):
    script = f"{WORKLOADS}/repeat faults 20000; dd if=/dev/zero of=file bs=4099 count=37; sleep 0.05"
    return module_tracer.record(
        "--posix-io", "--no-filter", "-E", "page-faults", "--", "sh", "-c", script
    ).trace


def test_a_recording_keeps_its_samples_writes_and_counts(tracer, recorded):
    stacks = export(tracer, recorded.directory, "folded")
    assert folded(stacks) == Counter(";".join(sample.stack) for sample in recorded.samples)
    assert flame_graph_total(stacks) == len(recorded.samples)
    chrome = export(tracer, recorded.directory, "chrome")
    written = {"result": 4099, "bytes": 4099, "file": str(recorded.directory.parent / "file")}
    assert sum(s[0].endswith("write") and s[3] == written for s in chrome_slices(chrome)) == 37

    thread = recorded.thread("repeat")
    faults = thread.metric("page-faults")[-1][1]
    rates = [e for e in chrome_events(chrome) if e["name"] == f"page-faults of {thread.tid}"]
    steps = pairwise(rates)
    assert sum(e["args"]["1/s"] * (later["ts"] - e["ts"]) / 1e6 for e, later in steps) == pytest.approx(
        faults, rel=0.01
    )
    paraver = Paraver(export(tracer, recorded.directory, "paraver", "--thread", "repeat"))
    assert sum(paraver.values("page-faults [#]")) == faults >= 20000
    assert len(paraver.values("Sampled functions")) == len(thread.samples)


def test_vite_draws_a_recording(tracer, recorded):
    boxes, _ = draw_with_vite(tracer, export(tracer, recorded.directory, "otf2-regions"))
    assert boxes >= len(recorded.threads)


def test_chromium_reads_every_frame(tracer, recorded):
    path = export(tracer, recorded.directory, "chrome")
    with chromium() as browser:
        browser.driver.get("devtools://devtools/bundled/trace_app.html")
        names = browser.driver.execute_async_script(DEVTOOLS, path.read_text())
    assert isinstance(names, list), names
    assert Counter(names) == Counter(e["name"] for e in chrome_events(path) if e["ph"] == "B")


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ((), 2, "needs a format"),
        (("--format", "perfetto"), 2, "chrome"),
        (("--format", "paraver"), 2, "three files"),
        (("--format", "otf2-regions", "-o", "-"), 2, "is a folder"),
        (("--format", "chrome", "--by", "rank"), 2, "--by is for"),
        (("--format", "chrome", "-o", "out", "--process", "nobody"), 1, "no thread"),
        (("--format", "paraver", "-o", "absent/out.prv"), 1, "No such file"),
        (("--format", "otf2-regions", "-o", "."), 1, "never overwritten"),
        (("--format", "chrome", "-o", "/dev/full"), 1, "No space"),
    ],
)
def test_refusals_leave_nothing_behind(tracer, known, options, status, cause):
    result = tracer.run("export", known, *options)
    assert (result.status, cause in result.stderr, os.listdir(tracer.folder)) == (status, True, []), (
        result.stderr
    )


@pytest.mark.parametrize("kind", FORMATS)
def test_a_failed_write_is_an_error(tracer, recorded, kind):
    arguments = ("export", recorded.directory, "--format", kind, "-o", "out")
    result = tracer.run(*arguments, prefix=["prlimit", "--fsize=300"])
    assert (result.status, "too large" in result.stderr) == (1, True), result.stderr
    assert kind != "otf2-regions" or os.listdir(tracer.folder) == []


def test_folded_counts_are_in_proportion_when_the_rate_changes(tracer):
    with known_jobs.job(tracer.folder / "slowed") as made:
        thread = made.thread()
        thread.samples(0, 100, "main", "early")
        slow = made.define.interrupt_generator("cpu-clock", exponent=-9, period=4_000_000)
        for time in range(100, 300, 4):
            thread.add(events.CallingContextSample, time, made.context(["main", "late"]), 1, slow)
    assert folded(export(tracer, "slowed", "folded")) == {"main;early": 100, "main;late": 200}


def test_folded_counts_follow_each_samples_own_period(tracer):
    with archive(tracer.folder / "cycles", CYCLES) as known, known.location().thread(0, 50, 7, "a") as thread:
        thread.samples(0, 20, "start", period=100)
        thread.samples(20, 20, "solve", period=1900)
    assert folded(export(tracer, "cycles", "folded")) == {"start": 2, "solve": 38}


def test_a_counter_has_no_rate_while_its_thread_sleeps(tracer):
    with known_jobs.job(tracer.folder / "sleeper") as made:
        thread = made.thread()
        faults = thread.metric_class(["faults"], metric_mode=MetricMode.ACCUMULATED_START)
        thread.add(events.Metric, 100, faults, [100])
        thread.stay(100, 900, "[sleeping]")
        thread.add(events.Metric, 1000, faults, [300])
    rates = [e for e in chrome_events(export(tracer, "sleeper", "chrome")) if e["name"] == "faults of 100"]
    assert [(e["ts"] / 1000, *e["args"].values()) for e in rates] == [
        (0, 1000),
        (100, 0),
        (900, 2000),
        (1000, 0),
    ]
