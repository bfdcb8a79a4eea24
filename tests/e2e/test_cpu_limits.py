"""What is recorded by default to tell bad pinning, oversubscription and cgroup throttling apart."""

import os
import signal
from pathlib import Path

import pytest

import contract
from guests import Scenario
from known_jobs import caption, report
from recording import wait_until
from series import series_of
from test_advice import AILMENTS, advice
from unprivileged import needs_plain_events, user_tracer

OWN_CPU, *OTHER_CPUS = sorted(os.sched_getaffinity(0))

needs_whole_machine = pytest.mark.skipif(
    not OTHER_CPUS or len(OTHER_CPUS) + 1 < os.cpu_count(), reason="it takes all of two or more CPUs"
)


def occupy_other_cpus(tracer):
    for cpu in OTHER_CPUS:
        tracer.spawn(["taskset", "-c", cpu, AILMENTS, "healthy", 100])


def queueing(folder):
    return {name: row for name, row in advice(folder).items() if name != "imbalance"}


def assert_oversubscribed(folder):
    found = queueing(folder)
    assert list(found) == ["oversubscription"]
    assert "quota" not in found["oversubscription"]["evidence"]
    assert "throttling" not in caption(folder, "advice")


def record_command(tracer):
    return tracer.record("--", AILMENTS, "huddle", 0.15).trace.directory


def record_running(tracer):
    job = tracer.spawn([AILMENTS, "huddle", 100])
    return tracer.record("-p", job.pid, "-d", 0.5).trace.directory


def record_thinned(tracer):
    return tracer.record("--max-size", "256K", "--", AILMENTS, "huddle", 0.5).trace.directory


def record_latest(tracer):
    return tracer.record("--flight-recorder", "1s", "--", AILMENTS, "huddle", 0.7).trace.directory


def rotate(tracer):
    job = tracer.spawn([AILMENTS, "huddle", 100])
    result = tracer.run("-o", "series", "--rotate", "1s", "-d", 2.5, "-p", job.pid)
    assert result.status == 0, result.stderr
    return sorted((tracer.folder / "series").iterdir())


def record_rotated(tracer):
    return rotate(tracer)[1]


def record_merged(tracer):
    result = tracer.run("merge", *rotate(tracer), "-o", "merged")
    assert result.status == 0, result.stderr
    return tracer.folder / "merged"


def record_recovered(tracer):
    job = tracer.spawn([AILMENTS, "huddle", 100])
    recording = tracer.attach("-p", job.pid)

    def has_a_second():
        shown = tracer.run("report", recording.output, "--view", "processes", "--format", "csv").stdout
        header, *rows = (line.split(",") for line in shown.splitlines() or [""])
        return any(float(row[header.index("cpu_s")]) > 0.6 for row in rows)

    wait_until(has_a_second, "a checkpoint")
    recording.process.send_signal(signal.SIGKILL)
    recording.wait()
    result = tracer.run("recover", recording.output)
    assert result.status == 0, result.stderr
    return recording.output


@needs_whole_machine
@pytest.mark.parametrize(
    "record",
    [
        *(record_command, record_running, record_thinned, record_latest),
        *(record_rotated, record_merged, record_recovered),
    ],
)
def test_a_crowd_on_a_busy_host_is_no_bad_pinning(tracer, record):
    occupy_other_cpus(tracer)
    assert_oversubscribed(record(tracer))


@needs_whole_machine
@needs_plain_events
@pytest.mark.parametrize("record", [record_command, record_running])
def test_that_takes_no_root(tracer, record):
    occupy_other_cpus(tracer)
    with user_tracer() as user:
        assert_oversubscribed(record(user))


def idle_ticks():
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    return sum(int(words[4]) + int(words[5]) for words in lines if words[0][3:].isdigit())


@needs_whole_machine
def test_the_host_is_one_sum_in_a_few_readings(tracer):
    before = idle_ticks()
    result = tracer.record("--", "sleep", 1.5)
    found = series_of(result.trace, by_default=True)
    scope = "cpuset " + Path("/sys/devices/system/cpu/online").read_text().strip()
    assert {key for key in found if not key[0].startswith("cgroup::")} == {
        (f"cpuset::{name}", scope) for name in ("cpus", "quotas_known", "idle_time")
    }
    assert set(found["cpuset::cpus", scope].values) == {os.cpu_count()}
    idle = found["cpuset::idle_time", scope]
    assert idle.values[-1] <= idle_ticks() - before
    assert 2 <= len(idle.values) <= 8 + (idle.times[-1] - idle.times[0]) / 0.9e9
    assert "polled metrics" not in result.stderr


