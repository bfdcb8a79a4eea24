"""The view advice: each cause planted in an archive with a known answer, and in a real run."""

import os

import otf2
import pytest

import openmp_checks
from known_jobs import LIBC, caption, job, report
from recording import WORKLOADS
from test_cpu_activity import with_drivers
from unprivileged import needs_plain_events, user_tracer

AILMENTS = WORKLOADS / "ailments"


def advice(folder, *arguments):
    rows = report(folder, "advice", *arguments)
    assert all(row["evidence"] and row["remedy"] and row["subject"] for row in rows)
    lost = [float(row["lost_s"]) for row in rows]
    assert lost == sorted(lost, reverse=True)
    return {row["finding"]: row for row in rows}


def take_turns(made, cpu, count, host="a"):
    """So many threads that share one CPU, a millisecond each."""
    for turn in range(count):
        thread = made.thread(pid=7, cpu=cpu, host=host)
        for time in range(made.length):
            if time % count != turn:
                thread.stay(time, time + 1, "[runnable]")


def oversubscribed(made):
    for cpu in range(4):
        take_turns(made, cpu, 2)


def crowded_out(made):
    made.thread(cpu=3).stay(200, 700, "[runnable]")


def pushed_together(made):
    """Two threads for two CPUs, but other tasks have one CPU and then the other."""
    for turn in range(2):
        for cpu, begin in ((0, 0), (1, 500)):
            thread = made.thread(pid=7, cpu=cpu, begin=begin, end=begin + 500)
            for time in range(begin + turn, begin + 500, 2):
                thread.stay(time, time + 1, "[runnable]")
    for cpu in (2, 3):
        made.cpu(cpu).stay(0, 1000, ("[other]", "[tasks]"))


def pinned(made):
    take_turns(made, 2, 2)


def confined_beside_other_jobs(made):
    take_turns(made, 0, 2)
    for cpu in (1, 2, 3):
        made.cpu(cpu).stay(0, 1000, ("[other]", "[tasks]"))


def idle_time(made, cpus, seconds):
    """Of the cpuset with these CPUs, by the time of each reading."""
    readings = {time: {"cpuset::idle_time": idle_s} for time, idle_s in seconds.items()}
    made.counters(f"cpuset {cpus}", readings)


def pinned_on_an_idle_host(made):
    pinned(made)
    idle_time(made, "0-3", {0: 0, 1000: 3})


def pinned_on_a_busy_host(made):
    pinned(made)
    idle_time(made, "0-3", {0: 0, 600: 0})


def pinned_within_a_cpuset(made):
    pinned(made)
    idle_time(made, "2-3", {0: 0, 1000: 1})


def confined_on_an_idle_host(made):
    pinned(made)
    idle_time(made, "0-3", {0: 0, 1000: 3})
    idle_time(made, "2", {0: 0, 1000: 0})


def idle_only_on_their_own_cpu(made):
    for turn in range(2):
        thread = made.thread(pid=7, cpu=2, end=500)
        for time in range(turn, 500, 2):
            thread.stay(time, time + 1, "[runnable]")
    idle_time(made, "0-3", {0: 0, 1000: 0.5})


def uneven(made):
    made.thread(pid=7).samples(0, 1000, "solve")
    made.thread(pid=7, cpu=1, end=400).samples(0, 400, "solve")


def uneven_with_spinning(made):
    made.thread(pid=7).samples(0, 1000, "solve")
    light = made.thread(pid=7, cpu=1)
    light.samples(0, 300, "solve")
    light.samples(300, 1000, "solve", ("libgomp.so.1+0x1f000", "/lib/libgomp.so.1"))


def contended(made):
    made.thread(pid=7).samples(0, 1000, "main")
    waiter = made.thread(pid=7, cpu=1)
    waiter.stay(0, 700, "insert", "std::mutex::lock()", ("___pthread_mutex_lock", LIBC), "[sleeping]")
    waiter.samples(700, 800, "count", ("pthread_spin_lock", LIBC))


def behind_a_stripped_gil(made):
    made.thread(pid=7).samples(0, 1000, "main")
    python = [(name, "/usr/bin/python3.11") for name in ("_PyEval_EvalFrameDefault", "python3.11+0x4f92c0")]
    made.thread(pid=7, cpu=1).stay(0, 900, *python, ("pthread_cond_timedwait", LIBC), "[sleeping]")


def dribbling(made):
    thread = made.thread()
    for time in range(500):
        thread.write(2 * time, 2 * time + 1, "/out/log", 20)


def disk_by_statistics(made):
    made.thread().stay(0, 600, "[blocked]")
    made.counters(
        "sdb", {0: {"disk::busy_time": 0}, 500: {"disk::busy_time": 0.5}, 1000: {"disk::busy_time": 0.6}}
    )


