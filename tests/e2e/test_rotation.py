"""--rotate and --keep: archives that join without a gap, in bounded space, across restarts."""

import contextlib
import itertools
import os
import re
import shutil
import signal
import statistics
import time
from pathlib import Path

import pytest

import contract
from expectations import assert_refusal, assert_whole
from recording import STARTED, WORKLOADS, wait_until

CHURN = WORKLOADS / "churn"


def intervals(series):
    return sorted(series.glob("[0-9][0-9][0-9][0-9][0-9][0-9]_*"))


def archives(series):
    return [folder for folder in intervals(series) if (folder / "traces.otf2").exists()]


def child_numbers(trace):
    return {int(p.comm.removeprefix("child-")) for p in trace.processes if p.comm.startswith("child-")}


def rotate(tracer, *arguments, **options):
    result = tracer.run("-o", "series", "--rotate", *arguments, **options)
    assert result.status == 0, result.stderr
    return result


def test_intervals_join_without_a_gap(tracer):
    result = rotate(tracer, "1s", "--", CHURN, 3.5)
    traces = [contract.load(folder) for folder in intervals(tracer.folder / "series")]

    assert len(traces) >= 3
    for earlier, later in itertools.pairwise(traces):
        assert earlier.end == later.start
        alive = {thread.tid for thread in earlier.threads if thread.exit_status is None}
        assert alive == {thread.tid for thread in later.threads if thread.start == later.start}
    for trace in traces:
        assert_whole(trace)
    assert set().union(*map(child_numbers, traces)) == set(range(result.facts["churn"]["children"]))
    for trace in traces[:-1]:
        assert any(sample.stack[0] == "_start" and "main" in sample.stack for sample in trace.samples)


def test_no_sample_is_lost_or_doubled_at_a_boundary(tracer):
    loop = f"for i in $(seq 25); do {WORKLOADS}/repeat faults 500; sleep 0.1; done"
    rotate(tracer, 1, "-e", "page-faults", "-c", 1, "--", "sh", "-c", loop)
    traces = [contract.load(folder) for folder in intervals(tracer.folder / "series")]

    assert len(traces) >= 2
    assert sum(sample.leaf == "cause_faults" for trace in traces for sample in trace.samples) == 25 * 500


def test_only_our_oldest_archives_are_removed(tracer):
    series = tracer.folder / "series"
    rotate(tracer, 1, "--", "sleep", 1.5)
    first, second = intervals(series)[:2]
    (first / "notes.txt").write_text("mine")
    copy = shutil.copytree(second, series / "000000_copy", symlinks=True)
    lookalike = series / "000001_2020-01-01T00-00-00"
    lookalike.mkdir()
    (lookalike / "traces.otf2").write_text("mine")

    rotate(tracer, 1, "--keep", 2, "--", "sleep", 2.5, env={"LO2S_OUTPUT_LINK": "latest"})

    kept = [folder for folder in archives(series) if folder not in (copy, lookalike)]
    numbers = [int(folder.name[:6]) for folder in kept]
    assert numbers == [numbers[0], numbers[0] + 1] and numbers[0] > 2
    assert (tracer.folder / "latest").resolve() == kept[-1].resolve()
    assert not second.exists()
    assert [path.name for path in first.iterdir()] == ["notes.txt"]
    assert (lookalike / "traces.otf2").read_text() == "mine"
    assert_whole(contract.load(copy))


def test_a_restart_recovers_what_a_killed_run_left(tracer):
    target = tracer.workload("churn", 600)
    killed = tracer.attach("--rotate", "1h", "-p", target.pid)
    target.go()
    (left,) = intervals(killed.output)
    # Each checkpoint adds to the journal, and several have then passed.
    sizes = set()
    wait_until(lambda: sizes.add((left / "journal").stat().st_size) or len(sizes) > 6, "the journal to grow")
    second = tracer.run("-o", killed.output, "--rotate", "1h", "-p", target.pid)
    assert_refusal(second, 1, "another recording")
    killed.process.kill()
    killed.wait()

    result = tracer.run("-o", killed.output, "--rotate", "1h", "-d", 0.2, "-p", target.pid)

    assert result.status == 0 and STARTED in result.stderr, result.stderr
    recovered, new = map(contract.load, intervals(killed.output))
    assert recovered.properties["COMPLETE"] == "false" and child_numbers(recovered)
    assert_whole(new)
    assert not list(killed.output.glob("*/journal"))


def test_the_series_belongs_to_the_user_of_sudo(tracer, public_folder):
    rotate(
        tracer,
        1,
        "--keep",
        1,
        "--",
        "sleep",
        1.5,
        cwd=public_folder,
        env={"SUDO_UID": "4711", "SUDO_GID": "4712"},
    )
    series = public_folder / "series"

    assert len(intervals(series)) == 1
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in [series, *series.rglob("*")]} == {
        (4711, 4712)
    }


