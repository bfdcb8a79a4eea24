"""Where the archive goes, and what is never touched on the way."""

import os
import re
import time

import pytest

import contract
from expectations import assert_refusal
from traces import the


def record_as(tracer, *arguments, **options):
    """Records without choosing the output, and returns what appeared."""
    result = tracer.run(*arguments, "--", "true", **options)
    assert result.status == 0, result.stderr
    output = the(path for path in tracer.folder.iterdir() if not path.is_symlink())
    contract.load(output)
    return output


def test_the_default_name_has_the_date(tracer):
    before = time.strftime("%Y-%m-%d")
    match = re.fullmatch(r"bpftrace-otf2_(\d{4}-\d\d-\d\d)T\d\d-\d\d-\d\d", record_as(tracer).name)
    assert match and match[1] in (before, time.strftime("%Y-%m-%d"))


def test_the_output_is_private_and_holds_only_the_archive(tracer):
    output = record_as(tracer, "-o", "trace", umask=0)
    assert output.stat().st_mode & 0o777 == 0o700
    assert sorted(os.listdir(output)) == ["traces", "traces.def", "traces.otf2"]


def test_the_description_is_the_command_line(tracer):
    assert tracer.record("-F", 100, "--", "true").trace.description.endswith("-F 100 -- true")


def test_templates_are_filled_in(tracer):
    name = record_as(tracer, "-o", "{HOSTNAME}_{ENV=JOB}_{DATE}", env={"JOB": "17"}).name
    assert re.fullmatch(re.escape(os.uname().nodename) + r"_17_\d{4}-[\dT-]+", name)


def test_lo2s_variable_names_the_output(tracer):
    assert record_as(tracer, env={"LO2S_OUTPUT_TRACE": "job{ENV=JOB}", "JOB": "17"}).name == "job17"


def test_the_option_wins_over_the_variable(tracer):
    assert record_as(tracer, "-o", "option", env={"LO2S_OUTPUT_TRACE": "variable"}).name == "option"


def test_the_link_points_at_the_latest_archive(tracer):
    for _ in range(2):
        trace = tracer.record("--", "true", env={"LO2S_OUTPUT_LINK": "latest"}).trace
        assert (tracer.folder / "latest").is_symlink()
        assert (tracer.folder / "latest").resolve() == trace.directory


def test_the_link_replaces_no_file(tracer):
    (tracer.folder / "latest").write_text("precious")
    result = tracer.run("--", "true", env={"LO2S_OUTPUT_LINK": "latest"})
    assert (tracer.folder / "latest").read_text() == "precious"
    assert "latest" in result.stderr


@pytest.mark.parametrize("name", ["file", "folder", "link-to-empty", "link-to-empty/", "dangling"])
def test_an_existing_output_is_refused_before_the_command_starts(tracer, name):
    folder = tracer.folder
    (folder / "file").write_text("precious")
    (folder / "folder").mkdir()
    (folder / "folder/traces.otf2").write_text("precious")
    (folder / "empty").mkdir()
    (folder / "link-to-empty").symlink_to("empty")
    (folder / "dangling").symlink_to("absent")
    before = sorted(folder.rglob("*"))

    assert_refusal(tracer.run("-o", name, "--", "touch", "ran"), 1, name.rstrip("/"), "exists")
    assert sorted(folder.rglob("*")) == before
    assert (folder / "file").read_text() == (folder / "folder/traces.otf2").read_text() == "precious"


def test_an_output_swapped_for_a_symlink_is_not_followed(tracer):
    (tracer.folder / "elsewhere").mkdir()
    tracer.run("-o", "trace", "--", "sh", "-c", "mv trace moved && ln -s elsewhere trace")
    assert (tracer.folder / "trace").is_symlink()
    assert os.listdir(tracer.folder / "elsewhere") == []