def disk_by_requests(made):
    made.thread().stay(0, 400, "[blocked]")
    device = made.device()
    for time in range(0, 400, 100):
        device.transfer(time, time + 100, made.handle("sdc", "block_io"), 2**20)


def swapping(made):
    made.thread().stay(200, 900, "[blocked]")
    made.counters("a", {0: {"swap::in": 0}, 500: {"swap::in": 0}, 1000: {"swap::in": 900}})


def throttled(made):
    made.thread().stay(500, 1000, "[runnable]")
    made.counters("/job", {0: {"cgroup::throttled_time": 0}, 1000: {"cgroup::throttled_time": 0.5}})


def throttled_together(made):
    """Four threads that want two CPUs only while both a pod's quota and its container's hold them back."""
    for number in range(4):
        thread = made.thread(pid=7, cpu=number % 2)
        thread.stay(0, 500, "[sleeping]")
        thread.stay(500, 1000, "[runnable]")
    for cgroup, seconds in (("/pod", 0.9), ("/pod/app", 1)):
        name = "cgroup::throttled_time"
        made.counters(cgroup, {0: {name: 0}, 500: {name: 0}, 1000: {name: seconds}})


def throttled_with_others(made):
    made.thread().stay(800, 1000, "[runnable]")
    made.counters("/users", {0: {"cgroup::throttled_time": 0}, 1000: {"cgroup::throttled_time": 3}})


def late_in_turns(made):
    first, second = made.ranks(2, "ab")
    for start, early, late in ((0, first, second), (500, second, first)):
        early.collective(start + 200, start + 500, "Allreduce", caller="norm")
        late.samples(start, start + 500, "main", "solve")
        late.collective(start + 500, start + 500, "Allreduce", caller="norm")


def uneven_ranks(made):
    for rank, total in zip(made.ranks(2), (50, 650), strict=True):
        rank.totals(1000, "MPI_Barrier", 10, total, 0)


def shallow(made):
    made.thread()
    made.cpu(1).stay(100, 900, ("C1", "[idle states]"), deeper_state="C6", deeper_state_disabled=1)


@pytest.mark.parametrize(
    ("plant", "finding", "lost_s", "subject", "evidence"),
    [
        (oversubscribed, "oversubscription", 4, "app (7)", "8.0 threads at a time wanted CPUs 0-3"),
        (crowded_out, "oversubscription", 0.5, "app (100)", "other tasks had their CPUs"),
        (confined_beside_other_jobs, "oversubscription", 1, "app (7)", "wanted CPU 0"),
        (pushed_together, "oversubscription", 1, "app (7)", "other tasks had their CPUs"),
        (pinned, "bad pinning", 1, "app (7)", "2.0 threads at a time wanted CPU 2"),
        (pinned_on_an_idle_host, "bad pinning", 1, "app (7)", "others of the host's 4 CPUs were idle"),
        (pinned_within_a_cpuset, "bad pinning", 1, "app (7)", "others of the cpuset's 2 CPUs were idle"),
        (pinned_on_a_busy_host, "oversubscription", 1, "app (7)", "only 0.0 of the host's other CPUs"),
        (idle_only_on_their_own_cpu, "oversubscription", 0.5, "app (7)", "only 0.0 of the host's other CPUs"),
        (confined_on_an_idle_host, "oversubscription", 1, "app (7)", "cpuset has only CPU 2."),
        (uneven, "imbalance", 0.6, "app (7)", "thread 101 for only 0.40 s"),
        (uneven_with_spinning, "imbalance", 0.7, "app (7)", "solve"),
        (uneven_ranks, "imbalance", 0.6, "rank 0", "rank 1 only 0.35 s"),
        (contended, "lock waits", 0.8, "insert", "pthread_mutex_lock"),
        (behind_a_stripped_gil, "lock waits", 0.9, "_PyEval_EvalFrameDefault", "take_gil"),
        (dribbling, "tiny I/O", 0.5, "/out/log", "500 writes of 20 bytes"),
        (disk_by_statistics, "saturated disk", 0.5, "sdb", "blocked for 0.50 s"),
        (disk_by_requests, "saturated disk", 0.4, "sdc", "10.0 MiB/s"),
        (swapping, "swapping", 0.4, "a", "900 pages in"),
        (throttled, "cgroup throttling", 0.5, "/job", "held back for 0.50 s"),
        (throttled_together, "cgroup throttling", 2, "/pod/app", "held back for 1.00 s"),
        (throttled_with_others, "cgroup throttling", 0.2, "/users", "held back for 3.00 s"),
        (late_in_turns, "MPI waits", 0.6, "MPI_Allreduce in norm", "several ranks: computing in solve 100%"),
        (shallow, "shallow idle", 0.8, "cpu 1", "0.800 s in C1, where C6"),
    ],
)
def test_a_planted_cause_is_the_only_finding(tmp_path, plant, finding, lost_s, subject, evidence):
    with job(tmp_path / "t") as made:
        plant(made)
    found = advice(tmp_path / "t")
    assert list(found) == [finding]
    assert float(found[finding]["lost_s"]) == pytest.approx(lost_s, abs=0.011)
    assert found[finding]["subject"] == subject
    assert evidence in found[finding]["evidence"]
    report(tmp_path / "t", *found[finding]["see"].split()[1:])


