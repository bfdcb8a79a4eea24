"""Recording through plain perf events, with two capabilities, and from a file that has capabilities."""

import os
import re
import signal
import subprocess

import pytest

import contract
from expectations import FAMILY, assert_refusal, assert_split, assert_whole, during
from guests import Scenario
from puppets import Puppet
from recording import CHECKOUT, PRELOAD, PROGRAM, WORKLOADS, wait_until
from series import series_of
from traces import leaves, share
from unprivileged import PARANOIA, TWO_CAPABILITIES, needs_plain_events

pytestmark = needs_plain_events

# Few and small samples: a recorder that has to wait for a CPU then loses none.
GENTLY = ("-F", 250, "--stack-size", "4K")
FAULTS = ("-e", "page-faults", "-c", 1)
ONLY_THE_ALLOWANCE = ("prlimit", "--memlock=0")


def assert_family(trace, facts):
    assert facts.keys() == set(FAMILY)
    assert {thread.tid for thread in trace.threads} == {member["tid"] for member in facts.values()}
    for name, member in facts.items():
        thread = trace.thread(member["tid"])
        assert (thread.pid, thread.location.name) == (member["pid"], f"{name} ({member['tid']})")
        assert any("live" in sample.stack for sample in thread.samples), name
        assert thread.exit_status is None
        if "child" in name:
            assert thread.location.group.creating_location_group.name.endswith(f"({member['ppid']})")
    assert trace.thread("new-thread").creator is trace.thread("family")


def test_a_command_is_sampled_with_whole_stacks(user):
    result = user.record(*GENTLY, "--", WORKLOADS / "split", 0.8)
    assert_whole(result.trace)
    assert_split(result.trace.samples, tolerance=0.1)
    (thread,) = result.trace.threads
    assert (thread.comm, thread.parameters("exec")) == ("split", [str(user.folder / "split")])
    (line,) = (line.removeprefix("bpftrace-otf2: ") for line in result.stderr.splitlines() if "BPF" in line)
    assert "without BPF" in line and "CAP_BPF" in line and ("in the kernel" in line) == (PARANOIA == 2)
    assert line in user.run("report", result.trace.directory).stderr


def test_descendants_are_followed_and_the_status_is_the_commands(user):
    result = user.record(*GENTLY, "--", WORKLOADS / "family", 0.05)
    assert_family(result.trace, result.facts)
    assert user.record("--", WORKLOADS / "thread_exec", "sh", "-c", "exit 7", status=7).trace.process("sh")


def test_a_running_process_is_recorded_with_its_threads_and_descendants(user):
    family = user.workload("family", 0.05)
    recording = user.attach(*GENTLY, "-p", family.pid)
    family.go()
    facts = family.facts()
    assert_family(recording.finish().trace, facts)


def test_each_wait_is_one_interval(user):
    result = user.record("--no-instruction-sampling", "--", WORKLOADS / "scheduling")
    assert_whole(result.trace)
    for name in ("nap", "listen", "block"):
        phase = result.facts[name]
        assert len(during(phase, result.trace.thread(phase["tid"]).states("[sleeping]"))) == phase["waits"]
    rival = result.facts["rival"]
    assert len(during(rival, result.trace.thread(rival["tid"]).states("[runnable]"))) >= rival["preemptions"]


def test_every_sample_is_kept_or_counted_within_the_allowance(user):
    puppet = Puppet(user, *FAULTS, "--no-process-recording", prefix=ONLY_THE_ALLOWANCE)
    puppet.do("faults", 1)
    puppet.wait_for_checkpoints(1)
    # Nothing follows the loss that could report it.
    with puppet.recorder_stopped():
        phase = puppet.do("faults", 5000)
    puppet.recorder.send_signal(signal.SIGTERM)
    result = puppet.recording.finish(128 + signal.SIGTERM)
    kept = len(during(phase, result.trace.samples, lambda sample: sample.time))
    # Those of the program's start may be lost too.
    assert kept > 0 and 5000 <= kept + result.trace.lost_records <= 5200
    assert f"lost {result.trace.lost_records} samples" in result.stderr


def test_threads_are_found_again_after_reports_were_lost(user):
    puppet = Puppet(user, *FAULTS, "--stack-size", "1K", "-m", "256K")
    with puppet.recorder_stopped():
        puppet.do("threads", 3000)
    puppet.wait_for_checkpoints(2)
    phase = puppet.do("faults", 20)
    trace = puppet.dismiss().finish().trace
    assert trace.lost_records > 0
    assert leaves(during(phase, trace.samples, lambda sample: sample.time))["touch_page"] == 20
    assert [thread.tid for thread in trace.threads if thread.end > phase["start_ns"]] == [puppet.pid]


def test_a_killed_recording_is_recovered(user):
    puppet = Puppet(user, *FAULTS, "--stack-size", "1K")
    puppet.do("faults", 100)
    puppet.wait_for_checkpoints()
    puppet.kill_recorder()
    assert user.run("recover", puppet.output).status == 0
    assert leaves(contract.load(puppet.output).samples)["touch_page"] == 100


