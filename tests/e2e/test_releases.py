"""What a release recorded opens whole, and gives the figures that the release itself reported."""

import csv
import io
import shutil
import subprocess
import tarfile

import pytest

import contract
from recording import CHECKOUT, PROGRAM

RELEASES = CHECKOUT / "tests/fixtures/releases"
JOURNALS = sorted(RELEASES.glob("*/*.journal"))
# Release 0.1 estimated percentiles from powers of two, and advice is free to change its words.
NOT_PINNED = {"calls": {"p50_us", "p99_us"}, "advice": {"remedy"}}
# It gave no times for thinned calls that never returned.
FILLED_SINCE = {"calls": {"mean_us", "max_us"}}
# Conversion thins until today's archive fits, and only totals are the same at every level.
KEPT_BY_THINNING = {
    "calls": {"function", "calls", "total_s", "errors", "unfinished"},
    "processes": {"command", "pid", "cpu_s"},
}
# Release 0.1 took a sleep whose wake-up the kernel had not reported for a wait in the queue. In this journal
# it is 78.5 ms of migration/0, which no other task can keep from its CPU.
CORRECTED = {
    "machine": {
        "0.376859240,25.370": "0.298323150,21.204",
        "queued for 0.38 s": "queued for 0.30 s",
        "runnable,311,0.407496070,0.078536090": "runnable,310,0.328959980,0.008522600",
        "sleeping,222,57.541958420": "sleeping,223,57.620494510",
        "0.078596330,0.795810740": "0.000060240,0.874346830",
        "0.078596330,2,39298.165,78536.090,0.753360780,2,1": "0.000060240,1,60.240,60.240,0.744777940,2,0",
    }
}


def run(*words):
    done = subprocess.run([PROGRAM, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def report(archive, view):
    return rows_of(run("report", archive, "--view", view, "--format", "csv"))


def unpack(journal, folder, corrections=None):
    """Returns {view: rows}, as the release reported them."""
    with tarfile.open(journal.with_suffix(".tar.xz")) as packed:
        packed.extractall(folder)
    texts = {path.stem: path.read_text() for path in folder.glob("views/*.csv")}
    for wrong, right in (corrections or {}).items():
        texts = {view: text.replace(wrong, right) for view, text in texts.items()}
    views = {view: rows_of(text) for view, text in texts.items()}
    assert views["processes"]
    return views


def without_order(rows, columns):
    """Conversion's threads number the calling contexts as they meet them, which orders rows that tie."""
    paths = {}
    for row in rows:
        if "id" in columns and "parent_id" in columns:
            row["parent_id"] = paths.get(row["parent_id"], "")
            row["id"] = paths.setdefault(row["id"], f"{row['parent_id']};{row['function']}")
    return sorted(rows, key=lambda row: [row[column] for column in columns])


def assert_same_figures(archive, views, is_converted_anew=False):
    for view, expected in views.items():
        found = report(archive, view)
        if is_converted_anew and expected:
            unpinned = NOT_PINNED.get(view, set()) | FILLED_SINCE.get(view, set())
            stable = [column for column in expected[0] if column not in unpinned]
            found, expected = without_order(found, stable), without_order(expected, stable)
        assert len(found) == len(expected), view
        for now, then in zip(found, expected, strict=True):
            filled = {column for column in FILLED_SINCE.get(view, ()) if then.get(column) == ""}
            columns = then.keys() - NOT_PINNED.get(view, set()) - filled
            assert {key: now[key] for key in columns} == {key: then[key] for key in columns}, view


def assert_percentiles_are_possible(archive):
    for row in report(archive, "calls"):
        times = [float(row[key]) for key in ("min_us", "p50_us", "p99_us", "max_us") if row[key]]
        assert times == sorted(times), row


each_fixture = pytest.mark.parametrize(
    "journal", JOURNALS, ids=lambda path: f"{path.parent.name}/{path.stem}"
)


@each_fixture
def test_an_archive_gives_the_figures_of_its_release(journal, tmp_path):
    views = unpack(journal, tmp_path)
    assert_same_figures(tmp_path / "archive", views)
    if "calls" in views:
        assert_percentiles_are_possible(tmp_path / "archive")


@each_fixture
def test_a_journal_becomes_an_archive_with_those_figures(journal, tmp_path):
    views = unpack(journal, tmp_path, CORRECTED.get(journal.stem))
    folder = tmp_path / "recovered"
    folder.mkdir()
    shutil.copy(journal, folder / "journal")
    run("recover", folder)
    properties = contract.load(folder).properties
    assert (properties["COMPLETE"], properties["DAMAGED_BYTES"]) == ("true", "0")
    if "MAX_SIZE" in properties:
        views = {
            view: [{column: row[column] for column in columns} for row in views[view]]
            for view, columns in KEPT_BY_THINNING.items()
        }
    assert_same_figures(folder, views, is_converted_anew=True)
