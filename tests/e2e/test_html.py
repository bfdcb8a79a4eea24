"""`report --format html` in headless Chromium, on archives whose contents the tests state themselves."""

import json
import re
import subprocess

import otf2
import pytest
from otf2 import events
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.keys import Keys

import known_jobs
from browser import chromium, write_page
from known_archives import MS, START, archive
from recording import BUILD, CHECKOUT, environment

HOSTILE = '</script><img src=x onerror="document.title=1"><!-- \\ \x1b[2J \u202e'
HOSTILE_SHOWN = '</script><img src=x onerror="document.title=1"><!-- \\ \\x1b[2J \\u202e'
READ = ("read", "[syscalls]")
SLEEPING = ("[sleeping]", "")


def mpi_call(known, location, name, begin, end, *records):
    region = known.define.region(name, paradigm=otf2.Paradigm.MPI, region_role=otf2.RegionRole.POINT2POINT)
    context = known.define.calling_context(region, None, None)
    location.write(events.CallingContextEnter(START + begin * MS, context, 1))
    for record in records:
        location.write(record)
    location.write(events.CallingContextLeave(START + end * MS, context))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Two ranks for 1 s. Rank 0 computes and sends at 400 and 900 ms; rank 1 waits for it, and reads."""
    folder = tmp_path_factory.mktemp("html") / "job"
    with archive(folder, LOST_RECORDS=3) as known:
        define = known.define
        first, second = known.location("one (11)", "one (10)"), known.location("two (22)", "two (20)")
        members = {"paradigm": otf2.Paradigm.MPI, "members": list(define.locations)}
        define.group("ranks", group_type=otf2.GroupType.COMM_LOCATIONS, **members)
        world = define.comm("MPI_COMM_WORLD", define.group("world", otf2.GroupType.COMM_GROUP, **members))
        faults = define.metric_member("faults", metric_mode=otf2.MetricMode.ACCUMULATED_START, unit="#")
        counter = define.metric_class([faults])
        with first.thread(0, 1000, 10, "one"):
            first.samples(0, 400, "main", "solve")
            mpi_call(known, first, "MPI_Send", 400, 410, events.MpiSend(START + 400 * MS, 1, world, 0, 4096))
            first.write(events.Metric(START + 500 * MS, counter, [100]))
            first.samples(500, 100, "main", HOSTILE)
            first.samples(600, 50, "main", "INVALID-UTF8")
            mpi_call(known, first, "MPI_Send", 900, 910, events.MpiSend(START + 900 * MS, 1, world, 0, 100))
            first.write(events.Metric(START + 1000 * MS, counter, [1100]))
        with second.thread(0, 1000, 20, "two"):
            mpi_call(known, second, "MPI_Recv", 100, 450, events.MpiRecv(START + 450 * MS, 0, world, 0, 4096))
            with second.inside(500, 700, READ):
                second.stay(550, 700, READ, SLEEPING)
            second.samples(700, 200, "main", "solve", "main", "write_out")
            mpi_call(known, second, "MPI_Recv", 900, 950, events.MpiRecv(START + 950 * MS, 0, world, 0, 100))
    definitions = folder / "traces.def"
    definitions.write_bytes(definitions.read_bytes().replace(b"INVALID-UTF8", b"INVALID\xff\xfeTF8"))
    return folder


@pytest.fixture(scope="module")
def job_page(job):
    return write_page(job)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, job_page):
    return browser.open(job_page)


def x_of(page, time_ms):
    return page.run("return geometry.xOf(arguments[0])", time_ms * MS)


def y_of(page, title):
    """In the upper part of that bar, clear of its name and of the strip of states."""
    return page.run("return lines.all.find((l) => l.title === arguments[0]).y - timeline.scroll + 6", title)


def colour(page, name):
    return page.run("return getComputedStyle(document.body).getPropertyValue(arguments[0])", f"--{name}")


def range_ms(page):
    return [1000 * float(page.find(f"#{end}").get_property("value").split()[0]) for end in ("from", "to")]


def column(table, heading, unit=MS):
    return {name: pytest.approx(row[heading] / unit) for name, row in table.items()}


ONE, TWO = "rank 0 · one (11)", "rank 1 · two (22)"


def test_the_whole_time_in_bars_tables_and_arrows(page):
    expected = {(ONE, 200): "running", (TWO, 300): "mpi", (TWO, 520): "syscall", (TWO, 680): "sleeping"}
    for (row, time), name in expected.items():
        assert page.pixel("bars", x_of(page, time), y_of(page, row)) == colour(page, name)
    assert page.run("return arrows.shown.map(({x0, x1}) => [x0, x1])") == [
        [x_of(page, 400), x_of(page, 450)],
        [x_of(page, 900), x_of(page, 950)],
    ]
    assert "lost 3 records" in page.text("#notes") and not re.search("reduced|selected", page.text("#notes"))
    assert "2 MPI ranks" in page.text("#about")
    assert "750 samples" in page.text("#flame-caption")

    summary = {"Running": 1380, "MPI_Recv": 400, "read (asleep)": 150, "read": 50, "MPI_Send": 20}
    assert column(page.table("Summary"), "Time") == summary
    functions = page.table("Functions")
    assert (functions["solve"]["Self"], functions["solve"]["Total"]) == (400 * MS, 600 * MS)
    assert functions["main"]["Total"] == 750 * MS
    assert column(page.table("Calls"), "Calls", 1) == {"MPI_Recv": 2, "MPI_Send": 2, "read": 1}
    assert column(page.table("Threads"), "Sleeping") == {ONE: 0, TWO: 150}
    assert column(page.table("Messages"), "Data", 1) == {"rank 0 → rank 1": 4196}
    assert page.table("Metrics")["faults"]["Total"] == 1100


def test_graph_tables_and_plots_follow_a_typed_range_and_a_row(page):
    page.press(" 300MS", Keys.ENTER, on="#from").press("0.75", Keys.ENTER, on="#to")
    assert "300 samples" in page.text("#flame-caption")
    functions = page.table("Functions")
    assert (functions["solve"]["Self"], functions["solve"]["Total"]) == (100 * MS, 150 * MS)
    assert functions["main"]["Total"] == 300 * MS
    assert column(page.table("Calls"), "Time") == {"MPI_Recv": 150, "MPI_Send": 10, "read": 200}
    assert column(page.table("Messages"), "Data", 1) == {"rank 0 → rank 1": 4096}
    assert page.table("Metrics")["faults"]["Total"] == 100
    rates = page.run("return [...plots.shown.find((plot) => plot.metric.name === 'faults').curves[0].values]")
    assert (rates[0], rates[-1]) == pytest.approx((200, 2000))
    assert page.driver.current_url.endswith("#from=0.3&to=0.75")

    page.perform(page.mouse("bars", 100, y_of(page, TWO)).click())
    assert column(page.table("Functions"), "Self") == {"write_out": 50, "main": 0, "solve": 0}
    page.press("soon", Keys.ENTER, on="#to")
    assert page.find("#to").get_attribute("aria-invalid") == "true"


def test_the_mouse(page):
    y = y_of(page, TWO)
    page.perform(page.mouse("bars", x_of(page, 200), y))
    assert "MPI_Recv350 ms" in page.text("#tooltip")
    width = round(x_of(page, 600) - x_of(page, 200))
    page.perform(page.mouse("bars", x_of(page, 200), y).click_and_hold().move_by_offset(width, 0).release())
    assert range_ms(page) == pytest.approx([200, 600], abs=2)
    ruler = ScrollOrigin.from_element(page.find("#ruler"))
    page.perform(page.mouse("ruler", 500, 5).scroll_from_origin(ruler, 0, -240))
    page.wait_for("view.span < 300e6")
    page.click("#back")
    assert range_ms(page) == pytest.approx([200, 600], abs=2)
    page.click("#reset")
    page.perform(page.mouse("bars", x_of(page, 200), y).double_click())
    assert range_ms(page) == [65, 485]


def test_the_keyboard(page):
    page.press("w", "d")
    assert range_ms(page) == pytest.approx([266.7, 933.3], abs=0.1)
    page.press("0").press(Keys.END, Keys.ENTER, " ", on="#rows")
    assert page.run("return lines.all.map(({kind}) => kind)") == ["bar", "bar", "calls", "stacks"]
    assert "200 samples" in page.text("#flame-caption")
    page.press(Keys.ESCAPE).press(Keys.DOWN, Keys.DOWN, Keys.RIGHT, on="#flame-frame")
    assert page.text("#tooltip .title") == HOSTILE_SHOWN

    backgrounds = set()
    for _ in range(2):
        page.press("t")
        backgrounds.add(page.find("body").value_of_css_property("background-color"))
        assert page.pixel("bars", x_of(page, 300), y_of(page, TWO)) == colour(page, "mpi")
    assert len(backgrounds) == 2


def test_search_marks_filters_and_jumps(page):
    page.press("/", " WRITE_o")
    assert list(page.table("Functions")) == ["write_out"]
    assert "26.7% match" in page.text("#flame-caption")
    assert page.pixel("bars", x_of(page, 800), y_of(page, TWO)) == colour(page, "match")
    assert page.pixel("bars", x_of(page, 800), y_of(page, ONE)) != colour(page, "match")
    page.press("mpi_send", Keys.ENTER, on="#search")
    assert sum(range_ms(page)) / 2 == 405
    page.press(Keys.ENTER)
    assert sum(range_ms(page)) / 2 == pytest.approx(900, abs=5)
    page.press("rank 1", on="#search")
    assert page.run("return lines.all.map(({title}) => title)") == [TWO]


def test_names_stay_text_and_nothing_is_loaded(page, job_page):
    names = set(page.table("Functions"))
    assert {HOSTILE_SHOWN, "INVALID\ufffd\ufffdTF8"} <= names
    assert page.run("return [document.images.length, performance.getEntriesByType('resource').length]") == [
        0,
        0,
    ]
    text = job_page.read_bytes().decode()
    facts = re.search(r'<script id="facts"[^>]*>(.*?)</script>', text, re.DOTALL)[1]
    assert "<" not in facts and HOSTILE_SHOWN in [name for name, *_ in json.loads(facts)["labels"]]
    assert not re.search(r"https?:|\x1b", text.replace(facts, ""))


def test_advice_is_on_top_and_the_summary_of_a_job_is_of_its_ranks(browser, tmp_path):
    with known_jobs.job(tmp_path / "t") as made:
        early, late = made.ranks(2)
        early.receive(0, 900, 1, caller=HOSTILE)
        late.samples(0, 900, "main", "solve")
        late.send(900, 900, 0)
        made.thread(comm="mpirun").stay(0, 1000, "[sleeping]")
    page = browser.open(write_page(tmp_path / "t"))
    assert f"MPI_Recv in {HOSTILE_SHOWN}" in page.text("#advice")
    assert "computing in solve" in page.text("#advice") and page.run("return document.images.length") == 0
    assert page.find("#advice").location["y"] < page.find("#rows").location["y"]
    summary = column(page.table("Summary"), "Time")
    assert (summary["Running"], summary["MPI_Recv"]) == (1100, 900) and "Sleeping" not in summary


def test_a_page_of_one_rank_and_a_slice(browser, job):
    page = browser.open(write_page(job, "--rank", 1, "--from", 0.4, "--to", 0.6))
    assert range_ms(page) == [400, 600]
    assert "covers 0.400 s to 0.600 s" in page.text("#notes") and "selected" in page.text("#notes")
    assert column(page.table("Summary"), "Time") == {
        "MPI_Recv": 50,
        "Running": 50,
        "read": 50,
        "read (asleep)": 50,
    }


def assert_functions_agree(page, rows):
    shown = page.table("Functions")
    names = [row["function"] for row in rows]
    compared = [row for row in rows if row["function"] in shown and names.count(row["function"]) == 1]
    assert compared
    for row in compared:
        times = [shown[row["function"]][heading] / 1e9 for heading in ("Self", "Total")]
        assert times == pytest.approx([float(row["self_s"]), float(row["total_s"])], abs=2e-6)


def test_a_recording_agrees_with_the_other_views(browser, tracer):
    script = "dd if=/dev/zero of=out bs=4099 count=3700; dd if=/dev/zero of=/dev/null bs=1M count=2000"
    trace = tracer.record("--posix-io", "--", "sh", "-c", script).trace
    page = browser.open(write_page(trace.directory))
    assert_functions_agree(page, tracer.report(trace))
    calls = {row["function"]: int(row["calls"]) for row in tracer.report(trace, "--view", "calls")}
    assert column(page.table("Calls"), "Calls", 1) == calls
    assert page.table("Files")[str(tracer.folder / "out")]["Written"] == 4099 * 3700
    on_cpus = page.run("""const lanes = model.rows.filter((row) => row.isCpu).map((row) => row.activity);
        return sumOf([...sumByKey(lanes).values()], ({amount}) => amount)""")
    assert 0 < on_cpus <= page.run("return sumOf(model.threads, ({running}) => running)") + 1


def test_ten_million_events_are_reduced_and_keep_their_totals(browser, tracer):
    generator = BUILD / "bench/bin/make_journal"
    make = ["make", "-s", "-C", CHECKOUT, f"BUILD={BUILD}", generator]
    subprocess.run(make, check=True, env=environment())
    folder = tracer.folder / "big"
    folder.mkdir()
    subprocess.run([generator, folder / "journal", "10000000"], check=True)
    assert tracer.run("recover", folder).status == 0
    path = write_page(folder)
    assert path.stat().st_size < 20e6

    def report(*options):
        return json.loads(tracer.run("report", folder, "--format", "json", *options).stdout)

    page = browser.open(path)
    assert "Detail is reduced" in page.text("#notes")
    assert_functions_agree(page, report("--limit", 100))
    processes = report("--view", "processes")
    summary = page.table("Summary")
    for name, heading in (
        ("Running", "cpu_s"),
        ("Waiting for a CPU", "runnable_s"),
        ("Sleeping", "sleeping_s"),
    ):
        assert summary[name]["Time"] / 1e9 == pytest.approx(sum(row[heading] for row in processes), abs=1e-3)
    page = browser.open(path, "#from=20&to=30")
    assert "estimated" in page.text("#flame-caption")
    in_slice = sum(row["self_s"] for row in report("--from", 20, "--to", 30))
    assert page.run("return profile.total[0]") / 1e9 == pytest.approx(in_slice, rel=0.01)