def test_delay_and_rotation(user):
    target = user.workload("split", 600)
    target.go()
    recording = user.attach(*GENTLY, "-p", target.pid, "--delay", 0.1, "--rotate", 1)
    wait_until(lambda: len(list(recording.output.glob("*/traces.otf2"))) >= 2, "two intervals")
    recording.process.send_signal(signal.SIGINT)
    assert recording.wait().status == 0
    traces = [contract.load(anchor.parent) for anchor in recording.output.glob("*/traces.otf2")]
    assert {thread.tid for trace in traces for thread in trace.threads} == {target.pid}
    assert share([sample for trace in traces for sample in trace.samples], lambda s: "main" in s.stack) > 0.9


def test_polled_values_need_no_bpf(user):
    result = user.record("--sysstat", "-i", 20, "--", "sleep", 0.1)
    assert any("memory" in name for name, _ in series_of(result.trace))
    assert "process statistics" in result.stderr


@pytest.mark.parametrize(
    "options",
    ["-a", "--posix-io", "--off-cpu", "--syscall all", "-E page-faults", "--sysstat=processes", "--irq"],
)
def test_what_needs_bpf_is_refused(user, options):
    result = user.run("-o", "trace", *options.split(), "--", "touch", "ran")
    assert_refusal(result, 1, options.split()[0], "CAP_BPF", "sudo")
    assert set(os.listdir(user.folder)) == {PROGRAM.name, PRELOAD.name}


def test_another_users_process_is_refused(user, tracer):
    target = tracer.workload("split", 0)
    assert_refusal(user.run("-o", "trace", "-p", target.pid), 1, str(target.pid), "another user")
    assert set(os.listdir(user.folder)) == {PROGRAM.name, PRELOAD.name}


def test_two_capabilities_record_with_bpf(user):
    user.privileges = TWO_CAPABILITIES
    options = ("--syscall", "all", "--off-cpu", "-E", "page-faults", "--sysstat=processes")
    result = user.record(*options, "--", WORKLOADS / "split", 0.05)
    (thread,) = result.trace.threads
    assert "without BPF" not in result.stderr
    assert thread.exit_status == 0 and thread.calls("write") and thread.metric("page-faults")
    assert any("work" in sample.stack for sample in thread.samples)


def set_capabilities(user, names="cap_bpf,cap_perfmon"):
    # The folder is closed to all but its user.
    subprocess.run(["setcap", f"{names}+ep", user.copy(PROGRAM)], check=True)
    if os.statvfs(user.folder).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")


def test_a_file_with_capabilities_reads_archives_without_them(user, tracer):
    set_capabilities(user, "cap_bpf,cap_perfmon,cap_dac_read_search")
    roots = tracer.record("--", "true").trace.directory
    assert_refusal(user.run("report", roots), 1, "permission denied")
    assert user.run("report", user.record("--off-cpu", "--", "true").trace.directory).status == 0


def test_a_file_with_capabilities_gives_none_to_a_plugin_or_the_command(user):
    set_capabilities(user)
    sources = [
        CHECKOUT / "examples/loadavg_plugin.c",
        CHECKOUT / "tests/fixtures/plugins/tell_capabilities.c",
    ]
    library = user.folder / "libloadavg_plugin.so"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{CHECKOUT}/user", "-o", library, *sources], check=True)
    env = {"SCOREP_METRIC_PLUGINS": "loadavg_plugin", "SCOREP_METRIC_LOADAVG_PLUGIN": "*"}
    command = ("--", "grep", "CapPrm", "/proc/self/status")
    result = user.record("--plugin-path", user.folder, "--off-cpu", *command, env=env)
    assert "when loaded: permitted 0, effective 0" in result.stderr
    assert int(result.stdout.split()[1], 16) == 0
    assert series_of(result.trace)


def test_a_file_with_capabilities_gives_none_to_a_sandbox(user):
    set_capabilities(user)
    siblings = "for pid in $(pgrep -P $PPID '^otf2-s'); do grep -E '^(Name|CapPrm)' /proc/$pid/status; done"
    script = f"until pgrep -P $PPID -x otf2-sandbox >/dev/null; do sleep 0.05; done; {siblings}"
    found = re.findall(
        r"Name:\s+(\S+)\nCapPrm:\s+(\S+)", user.record("--off-cpu", "--", "sh", "-c", script).stdout
    )
    assert {(name, int(held, 16)) for name, held in found} == {("otf2-spawner", 0), ("otf2-sandbox", 0)}


