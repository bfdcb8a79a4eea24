"""The page's tables against the command line's views, and its plots against what a program did."""

import re

import otf2
import pytest
from otf2 import events
from selenium.webdriver.common.keys import Keys

import known_jobs
from browser import chromium, write_page
from known_archives import MS, archive
from known_jobs import report
from recording import WORKLOADS

MIB = 2**20
ROWS = """tables.limit = Infinity;
    tables.draw();
    const bounds = ({low, high}) => [low, high].map((end) => Number.isFinite(+end) ? +end : null);
    return [...document.querySelectorAll("#table tr")].map((row) =>
        [...row.cells].map(({dataset, textContent}) => "value" in dataset ? bounds(dataset) : textContent))"""
PLOT = """plots.add(model.metrics.find(({name}) => name === arguments[0]));
    const plot = plots.shown.find(({metric}) => metric.name === arguments[0]);
    plot.draw();
    return plot.curves.map(({values}) => [...values].map((value) => Number.isFinite(value) ? value : null))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def shown(page, name):
    """All rows as {heading: text or [low, high]}; None for a table that the page does not offer."""
    if not page.run("return tables.offered.some(({name}) => name === arguments[0])", name):
        return None
    page.table(name)
    headings, *rows = page.run(ROWS)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def number(text, unit=1):
    return float(text) * unit if text else None


def agrees(bounds, value, slack):
    if value is None or bounds[0] is None:
        return value is None and bounds[0] is None
    return bounds[0] - slack - 1e-9 * abs(value) <= value <= bounds[1] + slack + 1e-9 * abs(value)


class Comparison:
    """Of one page and range. On a page without reduced detail, every figure must be exact."""

    def __init__(self, page, folder, options, is_exact=True):
        self.page, self.folder, self.options, self.is_exact = page, folder, options, is_exact
        self.compared = set()

    def view(self, name, *arguments):
        return report(self.folder, name, *self.options, *arguments)

    def check(self, table, key, expected, slack=1.0, only=None):
        """`expected` is {key: {heading: value}}. Rows that only one side has must be all zeros."""
        rows = {key(row): row for row in shown(self.page, table) or [] if not only or only(row)}
        for name in expected.keys() | rows.keys():
            if name not in rows:
                assert not any(expected[name].values()), (table, name, expected[name])
            elif name not in expected:
                assert not any(cell[0] for cell in rows[name].values() if isinstance(cell, list)), (
                    table,
                    name,
                )
            for heading, value in expected.get(name, {}).items() if name in rows else ():
                bounds = rows[name][heading]
                if self.is_exact or bounds[0] is not None:
                    assert agrees(bounds, value, slack), (table, name, heading, bounds, value, self.options)
                assert bounds[0] == bounds[1] or not self.is_exact
                self.compared.add(table)

    def functions(self):
        expected = {
            (row["function"], row["binary"].rpartition("/")[2]): {
                "Self": number(row["self_s"], 1e9),
                "Total": number(row["total_s"], 1e9),
            }
            for row in self.view("functions")
        }
        self.check("Functions", lambda row: (row["Function"], row["Binary"]), expected, 1000)

    def calls(self):
        expected = {
            row["function"]: {
                "Calls": int(row["calls"]),
                "Time": number(row["total_s"], 1e9),
                "Mean": number(row["mean_us"], 1e3),
                "Filtered": int(row["filtered"]),
            }
            for row in self.view("calls")
        }
        self.check(
            "Calls",
            lambda row: row["Call"],
            {k: pick(v, "Calls", "Filtered") for k, v in expected.items()},
            0,
        )
        self.check("Calls", lambda row: row["Call"], expected, 10)

    def threads(self):
        columns = {
            "Running": "cpu_s",
            "Runnable": "runnable_s",
            "Sleeping": "sleeping_s",
            "Blocked": "blocked_s",
        }
        rows = self.view("threads")
        expected = {row["tid"]: {h: number(row[c], 1e9) for h, c in columns.items()} for row in rows}
        self.check("Threads", lambda row: re.search(r"\((\d+)\)$", row["Thread"])[1], expected, 10)

        summary = shown(self.page, "Summary")
        if "Time of the ranks" not in self.page.text("#table-caption"):
            lives = sum(float(row["lifetime_s"]) for row in rows) * 1e9
            assert agrees([sum(row["Time"][end] for row in summary) for end in (0, 1)], lives, 1000)
            self.compared.add("Summary")

    def messages(self):
        expected = {
            f"rank {row['sender']} → rank {row['receiver']}": {
                "Messages": int(row["messages"]),
                "Data": int(row["bytes"]),
            }
            for row in self.view("messages")
        }
        self.check("Messages", lambda row: row["Sender → receiver"], expected, 0)

    def files(self):
        columns = {"Read": "read_bytes", "Reads": "reads", "Written": "write_bytes", "Writes": "writes"}
        expected = {row["file"]: {h: int(row[c]) for h, c in columns.items()} for row in self.view("io")}
        self.check("Files", lambda row: row["File"], expected, 0)

    def metrics(self):
        polled = self.page.run("return model.metrics.filter(({isPolled}) => isPolled).map(({name}) => name)")
        rows = self.view("metrics")
        expected = {
            (r["metric"], r["scope"]): {"Mean": number(r["mean"]), "Total": number(r["total"])} for r in rows
        }
        self.check(
            "Metrics",
            lambda row: (row["Metric"], row["Of"]),
            expected,
            0.00051,
            lambda row: row["Metric"] in polled,
        )
        if self.page.run("return model.metrics.some(({name}) => name === 'page-faults')"):
            rows = self.view("counters", "--by", "thread")
            counted = {row["tid"]: {"Total": number(row["page_faults"])} for row in rows}
            self.check(
                "Metrics",
                lambda row: re.search(r"\((\d+)\)$", row["Of"])[1],
                counted,
                0,
                lambda row: row["Metric"] == "page-faults",
            )

    def everything(self):
        for compare in (self.functions, self.calls, self.threads, self.messages, self.files, self.metrics):
            compare()
        return self.compared


def pick(values, *names):
    return {name: values[name] for name in names}


def compare_whole_and_zoomed(browser, folder):
    """Zoomed in the browser, and cut by --from and --to. Gives the tables that had something to compare."""
    path = write_page(folder)
    page = browser.open(path)
    compared = Comparison(page, folder, []).everything()
    length = page.run("return model.to")
    for shares in ((0.31, 0.72), (0.5, 0.513)):
        start, end = (round(length * share) for share in shares)
        options = ["--from", f"{start}ns", "--to", f"{end}ns"]
        Comparison(browser.open(path, f"#from={start}ns&to={end}ns"), folder, options).everything()
    Comparison(browser.open(write_page(folder, *options)), folder, options).everything()
    return compared


def write_known_job(folder):
    """Recursion, calls too deep for the timeline, tallies without times, and a send without a receive."""
    with known_jobs.job(folder) as made:
        first, second = made.ranks(2)
        first.samples(0, 200, "main", "solve")
        for time in range(200, 800, 50):
            first.send(time, time + 40, 1, size=1000 + time)
            second.receive(time - 5, time + 44, 0, size=1000 + time)
        first.send(900, 910, 1, tag=5, size=77)
        helper = made.thread(comm="helper")
        depths = [("main", *["descend"] * depth) for depth in range(1, 31)]
        for depth, stack in enumerate(depths):
            helper.add(events.CallingContextEnter, 100 + 10 * depth, made.context(stack), 1)
            helper.add(events.CallingContextLeave, 900 - 10 * depth, made.context(stack))
        counted = helper.metric_class(["filtered::calls", "filtered::time"])
        helper.add(events.Metric, 505, counted, [10, 0.004], region=made.context(["jump"]).region, untimed=6)
    return folder


def test_every_table_agrees_with_the_command_line(browser, tracer):
    script = f"""{WORKLOADS}/repeat faults 3000; for i in 1 2 3 4 5 6; do /bin/true; sleep 0.04; done &
        dd if=/dev/zero of=out bs=4099 count=3700; dd if=/dev/zero of=/dev/null bs=1M count=2000; wait"""
    sources = ["--posix-io", "-s", "clock_nanosleep,wait4", "-E", "page-faults", "--sysstat", "-i", "50ms"]
    trace = tracer.record(*sources, "--", "sh", "-c", script).trace
    compared = compare_whole_and_zoomed(browser, trace.directory)
    compared |= compare_whole_and_zoomed(browser, write_known_job(tracer.folder / "job"))
    assert compared == set(browser.run("return TABLES.map(({name}) => name)"))


def test_calls_across_a_rotation_and_filtered_recursion_agree_too(browser, tmp_path):
    with known_jobs.job(tmp_path / "t") as made:
        thread = made.thread()
        thread.stay(20, 100, "main", "began_earlier", unstarted=1, lasted=700 * MS)
        counted = thread.metric_class(["filtered::calls", "filtered::time"])
        region = made.context(["descend"]).region
        thread.add(events.Metric, 200, counted, [10, 0.05], region=region, recursive=30 * MS)
        with thread.inside(300, 1000, "main", "goes_on", unfinished=1, continues=1):
            handle, mode = made.handle("/fifo", "POSIX"), otf2.IoOperationMode.READ
            thread.add(events.IoOperationBegin, 300, handle, mode, otf2.IoOperationFlag.NONE, 1, 1)
            thread.add(events.IoOperationCancelled, 1000, handle, 1)
    page = browser.open(write_page(tmp_path / "t"))
    figures = {name: (row["Calls"], row["Time"] / MS) for name, row in page.table("Calls").items()}
    assert figures == {"began_earlier": (1, 100), "descend": (10, 20), "goes_on": (0, 700)}
    whole = Comparison(page, tmp_path / "t", [])
    whole.calls()
    whole.files()


def curve(page, name):
    (values,) = page.run(PLOT, name)
    return values


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    """All moves 1 MiB a millisecond from 100 ms on. A counter grows by 1,000 a millisecond of running."""
    folder = tmp_path_factory.mktemp("html") / "steady"
    with known_jobs.job(folder) as made:
        sender, receiver = made.ranks(2)
        writer, reader, device = made.thread(comm="writer"), made.thread(comm="reader"), made.device()
        counted = reader.metric_class(["filtered::calls", "filtered::time"])
        read = {"region": made.context([("read", "[syscalls]")]).region, "operation": "read"}
        source = made.define.attribute("source", type=otf2.Type.IO_HANDLE)
        for time in range(100, 1000, 100):
            sender.send(time, time + 100, 1, size=100 * MIB)
            receiver.receive(time, time + 100, 0, size=100 * MIB)
            writer.write(time, time + 100, "/out", 100 * MIB)
            device.transfer(time, time + 100, made.handle("sda", "block_io"), 100 * MIB)
            reader.add(events.Metric, time + 100, counted, [500, 0.01], bytes=100 * MIB, **read)
            reader.pending[-1].attributes[source] = made.handle("/in", "POSIX")
        sleeper = made.thread(comm="sleeper")
        faults = sleeper.metric_class(["faults"], metric_mode=otf2.MetricMode.ACCUMULATED_START)
        sleeper.add(events.Metric, 100, faults, [100_000])
        sleeper.stay(100, 900, "[sleeping]")
        sleeper.add(events.Metric, 1000, faults, [200_000])
    return folder


@pytest.mark.parametrize("name", ["Files written", "Files read", "MPI data sent", "block::written"])
def test_a_steady_rate_is_plotted_as_itself_at_any_zoom(browser, steady, name):
    path = write_page(steady)
    pages = [(path, "#from=0.21&to=0.99"), (path, "#from=0.39&to=0.41"), (path, "#from=0.45&to=0.451")]
    for page in [*pages, (write_page(steady, "--from", 0.25, "--to", 0.55), "")]:
        rates = curve(browser.open(*page), name)
        assert (min(rates), max(rates)) == pytest.approx((1000 * MIB, 1000 * MIB)), page


def test_a_counter_stands_still_while_its_thread_sleeps(browser, steady):
    path = write_page(steady)
    assert set(curve(browser.open(path, "#from=0.2&to=0.8"), "faults")) == {0}
    assert min(curve(browser.open(path, "#from=0.91&to=0.99"), "faults")) == pytest.approx(1e6)


def test_a_level_is_plotted_between_its_readings(browser, tmp_path):
    with known_jobs.job(tmp_path / "t") as made:
        made.thread()
        place = known_jobs.Place(made, "sensors", made.group("[metrics]", "a"), otf2.LocationType.METRIC)
        level = place.metric_class(["heat"], metric_mode=otf2.MetricMode.ABSOLUTE_POINT)
        instance = made.define.metric_instance(level, place.location, scope=made.host("a"))
        for time, value in ((0, 1000), (1000, 0)):
            place.add(events.Metric, time, instance, [value])
    values = curve(browser.open(write_page(tmp_path / "t"), "#from=0.2&to=0.3"), "heat")
    assert (values[0], values[-1]) == pytest.approx((800, 700), abs=1)


@pytest.mark.parametrize("shares_a_row", [False, True])
def test_a_search_for_a_process_gives_its_own_figures(browser, tmp_path, shares_a_row):
    """The process `gzip` spends most in libc, and `tar` has a function with gzip in its name."""
    work = {
        "gzip": {("memcpy", known_jobs.LIBC): 200, ("deflate", "/bin/gzip"): 50},
        "tar": {("start_gzip", "/bin/tar"): 400},
    }
    with archive(tmp_path / "t") as known:
        shared = shares_a_row and known.location("[short processes] (shared 1)", "[short processes]")
        time = 0
        for pid, (name, functions) in enumerate(work.items(), 7):
            location = shared or known.location(f"{name} ({pid})", f"{name} ({pid})")
            with location.thread(time, time + sum(functions.values()), pid, name):
                for function, length in functions.items():
                    location.samples(time, length, "main", function)
                    time += length
    page = browser.open(write_page(tmp_path / "t"))
    for query in ("gzip", "7", "GZIP (7)"):
        page.press(query, on="#search")
        Comparison(page, tmp_path / "t", ["--process", "gzip"]).functions()
        assert next(iter(page.table("Functions"))) == "memcpy"
        assert "250 samples" in page.text("#flame-caption")
    page.press("t_gz", on="#search")
    assert list(page.table("Functions")) == ["start_gzip"]
    page.press(Keys.ESCAPE)
    assert "650 samples" in page.text("#flame-caption")


def test_a_range_that_cuts_through_summed_events_shows_bounds(browser, tracer):
    """More calls than the page keeps one by one."""
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=180000"]
    options = ["--posix-io", "--no-filter", "--no-call-stacks", "--max-overhead", 100, "-m", 16384]
    result = tracer.run("-o", "big", *options, "--", *command)
    assert result.status == 0, result.stderr
    folder = tracer.folder / "big"
    path = write_page(folder)
    page = browser.open(path)
    assert "Detail is reduced" in page.text("#notes")
    whole = Comparison(page, folder, [])
    whole.calls()
    whole.files()
    middle = page.run("const {start} = model.threads[0].calls[0]; return start[start.length >> 1]")
    for span in (20 * MS, 1500):
        start, end = round(middle) + 1, round(middle) + span
        page = browser.open(path, f"#from={start}ns&to={end}ns")
        part = Comparison(page, folder, ["--from", f"{start}ns", "--to", f"{end}ns"], is_exact=False)
        part.calls()
        part.files()
        part.threads()