def test_findings_are_ranked_and_follow_the_range(tmp_path):
    with job(tmp_path / "t") as made:
        contended(made)
        crowded_out(made)
    assert list(advice(tmp_path / "t")) == ["lock waits", "oversubscription"]
    assert advice(tmp_path / "t", "--from", "0.8") == {}


def test_what_only_looks_ill_is_no_finding(tmp_path):
    with job(tmp_path / "t") as made:
        for cpu, rank in enumerate(made.ranks(2)):
            rank.samples(0, 980, "main", "solve")
            rank.collective(980 + 10 * cpu, 1000, "Barrier")
        logger = made.thread(pid=100, cpu=2)
        logger.samples(0, 20, "log")
        logger.stay(20, 500, "log", ("pthread_cond_wait", LIBC), "[sleeping]")
        logger.stay(500, 1000, "log", ("pthread_cond_timedwait", LIBC), "[sleeping]")
        woken = made.thread(cpu=3)
        for time in range(1000):
            woken.stay(time, time + 0.5, "[sleeping]")
            woken.stay(time + 0.5, time + 0.9, "[runnable]")
        writer = made.thread(cpu=0, host="b")
        for time in range(0, 1000, 2):
            writer.write(time, time + 1, "/out/big", 2**20)
            writer.write(time + 1, time + 2, "pipe:[5]", 1)
        made.counters("sda", {0: {"disk::busy_time": 0}, 1000: {"disk::busy_time": 1}})
        made.counters("a", {0: {"swap::in": 0}, 1000: {"swap::in": 50}})
    assert advice(tmp_path / "t") == {}
    assert caption(tmp_path / "t", "advice").startswith("No findings")


def test_a_busy_disk_is_not_blamed_for_a_wait_elsewhere(tmp_path):
    with job(tmp_path / "server") as made:
        made.thread().stay(0, 600, "main", ("nfs_file_fsync", "[nfs]"), "[blocked]")
        made.counters("sdb", {0: {"disk::busy_time": 0}, 1000: {"disk::busy_time": 1}})
    assert advice(tmp_path / "server") == {}
    with job(tmp_path / "others") as made:
        made.thread().stay(0, 600, "[blocked]")
        made.counters("sdb", {0: {"disk::busy_time": 0}, 1000: {"disk::busy_time": 1}})
        device, disk = made.device(), made.handle("sdb", "block_io")
        write = (otf2.IoOperationMode.WRITE, otf2.IoOperationFlag.NONE)
        device.add(otf2.events.IoOperationBegin, 0, disk, *write, 512, 1, issuer="[other]")
        device.add(otf2.events.IoOperationComplete, 1000, disk, 512, 1)
    assert advice(tmp_path / "others") == {}


def test_the_caption_names_what_the_recording_cannot_rule_out(tmp_path):
    with job(tmp_path / "t") as made:
        made.thread().stay(0, 500, "[blocked]")
    text = caption(tmp_path / "t", "advice")
    assert all(
        lack in text for lack in ("lock waits (--off-cpu)", "tiny I/O (--posix-io)", "disk (--sysstat)")
    )


def record_advice(tracer, *arguments):
    """On a loaded machine, oversubscription is true of any run."""
    result = tracer.start(*arguments)
    assert result.wait().status == 0, result.stderr
    return advice(result.output)


def test_no_option_is_suggested_that_was_given(tracer):
    trace = tracer.record("--off-cpu", "--off-cpu-threshold=10s", "--", "sleep", 0.3).trace
    assert "lock waits (short waits have no stacks)" in caption(trace.directory, "advice")
    trace = tracer.record("--sysstat=memory", "--no-process-recording", "--", "sleep", 0.3).trace
    assert "disk (--sysstat=disk)" in caption(trace.directory, "advice")


@needs_plain_events
def test_nor_one_that_the_user_cannot_use():
    with user_tracer() as user:
        text = caption(user.record("--", "sleep", 0.3).trace.directory, "advice")
    assert "tiny I/O (needs privileges)" in text and "--" not in text