PARANOID_LEVELS = Scenario(
    """
    cp "$TRACER" "$WORKLOADS/split" "$WORKLOADS/scheduling" /tmp
    chmod 777 .
    as_user="setpriv --reuid=1234 --regid=1234 --clear-groups"
    level=/proc/sys/kernel/perf_event_paranoid
    trap "echo $(<$level) >$level" EXIT
    echo 3 >$level
    attempt three $as_user /tmp/bpftrace-otf2 -o three -- true
    attempt doctor $as_user /tmp/bpftrace-otf2 doctor
    echo 2 >$level
    attempt two $as_user /tmp/bpftrace-otf2 -o two -F 200 -- /tmp/split 1
    attempt waits $as_user /tmp/bpftrace-otf2 -o waits --no-instruction-sampling -- /tmp/scheduling
    attempt switches $as_user /tmp/bpftrace-otf2 -o switches -e context-switches -- true
    echo 1 >$level
    attempt one $as_user /tmp/bpftrace-otf2 -o one -F 200 -- dd if=/dev/zero of=/dev/null bs=1M count=500
    rm /tmp/bpftrace-otf2 /tmp/split /tmp/scheduling
    """,
    slow=True,
)


@PARANOID_LEVELS
def test_debians_paranoid_level_forbids_it(guest):
    assert_refusal(guest.result("three"), 1, "CAP_BPF", "perf_event_paranoid is 3")
    assert guest.result("doctor").status == 1


@PARANOID_LEVELS
def test_the_usual_level_leaves_the_kernel_out(guest):
    assert_split(guest.trace("two").samples, tolerance=0.1)
    assert not [frame for sample in guest.trace("two").samples for frame in sample.frames if frame.in_kernel]
    assert_refusal(guest.result("switches"), 1, "context-switches", "perf_event_paranoid")
    nap = guest.result("waits").facts["nap"]
    assert len(during(nap, guest.trace("waits").thread(nap["tid"]).states("[sleeping]"))) == nap["waits"]


@PARANOID_LEVELS
def test_a_lower_level_has_kernel_frames_below_the_users(guest):
    reading = [sample for sample in guest.trace("one").samples if "vfs_read" in sample.stack]
    assert share(reading, lambda sample: "__libc_start_main" in sample.stack) > 0.9
    assert "samples in the kernel" not in guest.result("one").stderr


ONLY_TWO_CAPABILITIES = Scenario(
    f"""
    cp "$TRACER" "$WORKLOADS/split" .
    chmod 777 .
    capable() {{
        attempt "$1" setpriv --reuid=1234 --regid=1234 --clear-groups {" ".join(TWO_CAPABILITIES)} \\
            ./bpftrace-otf2 "${{@:2}}"
    }}
    level=/proc/sys/kernel/perf_event_paranoid
    trap "echo $(<$level) >$level" EXIT
    echo 3 >$level
    capable bare -o bare --no-instruction-sampling -s write --no-call-stacks -- ./split 0.1
    capable stacks -o stacks --no-instruction-sampling -s write -- ./split 0.1
    echo 2 >$level
    mkdir /sys/fs/cgroup/roots
    ./split 600 &
    echo $! | tee roots >/sys/fs/cgroup/roots/cgroup.procs
    capable all -o all -F 100 -a --block-io --irq --idle --posix-io -s write -- ./split 0.2
    capable group -o group -F 100 --cgroup /sys/fs/cgroup/roots -d 0.5
    capable top top -F 100 -a -n 1 --view threads --limit 0
    kill $!
    wait
    rmdir /sys/fs/cgroup/roots
    capable probe -o probe -F 100 --uprobe ./split:work -- ./split 0.1
    rm bpftrace-otf2 split
    """,
    slow=True,
)


@ONLY_TWO_CAPABILITIES
def test_two_capabilities_record_every_target(guest):
    roots, own = int(guest.text("roots")), guest.result("all").facts["split"]["pid"]
    assert [guest.result(name).status for name in ("all", "group", "top")] == [0, 0, 0]
    everything = guest.trace("all")
    assert everything.thread(roots).samples and everything.thread(own).calls("write")
    assert any("work" in sample.stack for sample in everything.thread(own).samples)
    assert [thread.tid for thread in guest.trace("group").threads if thread.samples] == [roots]
    assert re.search(rf" {roots} +{roots} +split ", guest.result("top").stdout)


@ONLY_TWO_CAPABILITIES
def test_two_capabilities_probe_where_the_kernel_allows_it(guest):
    if guest.kernel == "6.1":
        assert guest.result("probe").status == 1 and "CAP_SYS_ADMIN" in guest.result("probe").stderr
    else:
        assert len(guest.trace("probe").thread("split").calls("work")) == 1


@ONLY_TWO_CAPABILITIES
def test_two_capabilities_record_what_needs_no_perf_events_at_debians_level(guest):
    assert_whole(guest.trace("bare"))
    thread = guest.trace("bare").thread("split")
    assert len(thread.calls("write")) == 1 and thread.cpu_s > 0 and thread.exit_status == 0
    assert_refusal(guest.result("stacks"), 1, "perf_event_paranoid", "--no-call-stacks")
