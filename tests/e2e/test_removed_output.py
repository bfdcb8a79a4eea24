"""Removing the journal or its folder during a run loses nothing."""

import os
import pwd
import shutil
import signal

import pytest

import contract
from expectations import assert_whole
from launchers import ranks_of, slurm_task
from puppets import Puppet
from recording import WORKLOADS, wait_until
from traces import leaves, the

EVERY_FAULT = ("-e", "page-faults:u", "-c", 1)
FAULTS = f"{WORKLOADS}/repeat faults 100"
ARCHIVE = ["traces", "traces.def", "traces.otf2"]
NOBODY = pwd.getpwnam("nobody")
UNDER_SUDO = {"SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}


def record_around(tracer, removal, *arguments, output="build/out", **options):
    script = f"{FAULTS} && {removal} && {FAULTS}"
    result = tracer.run("-o", output, *EVERY_FAULT, *arguments, "--", "sh", "-c", script, **options)
    assert result.status == 0, result.stderr
    return result


def assert_both_halves(folder):
    trace = contract.load(folder)
    assert_whole(trace)
    assert leaves(trace.samples)["cause_faults"] == 200


@pytest.mark.parametrize(
    ("removal", "options"),
    [
        ("rm build/out/journal", ()),
        ("rm -r build", ()),
        ("rm -r build", ("--in-memory",)),
        ("rm -r build", ("--journal-dir", "local")),
        ("rm local/*", ("--journal-dir", "local")),
        ("rm -r local", ("--journal-dir", "local")),
    ],
)
def test_the_archive_is_whole_and_where_it_was_asked_for(tracer, removal, options):
    (tracer.folder / "local").mkdir()
    assert "was removed" in record_around(tracer, removal, *options).stderr
    assert_both_halves(tracer.folder / "build/out")
    assert sorted(os.listdir(tracer.folder / "build/out")) == ARCHIVE
    assert not list(tracer.folder.glob("local/*"))


def test_a_folder_that_has_taken_the_name_is_left_alone(tracer):
    result = record_around(tracer, "rm -r build/out && mkdir build/out")
    assert "report build/out-2" in result.stderr
    assert_both_halves(tracer.folder / "build/out-2")
    assert not os.listdir(tracer.folder / "build/out")


def test_a_folder_is_made_again_only_where_its_owner_may(tracer, public_folder):
    for name, mode in (("roots", 0o755), ("temporary", 0o1777)):
        (public_folder / name).mkdir()
        (public_folder / name).chmod(mode)
    options = {"cwd": public_folder, "env": UNDER_SUDO | {"TMPDIR": str(public_folder / "temporary")}}

    record_around(tracer, "rm -r roots/out", output="roots/out", **options)
    assert_both_halves(public_folder / "temporary/out")
    assert (public_folder / "temporary/out").stat().st_uid == NOBODY.pw_uid

    record_around(tracer, "rm -r build && ln -s roots build", output="build/other", **options)
    assert_both_halves(public_folder / "temporary/other")
    assert os.listdir(public_folder / "roots") == []


def test_a_part_of_a_job_keeps_its_ranks(tracer):
    record_around(tracer, "rm -r build", env=slurm_task(tracer.folder, 0, 2))
    assert_both_halves(tracer.folder / "build/out/n1")
    assert ranks_of(tracer.folder / "build/out/n1") == [0]


def test_a_rotation_goes_on(tracer):
    puppet = Puppet(tracer, *EVERY_FAULT, "--rotate", "3s")
    first = the(puppet.output.iterdir())
    shutil.rmtree(puppet.output)
    puppet.do("faults", 100)
    wait_until((first / "traces.otf2").exists, "the first interval")
    puppet.do("faults", 100)
    assert puppet.dismiss().wait().status == 0
    traces = [contract.load(folder) for folder in sorted(puppet.output.iterdir())]
    assert traces[0].end == traces[1].start
    assert sum(leaves(trace.samples)["touch_page"] for trace in traces) == 200


def test_a_flight_recorder_goes_on_compacting_and_dumping(tracer):
    puppet = Puppet(tracer, "-v", *EVERY_FAULT, "--flight-recorder", "1h", "--max-size", "256K")
    shutil.rmtree(puppet.output)

    def has_compacted_twice():
        puppet.do("faults", 20_000)
        return puppet.recording.stderr.count("compacted") >= 2 or "stopped early" in puppet.recording.stderr

    wait_until(has_compacted_twice, "compactions")
    assert "stopped early" not in puppet.recording.stderr
    puppet.recorder.send_signal(signal.SIGUSR1)
    dump = the(wait_until(lambda: list(puppet.output.glob("*/traces.otf2")), "the dump")).parent
    for trace in (puppet.dismiss().finish().trace, contract.load(dump)):
        assert trace.properties["COMPLETE"] == "true" and leaves(trace.samples)["touch_page"]