def test_too_many_threads(tracer):
    if len(os.sched_getaffinity(0)) < os.cpu_count():
        pytest.skip("some CPUs are out of reach, so a crowd on the others may rightly be bad pinning")
    assert "oversubscription" in record_advice(tracer, "--", AILMENTS, "crowd", 0.1)


def test_threads_on_one_cpu(tracer):
    """Which of the two it is depends on the rest of this machine: see test_cpu_limits.py."""
    found = record_advice(tracer, "--", AILMENTS, "huddle", 0.1)
    queued = [found[name] for name in ("bad pinning", "oversubscription") if name in found]
    assert sum(float(row["lost_s"]) for row in queued) > 0.3
    assert all(row["subject"].startswith("ailments (") for row in queued)


@pytest.mark.parametrize(
    ("options", "ailment", "seconds", "finding", "subject"),
    [
        ((), "uneven", 0.4, "imbalance", "ailments ("),
        (("--off-cpu",), "lock", 0.4, "lock waits", "update_table"),
        (("--posix-io",), "dribble", 1, "tiny I/O", "/dribble"),
    ],
)
def test_a_real_ailment(tracer, options, ailment, seconds, finding, subject):
    found = record_advice(tracer, *options, "--", AILMENTS, ailment, seconds)
    assert subject in found[finding]["subject"]


@pytest.mark.usefixtures("own_runtimes")
def test_openmp_names_the_uneven_region(tracer):
    teams = openmp_checks.FIXTURES / "gnu/teams"
    trace = tracer.record("--openmp", "--", teams, "waits", 4, env=openmp_checks.PASSIVE).trace
    found = advice(trace.directory)["imbalance"]
    assert "._omp_fn." in found["subject"] and "3 threads worked" in found["evidence"]


def test_a_healthy_program_is_blamed_for_nothing(tracer):
    found = record_advice(tracer, "--off-cpu", "--posix-io", "--", AILMENTS, "healthy", 0.3)
    assert all("other tasks had their CPUs" in row["evidence"] for row in found.values()), found


MACHINE = with_drivers("""
    echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/advice-{quota,memory}
    inside='echo 0 >/sys/fs/cgroup/advice-$0/cgroup.procs; exec "$@"'
    slow="-F 50 -i 200"
    # Under emulation the recorder's start takes a second of both CPUs, which advice would rightly report.
    taskset -pc 0 $$
    record healthy $slow --sysstat --off-cpu --posix-io --block-io -- \\
        taskset -c 1 "$WORKLOADS/ailments" healthy 6
    taskset -pc 0,1 $$

    echo 30000 100000 >/sys/fs/cgroup/advice-quota/cpu.max
    record throttled $slow --sysstat=cgroup --cgroup /sys/fs/cgroup/advice-quota -- \\
        sh -c "$inside" quota "$WORKLOADS/ailments" healthy 1

    modprobe null_blk nr_devices=0
    mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
    config=/sys/kernel/config/nullb/sluggish
    mkdir $config
    for setting in size=64 memory_backed=1 irqmode=2 completion_nsec=30000000 power=1; do
        echo ${setting#*=} >$config/${setting%=*}
    done
    write="dd if=/dev/zero of=/dev/sluggish bs=64k count=80 oflag=direct"
    record statistics $slow --sysstat=disk -- $write
    record requests $slow --block-io -- $write
    echo 0 >$config/power
    echo 1000000 >$config/completion_nsec
    echo 1 >$config/power

    mkswap /dev/sluggish
    swapon /dev/sluggish
    echo 8M >/sys/fs/cgroup/advice-memory/memory.high
    record swapping $slow --sysstat=swap,pressure -- sh -c "$inside" memory "$WORKLOADS/ailments" roam 3 16
    swapoff /dev/sluggish
    echo 0 >$config/power
    rmdir $config /sys/fs/cgroup/advice-{quota,memory}

    for state in 2 3; do echo 1 >$cpus/cpu1/cpuidle/state$state/disable; done
    record shallow --idle -- sleep 2
    for state in 2 3; do echo 0 >$cpus/cpu1/cpuidle/state$state/disable; done
    """)


@MACHINE
@pytest.mark.parametrize(
    ("name", "finding", "subject"),
    [
        ("throttled", "cgroup throttling", "/advice-quota"),
        ("statistics", "saturated disk", "sluggish"),
        ("requests", "saturated disk", "sluggish"),
        ("swapping", "swapping", ""),
        ("shallow", "shallow idle", "cpu "),
    ],
)
def test_an_ailing_machine(guest, name, finding, subject):
    assert subject in advice(guest.folder / name)[finding]["subject"]


@MACHINE
def test_a_healthy_machine(guest):
    assert advice(guest.folder / "healthy") == {}
