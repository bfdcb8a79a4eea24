"""No journal and no archive tells where the kernel lies, and kernel frames keep their names and offsets."""

import re
import signal
from collections import Counter
from pathlib import Path
from subprocess import PIPE

import contract
import journals
from guests import Scenario
from puppets import wait_for_checkpoints
from recording import WORKLOADS
from traces import leaves

STACK_KINDS = (journals.ENTRY_SYMBOL, journals.ENTRY_SAMPLE, journals.ENTRY_WAIT_STACK)


def is_kernel_address(number):
    return 0xFF << 56 <= number % (1 << 64) < (1 << 64) - (1 << 27)


def assert_journal_has_no_address(path):
    kinds = Counter()
    for entry in journals.entries(path):
        kinds[entry.kind] += 1
        numbers = entry.fields + [journals.unzigzag(f) for f in entry.fields if entry.kind in STACK_KINDS]
        # A build ID may be any number.
        assert entry.kind == journals.ENTRY_BINARY or not any(map(is_kernel_address, numbers)), entry
    assert kinds[journals.ENTRY_SYMBOL] > 10000 and kinds[journals.ENTRY_SAMPLE], kinds


def assert_archive_has_no_address(trace):
    offsets = [item.value for item in trace.definitions.calling_context_properties]
    assert max(offsets, default=0) < 1 << 32
    assert not [text.name for text in trace.definitions.strings if re.search("ffff[0-9a-f]{12}", text.name)]


def count_true_offsets(trace, kallsyms, module):
    """Of the leaves in that module; fails unless each lies in the function that kallsyms has there."""
    lines = [line.split() for line in kallsyms.splitlines()]
    code = [(int(w[0], 16), w[2]) for w in lines if w[1] in "tTwW" and (w[3:] or ["[kernel]"]) == [module]]
    code = sorted(label for label in code if not label[1].startswith("__pfx_"))
    ends = {start: end for (start, _), (end, _) in zip(code, [*code[1:], (1 << 64, "")], strict=True)}
    extents = {}
    for start, name in code:
        extents.setdefault(name.split(".")[0], []).append(range(start - code[0][0], ends[start] - code[0][0]))
    offsets = {item.calling_context: item.value for item in trace.definitions.calling_context_properties}
    inside = [s for s in trace.samples if s.frames[-1].binary == module and s.leaf in extents]
    for sample in inside:
        assert any(offsets[sample.context] in extent for extent in extents[sample.leaf]), sample.leaf
    return len(inside)


def test_a_killed_recording_leaves_no_address(tracer):
    work = f"dd if=/dev/zero of=/dev/null count=300000; {WORKLOADS}/bpf_filter; sleep 0.1; echo done; cat"
    recording = tracer.start("--off-cpu", "--", "sh", "-c", work, stdin=PIPE).wait_for_output("done")
    wait_for_checkpoints(recording.output)
    recording.process.send_signal(signal.SIGKILL)
    recording.wait()
    assert_journal_has_no_address(recording.output / "journal")

    assert tracer.run("recover", recording.output).status == 0
    trace = contract.load(recording.output)
    assert_archive_has_no_address(trace)
    assert any("vfs_read" in sample.stack for sample in trace.process("dd").samples)
    assert count_true_offsets(trace, Path("/proc/kallsyms").read_text(), "[kernel]") > 20


JOB = Scenario(
    """
    job=/sys/fs/cgroup/addresses
    mkdir $job
    install -d -o nobody home
    cp $WORKLOADS/bpf_filter /tmp/bpf_filter
    as_job() {
        sh -c 'echo 0 >$0/cgroup.procs; exec "$@"' $job setpriv --reuid=65534 --regid=65534 --clear-groups \\
            --inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon "$@"
    }
    attach home/run --cgroup $job --for-user nobody --rotate 10m --max-size 8M --dwarf none -F 499 --off-cpu
    modprobe null_blk nr_devices=1 irqmode=0
    chmod 666 /dev/nullb0
    as_job dd if=/dev/nullb0 of=/dev/null iflag=direct count=10000
    as_job /tmp/bpf_filter
    grep -F '[null_blk]' /proc/kallsyms >kallsyms
    journal=$(echo home/run/*/journal)
    for _ in 1 2 3; do
        touch /tmp/seen
        sleep 0.5
        until [[ $journal -nt /tmp/seen ]]; do sleep 0.2; done
    done
    kill -KILL $recorder
    wait $recorder || true
    stat -c %U $journal >owner
    cp $journal journal
    $TRACER recover ${journal%/*}
    mv ${journal%/*} trace
    chown -R root .
    rmdir $job
    """
)


@JOB
def test_for_user_gives_away_no_address_of_a_module_or_a_bpf_program(guest):
    assert guest.text("owner") == "nobody\n"
    assert_journal_has_no_address(guest.folder / "journal")
    trace = guest.trace()
    assert_archive_has_no_address(trace)
    assert any("null_queue_rq" in sample.stack for sample in trace.samples), leaves(trace.samples)
    assert count_true_offsets(trace, guest.text("kallsyms"), "[null_blk]") > 0
    assert sum(re.fullmatch("bpf_prog_.*_counting", s.leaf) is not None for s in trace.samples) >= 10


POINTERS = Scenario(
    "record trace --dwarf none --no-instruction-sampling --no-filter --max-overhead 100 "
    "--kprobe getname_flags --kprobe do_sys_openat2 -- sh -c 'cat /dev/null /missing || true'",
    slow=True,
)


@POINTERS
def test_a_kernel_function_that_returns_a_pointer_has_no_result(guest):
    thread = guest.trace().process("cat").threads[0]
    assert {"result" in call.attributes for call in thread.calls("getname_flags")} == {False}
    assert -2 in [call.attributes["result"] for call in thread.calls("do_sys_openat2")]
