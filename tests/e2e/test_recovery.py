"""However a recording ends, `recover` makes an archive of it, and nothing else stays behind."""

import contextlib
import os
import pwd
import random
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from otf2 import events

import contract
from expectations import assert_refusal, assert_whole
from puppets import Puppet, stop_conversion
from recording import CHECKOUT, WORKLOADS, wait_until
from traces import leaves, the

EVERY_FAULT = ("-e", "page-faults:u", "-c", 1)
FAULTS = 300
NOBODY = pwd.getpwnam("nobody")
UNDER_SUDO = {"SUDO_USER": "nobody", "SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}
AS_NOBODY = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}
ARCHIVE = ["traces", "traces.def", "traces.otf2"]
SECTOR = 4096


def without_core_files():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def killed_recording(tracer, *arguments, **options):
    puppet = Puppet(tracer, *EVERY_FAULT, *arguments, **options)
    puppet.do("faults", FAULTS)
    puppet.wait_for_checkpoints()
    puppet.kill_recorder()
    puppet.dismiss()
    return puppet.output


def recover(tracer, folder, **options):
    result = tracer.run("recover", folder, **options)
    assert result.status == 0, result.stderr
    result.trace = contract.load(folder)
    return result


def named_faults(trace):
    return sum(sample.stack[-2:] == ("fault_with", "touch_page") for sample in trace.samples)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV], ids=["killed", "crashed"])
def test_all_but_the_last_second_is_recovered_with_names_although_the_binary_is_gone(tracer, number):
    copy = Path(shutil.copy(WORKLOADS / "puppet", tracer.folder))
    puppet = Puppet(tracer, *EVERY_FAULT, workload=copy, preexec_fn=without_core_files)
    puppet.do("faults", FAULTS)
    time.sleep(1)
    puppet.kill_recorder(number)
    puppet.do("faults", 1)
    puppet.dismiss()
    copy.unlink()

    assert_refusal(tracer.run("report", puppet.output), 1, "unfinished", f"recover {puppet.output}")
    result = recover(tracer, puppet.output)
    assert "cut short" in result.stderr
    assert result.trace.properties["COMPLETE"] == "false"
    assert named_faults(result.trace) == FAULTS
    assert sorted(os.listdir(puppet.output)) == ARCHIVE


@pytest.mark.parametrize("who", [AS_NOBODY, {}], ids=["owner", "root"])
def test_a_recording_made_under_sudo_is_recovered_as_its_owner(tracer, public_folder, who):
    output = killed_recording(tracer, output=public_folder / "trace", env=UNDER_SUDO)
    result = recover(tracer, output, program="./bpftrace-otf2", cwd=public_folder, **who)
    assert named_faults(result.trace) == FAULTS
    assert {path.stat().st_uid for path in output.rglob("*")} == {NOBODY.pw_uid}


def test_a_live_recording_is_refused_and_a_finished_one_left_alone(tracer):
    puppet = Puppet(tracer, *EVERY_FAULT)
    assert_refusal(tracer.run("recover", puppet.output), 1, "still being recorded")
    puppet.do("faults", FAULTS)
    assert_whole(puppet.dismiss().finish().trace)
    again = recover(tracer, puppet.output)
    assert "nothing to recover" in again.stderr
    assert named_faults(again.trace) == FAULTS


def test_what_holds_no_journal_is_refused(tracer):
    assert_refusal(tracer.run("recover", "missing"), 1, "cannot open")
    assert_refusal(tracer.run("recover", "."), 1, "no journal")
    for content in (b"", bytes(100_000), random.Random(1).randbytes(100_000)):
        (tracer.folder / "journal").write_bytes(content)
        assert_refusal(tracer.run("recover", "."), 1, "nothing can be recovered")
        assert os.listdir(tracer.folder) == ["journal"]
    (tracer.folder / "journal").unlink()
    os.mkfifo(tracer.folder / "journal")
    assert_refusal(tracer.run("recover", "."), 1, "no journal")


def test_a_second_signal_interrupts_the_conversion_and_leaves_the_journal(tracer):
    puppet = Puppet(tracer, *EVERY_FAULT)
    puppet.do("threads", 900)  # each is two files, so the conversion lasts
    puppet.recorder.send_signal(signal.SIGTERM)
    wait_until((puppet.output / "converting").exists, "the conversion began")
    assert stop_conversion(puppet.recorder.pid)
    puppet.recorder.send_signal(signal.SIGHUP)
    result = puppet.recording.wait()
    assert result.status == 128 + signal.SIGTERM
    assert f"recover {puppet.output}" in result.stderr
    assert not (puppet.output / "traces.otf2").exists()

    trace = recover(tracer, puppet.output).trace
    assert_whole(trace)
    assert len(trace.threads) == 901
    assert sorted(os.listdir(puppet.output)) == ARCHIVE


