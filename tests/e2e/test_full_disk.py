"""A full disk ends the recording, but neither the target nor what was recorded."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import contract
from expectations import assert_refusal, assert_whole
from puppets import Puppet
from traces import leaves, the

EVERY_FAULT = ("-e", "page-faults:u", "-c", 1)
KIB = 1024
MIB = 1024 * KIB


@pytest.fixture
def disk(tracer):
    """A small file system that is mounted only in its holder's namespace."""
    script = "mount -t tmpfs -o size=24M small $PWD && echo mounted && exec sleep 600"
    holder = tracer.spawn(["unshare", "--mount", "sh", "-c", script], stdout=subprocess.PIPE, text=True)
    assert holder.stdout.readline() == "mounted\n"
    return Path(f"/proc/{holder.pid}/root{tracer.folder}")


@contextlib.contextmanager
def filled(disk, free=0):
    filler = disk / "filler"
    with filler.open("wb", buffering=0) as file:
        with pytest.raises(OSError, match="No space"):
            while True:
                file.write(bytes(MIB))
        file.truncate(file.tell() - free)
    yield
    filler.unlink()


def test_the_recording_stops_and_the_target_runs_on(tracer, disk):
    puppet = Puppet(tracer, *EVERY_FAULT, output=disk / "trace")
    puppet.do("faults", 300)
    puppet.wait_for_checkpoints()
    with filled(disk):
        puppet.do("faults", 5000)
        puppet.recording.wait_for(lambda: "waiting for" in puppet.recording.stderr, "it gave up")
        puppet.do("faults", 1)
        result = puppet.dismiss().wait()
    assert result.status == 1
    for words in ("stopped early", "No space left", "--journal-dir", f"recover {puppet.output}"):
        assert words in result.stderr
    assert "by a signal" not in result.stderr

    assert tracer.run("recover", puppet.output).status == 0
    trace = contract.load(puppet.output)
    assert trace.properties["COMPLETE"] == "false"
    assert 300 <= leaves(trace.samples)["touch_page"] <= 5300


def test_a_full_journal_folder_still_gives_an_archive(tracer, disk):
    puppet = Puppet(tracer, *EVERY_FAULT, "--journal-dir", disk)
    puppet.do("faults", 300)
    puppet.wait_for_checkpoints()
    with filled(disk):
        puppet.do("faults", 5000)
        puppet.recording.wait_for(lambda: "waiting for" in puppet.recording.stderr, "it gave up")
        trace = puppet.dismiss().finish(status=1).trace
    assert trace.properties["COMPLETE"] == "false"
    assert leaves(trace.samples)["touch_page"] >= 300


def test_a_conversion_without_room_says_so_and_can_be_repeated(tracer, disk):
    """One event file is larger than libotf2's buffer, whose failed write libotf2 does not survive."""
    faults = 400_000
    options = ("--call-graph=none", "--dwarf=none", "-m", "64M")
    puppet = Puppet(tracer, *EVERY_FAULT, *options, output=disk / "trace")
    puppet.do("faults", faults)
    puppet.wait_for_checkpoints()
    puppet.kill_recorder()
    puppet.dismiss()
    for free in (0, 8 * KIB, MIB, 4 * MIB + 100 * KIB):
        with filled(disk, free):
            result = tracer.run("recover", puppet.output)
        assert_refusal(result, 1, "No space left", "The recording is safe")
        assert os.listdir(puppet.output) == ["journal"]

    assert tracer.run("recover", puppet.output).status == 0
    assert (puppet.output / "traces/0.evt").stat().st_size > 5 * MIB
    rows = tracer.run("report", puppet.output, "--format", "csv").stdout.splitlines()
    assert f",{faults}," in the(row for row in rows if row.startswith("touch_page,"))


def test_a_recording_in_memory_has_its_room_from_the_start(tracer, disk):
    puppet = Puppet(tracer, *EVERY_FAULT, "--in-memory", "--max-size", "2M", output=disk / "trace")
    puppet.do("faults", 300)
    with filled(disk):
        trace = puppet.dismiss().finish().trace
    assert_whole(trace)
    assert leaves(trace.samples)["touch_page"] == 300
    assert shutil.disk_usage(disk).used < 2 * MIB


def test_a_recording_in_memory_without_room_is_refused_at_the_start(tracer, disk):
    result = tracer.run("--in-memory", "--delay", 1, "-o", disk / "trace", "--", "touch", "ran")
    assert_refusal(result, 1, "cannot reserve", "No space left", "Lower --max-size")
    assert not list(disk.iterdir()) and not list(tracer.folder.iterdir())


def test_a_journal_that_has_no_room_at_the_end_is_kept_among_the_temporary_files(tracer, disk):
    options = {"output": disk / "trace", "env": {"TMPDIR": str(tracer.folder)}}
    puppet = Puppet(tracer, *EVERY_FAULT, "--in-memory", "--max-size", "2M", **options)
    puppet.do("faults", 300)
    os.truncate(puppet.output / "journal", 0)  # as on a file system that cannot reserve
    with filled(disk):
        result = puppet.dismiss().wait()
    assert result.status == 1 and f"kept in {tracer.folder}" in " ".join(result.stderr.split())

    assert tracer.run("recover", puppet.output).status == 0
    trace = contract.load(puppet.output)
    assert_whole(trace)
    assert leaves(trace.samples)["touch_page"] == 300
    assert not list(tracer.folder.iterdir())