def test_a_link_is_not_followed_and_a_failure_leaves_nothing(tracer):
    volume = tracer.folder / "volume"
    volume.mkdir()
    (tracer.folder / "link").symlink_to(volume)

    assert_refusal(tracer.run("-o", "link/", "--rotate", 1, "--", "true"), 1, "exists")
    assert_refusal(tracer.run("-o", "volume", "--rotate", 1, "--", "./absent"), 127, "not found")
    assert list(volume.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["--keep", 3], "--rotate"),
        (["--rotate", "10ms"], "at least 1s"),
        (["--rotate", 5, "--keep", 0], "at least 1"),
    ],
)
def test_bad_rotations_are_refused(tracer, arguments, word):
    assert_refusal(tracer.run(*arguments, "--", "true"), 2, word)


def anonymous_kib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])


def least_memory_until(running, count):
    """Until that many intervals have begun. A reading that meets a rotation includes its buffers."""
    readings = []

    def has_rotated():
        readings.append(anonymous_kib(running.process.pid))
        return len(intervals(running.output)) >= count

    running.wait_for(has_rotated, "it rotated")
    return min(readings)


def test_reading_the_kernels_symbols_again_leaves_no_memory_behind(tracer):
    target = tracer.workload("split", 0)
    running = tracer.attach("--rotate", 1, "-p", target.pid)
    before = least_memory_until(running, 2)
    for _ in range(2):
        # Its BPF programs are new symbols.
        tracer.attach("-p", target.pid)
        least_memory_until(running, len(intervals(running.output)) + 1)
    after = least_memory_until(running, len(intervals(running.output)) + 2)
    print(f"\nmemory, KiB: {before} and {after}")
    assert after <= before + 1024


def test_a_long_run_stays_flat(tracer):
    """`make soak` makes it 20 minutes."""
    seconds, keep, steps = int(os.environ.get("SOAK_S", 40)), 3, 20
    target = tracer.workload("churn", 2 * seconds)
    running = tracer.attach("--rotate", seconds / steps, "--keep", keep, "-p", target.pid)
    target.go()
    memory, descriptors, folders, disk, spans, children = [], [], [], [], {}, set()
    readings = []
    while len(spans) < steps:
        assert running.process.poll() is None, running.stderr
        readings.append(anonymous_kib(running.process.pid))
        for folder in archives(running.output):
            if folder not in spans:
                trace = contract.load(folder)
                assert_whole(trace)
                spans[folder] = (trace.start, trace.end)
                children |= child_numbers(trace)
                disk.append(sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()))
                # A reading that meets a rotation includes its buffers.
                memory.append(min([*readings, anonymous_kib(running.process.pid)]))
                readings.clear()
                descriptors.append(len(os.listdir(f"/proc/{running.process.pid}/fd")))
        folders.append(len(intervals(running.output)))
        time.sleep(0.2)
    running.process.send_signal(signal.SIGTERM)

    assert running.wait().status == 0
    print(f"\n{len(children)} processes in {len(spans)} archives; at most {max(folders)} folders")
    print(f"memory, KiB: {memory}\ndescriptors: {descriptors}\narchives, bytes: {disk}")
    assert all(earlier[1] == later[0] for earlier, later in itertools.pairwise(spans.values()))
    assert children == set(range(len(children)))
    assert statistics.median(memory[-steps // 4 :]) <= min(memory[1 : steps // 2]) + 1024
    assert max(descriptors) <= min(descriptors) + 16
    assert max(folders) <= keep + 3
    assert len(intervals(running.output)) == keep


def stop_one_of(pids):
    """The first that is a conversion, and is stopped before it ends."""
    for pid in map(int, pids):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if b"\0recover\0" in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, signal.SIGSTOP)
                state = Path(f"/proc/{pid}/stat")
                if (
                    wait_until(lambda s=state: re.search(r"\) ([TZ]) ", s.read_text()), "it to stop")[1]
                    == "T"
                ):
                    return pid
    return None


def test_a_stuck_conversion_does_not_let_intervals_pile_up(tracer):
    target = tracer.workload("split", 0)
    running = tracer.attach("--rotate", 1, "--keep", 1, "-p", target.pid)
    children = Path(f"/proc/{running.process.pid}/task/{running.process.pid}/children")
    converter = wait_until(lambda: stop_one_of(children.read_text().split()), "a conversion")
    running.wait_for(
        lambda: running.stderr.count("before it could be converted") >= 2, "it dropped intervals"
    )
    count = len(intervals(running.output))
    os.kill(converter, signal.SIGCONT)
    running.process.terminate()

    assert running.wait().status == 0
    assert count <= 5 and len(intervals(running.output)) == 1