def test_the_journal_can_be_kept_elsewhere(tracer):
    local = tracer.folder / "local"
    local.mkdir()
    puppet = Puppet(tracer, *EVERY_FAULT, "--journal-dir", local)
    assert the(local.iterdir()).stat().st_size > 0
    assert all(path.is_symlink() for path in puppet.output.iterdir())
    assert_whole(puppet.dismiss().finish().trace)
    assert (os.listdir(local), sorted(os.listdir(puppet.output))) == ([], ARCHIVE)


def test_a_journal_kept_elsewhere_is_recovered_where_it_can_be_reached(tracer):
    local = tracer.folder / "local"
    local.mkdir()
    output = killed_recording(tracer, "--journal-dir", local)
    out_of_reach = local.rename(tracer.folder / "another node")
    assert_refusal(tracer.run("report", output), 1, "unfinished", "recover")
    assert_refusal(tracer.run("recover", output), 1, str(local), "machine that recorded it")
    out_of_reach.rename(local)
    assert named_faults(recover(tracer, output).trace) == FAULTS
    assert os.listdir(local) == []


@pytest.fixture(scope="module")
def journal(module_tracer):
    """Threads, waits and samples, over several checkpoints."""
    puppet = Puppet(module_tracer, *EVERY_FAULT, "--dwarf", "none")
    for _ in range(4):
        for action in (("faults", FAULTS), ("threads", 3), ("naps", 20)):
            puppet.do(*action)
        puppet.wait_for_checkpoints(1)
    puppet.wait_for_checkpoints()
    puppet.kill_recorder()
    puppet.dismiss()
    return (puppet.output / "journal").read_bytes()


def folder_with(tracer, content):
    folder = tracer.folder / str(len(os.listdir(tracer.folder)))
    folder.mkdir()
    (folder / "journal").write_bytes(content)
    return folder


def moments(trace):
    return {sample.time for sample in trace.samples}


def block_starts(journal):
    return [match.start() for match in re.finditer(b"\x89BOJ", journal)]


def random_place(journal, chance):
    """Any block is as likely as any other, although symbols make up most of the bytes."""
    starts = [*block_starts(journal), len(journal)]
    block = chance.randrange(1, len(starts) - 1)
    return chance.randrange(starts[block], starts[block + 1])


def test_a_longer_piece_of_a_journal_yields_more(tracer, journal):
    chance = random.Random(1)
    found = set()
    for length in [*sorted(random_place(journal, chance) for _ in range(8)), len(journal)]:
        trace = recover(tracer, folder_with(tracer, journal[:length])).trace
        assert (trace.properties["COMPLETE"], trace.properties["DAMAGED_BYTES"]) == ("false", "0")
        assert found <= moments(trace)
        found = moments(trace)
    assert named_faults(trace) == 4 * (FAULTS + 3)


@pytest.mark.parametrize("seed", range(8))
def test_damage_costs_only_what_it_touches_and_is_stated(tracer, journal, seed):
    chance = random.Random(seed)
    damaged = bytearray(journal)
    for _ in range(2):
        place, size = random_place(journal, chance), chance.choice([1, 30, 500])
        damaged[place : place + size] = bytes(byte ^ 0x55 for byte in journal[place : place + size])
    whole = recover(tracer, folder_with(tracer, journal)).trace
    result = recover(tracer, folder_with(tracer, damaged))
    assert int(result.trace.properties["DAMAGED_BYTES"]) > 0
    assert "partial" in result.stderr
    assert moments(result.trace) <= moments(whole)
    for thread in result.trace.threads:
        marks = [mark.time for mark in thread.events_of(events.MeasurementOnOff)]
        gaps = list(zip(marks[::2], marks[1::2], strict=True))
        for time_ns in {sample.time for sample in whole.thread(thread.tid).samples} - moments(result.trace):
            assert not thread.start <= time_ns <= thread.end or any(a <= time_ns <= b for a, b in gaps)


def test_a_damaged_start_costs_nothing_that_follows(tracer, journal):
    first_block = block_starts(journal)[1]
    trace = recover(tracer, folder_with(tracer, bytes(first_block) + journal[first_block:])).trace
    assert named_faults(trace) == 4 * (FAULTS + 3)


