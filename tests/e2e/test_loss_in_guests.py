"""Losses and leftovers that only a whole machine can show."""

import re

from otf2 import events

from expectations import assert_whole
from guests import Scenario
from traces import leaves

# The loop device's file is the disk. A copy of it lacks whatever the file system above has not yet written.
POWER_CUT = Scenario(
    """
    modprobe -a loop ext4 crc32c_generic
    echo 0 >/proc/sys/vm/dirty_writeback_centisecs
    mkdir /tmp/before /tmp/after
    truncate -s 64M /tmp/disk
    mkfs.ext4 -q /tmp/disk
    mount -o loop,commit=600,data=writeback /tmp/disk /tmp/before
    cp "$WORKLOADS/puppet" .
    mkfifo /tmp/orders
    "$TRACER" -o /tmp/before/trace -e page-faults:u -c 1 -- ./puppet <>/tmp/orders >answers &
    echo faults 300 >/tmp/orders
    until grep -q faults answers; do sleep 0.2; done
    echo never synced >/tmp/before/control
    sleep 10
    kill -STOP $!
    sleep 1
    cp /tmp/disk /tmp/disk.cut
    kill -KILL $!
    rm puppet
    mount -o loop /tmp/disk.cut /tmp/after
    cat /tmp/after/control >control || true
    "$TRACER" recover /tmp/after/trace
    cp -r /tmp/after/trace .
    """,
    last=1,
    slow=True,
)
THROTTLING = Scenario(
    """
    limit=/proc/sys/kernel/perf_event_max_sample_rate
    trap "echo $(<$limit) >$limit" EXIT
    echo 250 >$limit
    record trace -e cpu-clock -c 500000 --call-graph=fp -- "$WORKLOADS/split" 1
    attempt report "$TRACER" report trace
    """,
    slow=True,
)
LEFTOVERS = Scenario(
    """
    inventory() {
        for kind in prog map link perf; do bpftool $kind show; done
        cat /proc/self/mountinfo
    }
    # The kernel frees BPF objects a moment after their last user.
    settle() {
        for _ in {1..50}; do
            inventory >"$1"
            if cmp -s before "$1"; then break; fi
            sleep 0.2
        done
    }
    inventory >before
    attach killed -a -e sched:sched_process_fork -c 1
    inventory >during
    kill -KILL $recorder
    wait $recorder || true
    settle after_kill
    record normal -e sched:sched_process_fork -c 1 -- true
    settle after_end
    attempt failed "$TRACER" -o failed -- /no/such/program
    settle after_failure
    """,
    slow=True,
)
CPUS = 64
CROWD_FAULTS = 50
MANY_CPUS = Scenario(
    f"""
    echo crowd {CPUS} >orders
    record job -v -e page-faults:u -c 1 -- "$WORKLOADS/puppet" <orders
    record system -v -a -F 10 -- "$WORKLOADS/puppet" <orders
    """,
    slow=True,
    options=("--cpus", str(CPUS), "--memory", "2G"),
)


@POWER_CUT
def test_a_power_cut_leaves_a_journal_to_recover(guest):
    assert guest.text("control") == "", "the cut spared data that was never synced"
    assert guest.trace().properties["COMPLETE"] == "false"
    assert leaves(guest.trace().samples)["touch_page"] == 300


@THROTTLING
def test_throttling_is_counted_marked_and_explained(guest):
    trace = guest.trace()
    count = int(trace.properties["THROTTLED"])
    assert count > 0 and trace.lost_records == 0
    assert trace.thread("split").events_of(events.MeasurementOnOff)
    for name in ("trace", "report"):
        assert re.search(rf"(?s)throttled sampling {count} times.*aise -c", guest.result(name).stderr)
        assert "-F" not in guest.result(name).stderr


@LEFTOVERS
def test_the_machine_is_left_as_it_was(guest):
    assert "task_switched" in guest.text("during")
    assert guest.result("failed").status == 127
    for name in ("after_kill", "after_end", "after_failure"):
        assert guest.text(name) == guest.text("before"), name


@MANY_CPUS
def test_nothing_is_lost_on_64_cpus(guest):
    crowds = {}
    for name in ("job", "system"):
        assert_whole(guest.trace(name))
        assert int(re.search(r"read by (\d+) threads", guest.result(name).stderr)[1]) > 1
        process = guest.trace(name).process("puppet")
        crowds[name] = [thread for thread in process.threads if thread is not process.main_thread]
        assert sorted(thread.cpus[-1] for thread in crowds[name]) == list(range(CPUS))
    for thread in crowds["job"]:
        stacks = [sample.stack[-2:] for sample in thread.samples]
        assert stacks.count(("fault_with", "touch_page")) == CROWD_FAULTS
    for thread in crowds["system"]:
        turns = guest.trace("system").cpus[thread.cpus[-1]].intervals
        assert f"puppet ({thread.tid})" in {turn.name for turn in turns}
