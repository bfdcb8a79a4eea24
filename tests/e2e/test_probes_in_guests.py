"""Kernel functions, and uprobes on kernels whose links and trampolines differ from this machine's."""

import re

from guests import Scenario
from probing import PROBED_FUNCTIONS, calls, check_hazards, check_markers, check_probed, column, entries
from recording import parse_facts

COPY = "dd if=/dev/zero of=/dev/null count=37 bs=4099 status=none"
KERNEL = Scenario(
    f"""
    quick='--no-filter --no-instruction-sampling'
    record few -v $quick --kprobe read_zero --kprobe ' vfs_write ' -- {COPY}
    modprobe null_blk
    record many -v $quick --kprobe 'vfs_*' --kprobe read_zero --kprobe null-blk:null_queue_rq -- \
        sh -c '{COPY}; dd if=/dev/nullb0 of=/dev/null count=11 bs=4096 iflag=direct status=none'
    attempt misspelt "$TRACER" --kprobe vfs_wirte -- true
    attempt all "$TRACER" --kprobe '*' -- true
    """
)
OPTIONS = " ".join(f"--uprobe 'probed:{glob}'" for glob in PROBED_FUNCTIONS)
USER = Scenario(
    f"""
    cp $WORKLOADS/{{probed,hazards,markers}} .
    record plain -v -m 32M --no-filter {OPTIONS} -- ./probed
    record mixed --no-filter --no-instruction-sampling \
        --uprobe 'hazards:h_*' --usdt 'markers:shop:*' -- sh -c './hazards; ./markers'
    rm probed hazards markers
    """,
    slow=True,
)
# The library exists under this path only in the process's own mount namespace.
CONTAINED = Scenario(
    """
    mkdir /tmp/contained
    mkfifo /tmp/contained.gate
    unshare --mount --pid --fork sh -c "mount -t tmpfs none /tmp/contained
        cp $WORKLOADS/../fixtures/probes/* /tmp/contained
        exec /tmp/contained/host /tmp/contained/libplugin.so.2" <>/tmp/contained.gate >host.out &
    target=$!
    until grep -qs loaded host.out; do sleep 0.2; done
    attach trace --no-instruction-sampling \
        --uprobe /tmp/contained/libplugin.so.2:plugin_first --uprobe plugin:plugin_pick -p $target
    echo >/tmp/contained.gate
    finish trace
    """,
    slow=True,
)


def check_copy(trace):
    assert [call.attributes["result"] for call in calls(trace, "read_zero")] == [4099] * 37
    for entry in entries(trace, "read_zero"):
        assert entry.stack[-3:] == ("ksys_read", "vfs_read", "read_zero")
        assert entry.stack.count("vfs_read") == 1
        assert "read" in entry.stack
        assert not any("bpf" in name or "ftrace" in name for name in entry.stack)
    assert not column(trace, "unfinished")


@KERNEL
def test_a_few_global_kernel_functions_go_by_fentry(guest):
    assert "1 by fentry, 1 by kprobes" in guest.result("few").stderr
    assert {entry.stack[-2:] for entry in entries(guest.trace("few"), "vfs_write")} == {
        ("ksys_write", "vfs_write")
    }
    assert column(guest.trace("few")) == {"read_zero": 37, "vfs_write": 37}
    check_copy(guest.trace("few"))


@KERNEL
def test_many_kernel_and_module_functions_go_by_kprobes(guest):
    assert re.search(r"0 by fentry, \d\d+ by kprobes", guest.result("many").stderr)
    counted = column(guest.trace("many"))
    assert (counted["vfs_write"], counted["null_queue_rq"]) == (37 + 11, 11)
    check_copy(guest.trace("many"))


@KERNEL
def test_useless_kernel_globs_are_explained(guest):
    assert "Did you mean vfs_write" in guest.result("misspelt").stderr
    assert "the limit is 1000" in guest.result("all").stderr


@USER
def test_return_probes_leave_counts_and_samples_whole(guest):
    result, trace = guest.result("plain"), guest.trace("plain")
    assert "with return probes" in result.stderr
    check_probed(trace, result.facts)
    inside = [sample.stack for sample in trace.samples if "spin_inside" in sample.stack]
    assert {stack[3:6] for stack in inside} == {("main", "spin", "spin_inside")}


@USER
def test_hazards_and_markers(guest):
    check_hazards(guest.trace("mixed"), parse_facts(guest.text("mixed.out")))
    check_markers(guest.trace("mixed"))


@CONTAINED
def test_a_containers_library_is_found_by_its_own_path(guest):
    assert column(guest.trace()) == {"plugin_first": 40, "plugin_pick": 30}
