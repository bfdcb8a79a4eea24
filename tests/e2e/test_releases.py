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


def run(*words):
    done = subprocess.run([PROGRAM, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def report(archive, view):
    return rows_of(run("report", archive, "--view", view, "--format", "csv"))


def unpack(journal, folder):
    """Returns {view: rows}, as the release reported them."""
    with tarfile.open(journal.with_suffix(".tar.xz")) as packed:
        packed.extractall(folder)
    views = {path.stem: rows_of(path.read_text()) for path in folder.glob("views/*.csv")}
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
    views = unpack(journal, tmp_path)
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