PRELUDE = """
    cp $TRACER $WORKLOADS/ailments /tmp
    TRACER=/tmp/bpftrace-otf2
    slow="-F 50"
    nobody="setpriv --reuid=65534 --regid=65534 --clear-groups"
    mkdir -pm 777 /tmp/public
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    # within FOLDER COMMAND...
    printf '#!/bin/sh\\necho 0 >$1/cgroup.procs; shift; exec "$@"\\n' >/tmp/within
    chmod +x /tmp/within
    throttled_s() {
        awk '/^throttled_usec/ {print $2 / 1e6} /^throttled_time/ {print $2 / 1e9}' $1/cpu.stat
    }
    start_job() {
        /tmp/within $1/leaf $nobody /tmp/ailments healthy 100 &
        job=$!
        until grep -qs ailments /proc/$job/comm; do sleep 0.1; done
    }
    # under_quota FOLDER
    under_quota() {
        attempt quota /tmp/within $1/leaf $TRACER -o quota $slow -- /tmp/ailments healthy 0.5
        record moved $slow -- /tmp/within $1/leaf /tmp/ailments crowd 0.08
        start_job $1
        throttled_s $1 >user.before
        $nobody $TRACER -o /tmp/public/user $slow -d 3 -p $job
        throttled_s $1 >user.after
        kill $job
        wait $job || true
        mv /tmp/public/user .
    }
"""
# A controller goes to v1 only while v2 does not use it, so these have a boot of their own.
OWN_BOOT = {"slow": True, "options": ("--cpus", "3")}
V1 = Scenario(
    PRELUDE
    + """
    record idle $slow -- /tmp/ailments huddle 0.5
    mkdir /tmp/{cpu,cpuset}
    mount -t cgroup -o cpu,cpuacct none /tmp/cpu
    mkdir -p /tmp/cpu/job/leaf
    echo 20000 >/tmp/cpu/job/cpu.cfs_quota_us
    under_quota /tmp/cpu/job
    rmdir /tmp/cpu/job/leaf /tmp/cpu/job
    if mount -t cgroup -o cpuset none /tmp/cpuset; then
        mkdir /tmp/cpuset/job
        echo 1 >/tmp/cpuset/job/cpuset.cpus
        echo 0 >/tmp/cpuset/job/cpuset.mems
        record cpuset $slow -- /tmp/within /tmp/cpuset/job /tmp/ailments huddle 0.5
        rmdir /tmp/cpuset/job
    fi
    # A hierarchy outlives its mount unless the kernel has freed its cgroups by then.
    while awk '/^cpu(set)?\\t/ && $2 && $3 > 1' /proc/cgroups | grep -q .; do sleep 0.2; done
    umount -a -t cgroup
    """,
    **OWN_BOOT,
)
V2 = Scenario(
    PRELUDE
    + """
    root=/sys/fs/cgroup
    until echo +cpu +cpuset >$root/cgroup.subtree_control; do sleep 0.2; done
    mkdir -p $root/job/leaf $root/one/leaf
    echo 20000 100000 >$root/job/cpu.max
    under_quota $root/job
    echo 1 >$root/one/cpuset.cpus
    record cpuset $slow -- /tmp/within $root/one/leaf /tmp/ailments huddle 0.5

    start_job $root/job
    for cgroup in job job/leaf; do
        $TRACER -o /tmp/public/for-user-${cgroup#*/} $slow -d 2 --cgroup $root/$cgroup --for-user nobody
    done
    mv /tmp/public/* .
    throttled_s $root/job >both.before
    record both $slow -d 2 -p $job --sysstat=cgroup
    throttled_s $root/job >both.after
    """,
    last=1,
    **OWN_BOOT,
)


def under(scenario, *values, name):
    return pytest.param(*values, id=name, marks=[pytest.mark.guest.with_args(scenario), pytest.mark.slow])


def on_both_versions(*cases):
    versions = {"v1": V1, "v2": V2}
    return pytest.mark.parametrize(
        "case", [under(versions[name], case, name=f"{name}-{case}") for name in versions for case in cases]
    )


@V1
def test_a_crowd_on_an_idle_host_is_bad_pinning(guest):
    found = queueing(guest.folder / "idle")
    assert "others of the host's 3 CPUs were idle" in found["bad pinning"]["evidence"]


@on_both_versions("cpuset")
def test_a_crowd_in_a_cpuset_is_not(guest, case):
    if not (guest.folder / case).exists():
        pytest.skip("this kernel is built without CONFIG_CPUSETS_V1")
    assert_oversubscribed(guest.folder / case)
    assert "cpuset has only CPU 1." in advice(guest.folder / case)["oversubscription"]["evidence"]


@on_both_versions("quota", "moved", "user")
def test_a_quota_is_throttling(guest, case):
    found = queueing(guest.folder / case)
    assert next(iter(found)) == "cgroup throttling"
    assert found["cgroup throttling"]["subject"] == "/job"
    assert "quota of 0.20 CPUs" in found["cgroup throttling"]["evidence"]
    # `moved` also has three threads for each CPU.
    assert set(found) <= {"cgroup throttling", "oversubscription" if case == "moved" else None}


def assert_throttled_time(guest, name):
    (row,) = (row for row in report(guest.folder / name, "cpu", "--by", "cgroup") if row["cgroup"] == "/job")
    around_s = float(guest.text(f"{name}.after")) - float(guest.text(f"{name}.before"))
    queued_s = sum(thread.time_in_s("[runnable]") for thread in guest.trace(name).threads)
    assert float(row["throttled_s"]) <= around_s
    assert float(row["throttled_s"]) == pytest.approx(queued_s, rel=0.25)


@on_both_versions("user")
def test_throttled_time_is_the_kernels(guest, case):
    assert_throttled_time(guest, case)


@V2
def test_sysstat_does_not_double_it(guest):
    assert_throttled_time(guest, "both")


@V2
def test_a_user_of_a_shared_node_learns_only_of_the_own_job(guest):
    own, shared = (guest.folder / f"for-user-{name}" for name in ("job", "leaf"))
    assert list(queueing(own)) == ["cgroup throttling"]
    found = series_of(contract.load(shared), by_default=True)
    assert {name for name, _ in found} == {"cpuset::cpus", "cpuset::quotas_known"}
    assert "cgroup throttling" in caption(shared, "advice")