def test_a_damaged_journal_is_kept_and_a_better_copy_replaces_its_archive(tracer, journal):
    folder = folder_with(tracer, journal[: len(journal) // 2] + bytes(SECTOR))
    first = recover(tracer, folder).trace
    assert moments(recover(tracer, folder).trace) == moments(first)
    (folder / "journal").write_bytes(journal)
    assert named_faults(recover(tracer, folder).trace) == 4 * (FAULTS + 3)
    assert sorted(os.listdir(folder)) == ARCHIVE


@pytest.mark.parametrize("name", ["traces.otf2", "traces.def", "traces/0.evt"])
def test_a_cut_archive_is_refused_or_called_partial(tracer, journal, name):
    folder = folder_with(tracer, journal)
    assert tracer.run("recover", folder).status == 0
    os.truncate(folder / name, (folder / name).stat().st_size // 2)
    result = tracer.run("report", folder)
    if name.endswith(".evt"):
        assert result.status == 0 and "partial" in result.stderr
    else:
        assert_refusal(result, 1, "cannot read")


def test_a_journal_of_format_1_opens_whole(tracer):
    """tests/unit/test_journal_fixture.c says what it holds."""
    folder = folder_with(tracer, (CHECKOUT / "tests/fixtures/journals/format-1").read_bytes())
    trace = recover(tracer, folder).trace
    assert (trace.properties["COMPLETE"], trace.properties["DAMAGED_BYTES"]) == ("true", "0")
    assert (trace.lost_records, trace.description) == (5, "bpftrace-otf2 -a -- solver")
    main, worker = trace.thread(10), trace.thread(11)
    assert (main.comm, main.parameters("exec"), main.exit_status) == ("solver", ["/example/solver"], 3)
    assert (worker.comm, worker.creator, worker.cpus) == ("worker", main, [1])
    assert leaves(main.samples) == {"solve": 1, "schedule": 1}
    assert main.samples[1].stack == ("main", "solve", "schedule")
    assert [(state.name, state.end - state.start) for state in main.states()] == [
        ("[sleeping]", 1000),
        ("[runnable]", 500),
    ]
    assert sorted(trace.cpus) == [0, 1]


def bpf_objects(pid):
    """{(kind, id)}, with the rings that only a map of maps holds."""
    text = ""
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        # It opens and closes other files all the time.
        with contextlib.suppress(FileNotFoundError):
            text += path.read_text()
    found = set(re.findall(r"(?m)^(prog|map|link)_id:\s+(\d+)", text))
    for outer in re.findall(r"(?s)map_type:\s+12\n.*?map_id:\s+(\d+)", text):
        dump = subprocess.run(["bpftool", "map", "dump", "id", outer], capture_output=True, text=True).stdout
        for value in re.findall(r"value:\s+((?:\w\w ?){4})", dump):
            found.add(("map", str(int.from_bytes(bytes.fromhex(value), "little"))))
    return found


def exists(kind, number):
    return subprocess.run(["bpftool", kind, "show", "id", number], capture_output=True).returncode == 0


@pytest.mark.parametrize("ending", ["normal", "failure", "killed"])
def test_no_bpf_object_or_mount_stays_behind(tracer, ending):
    """A tracepoint needs tracefs, which this namespace lacks."""
    holder = tracer.spawn(
        ["unshare", "--mount", "sh", "-c", "umount -a -t tracefs,debugfs; echo; exec sleep 600"],
        stdout=subprocess.PIPE,
    )
    holder.stdout.readline()
    mounts = Path(f"/proc/{holder.pid}/mountinfo")
    before = mounts.read_text()
    inside = ("nsenter", f"--mount=/proc/{holder.pid}/ns/mnt")
    puppet = Puppet(tracer, "-e", "sched:sched_process_fork", "-c", 1, prefix=inside)
    ours = bpf_objects(puppet.recorder.pid)
    assert {kind for kind, _ in ours} == {"prog", "map", "link"}
    assert all(exists(*each) for each in ours)
    if ending == "normal":
        puppet.dismiss().finish()
    elif ending == "failure":
        resource.prlimit(puppet.recorder.pid, resource.RLIMIT_FSIZE, (1, 1))
    else:
        puppet.kill_recorder()
    # Except after a normal end, the command still runs.
    wait_until(lambda: not any(exists(*each) for each in ours), "the kernel freed everything")
    assert mounts.read_text() == before
