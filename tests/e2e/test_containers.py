"""The manifests in deploy/, as OCI containers under crun. Only guests can run them."""

import csv
import io

import pytest

from building import run
from containers import APP_UID, LAYOUTS, PAUSE, app, bind, container_id, scenario, tracer_from
from expectations import assert_refusal, assert_whole
from recording import PROGRAM
from traces import leaves, share

SIDECAR = tracer_from("sidecar.yaml")
DAEMON = tracer_from("daemonset.yaml")
FOR_THE_SANDBOX = {"SETUID", "SETGID", "KILL"}
CAPABILITIES = sorted(SIDECAR.capabilities - FOR_THE_SANDBOX)
# IPC_LOCK is essential from a node's second tracer on. In this order the one without DAC_OVERRIDE is first.
ESSENTIAL = ("BPF", "PERFMON", "IPC_LOCK")
HANDLERS = {"native_handler", "generated_handler"}
# The files of a process that already ran are opened only when its first sample is read.
ALREADY_RUNNING_S = 2.5


def recording_of(container):
    return DAEMON.with_arguments("--container", container, "-F", "99", "-o", f"{DAEMON.volume}/trace")


def spelled(layout):
    """Each of the ways in which people have an id."""
    whole = container_id(layout)
    return {"docker": whole[:12], "containerd": f"containerd://{whole}", "crio": whole.upper()}.get(
        layout.partition("-")[0], whole
    )


POD = scenario(
    PAUSE.start("pause"),
    app(ALREADY_RUNNING_S, gated=True, pid_namespace="pod").start("early"),
    "await early ready",
    app(0.2, gated=True).start("stranger"),
    SIDECAR.record("tracer"),
    "release stranger; release early; remove stranger; remove early",
    app(0.7, pid_namespace="pod").start("late"),
    "remove late",
    "terminate tracer",
    slow=False,
)
RESTARTS = scenario(
    PAUSE.start("pause"),
    SIDECAR.record("tracer"),
    *(f"{app(0.7, pid_namespace='pod').start(name)}\nremove {name}" for name in ("first", "second")),
    app(600, gated=True, pid_namespace="pod").start("killed"),
    "await killed ready; release killed; sleep 2; crun kill $$.killed KILL; remove killed",
    "terminate tracer",
)
FEWER_CAPABILITIES = scenario(
    PAUSE.start("pause"),
    app(ALREADY_RUNNING_S, gated=True, pid_namespace="pod").start("app"),
    *(
        f"{container.start(name)}\nremove {name}" if name in ESSENTIAL else container.record(name)
        for name in CAPABILITIES
        for container in [SIDECAR.but(capabilities=SIDECAR.capabilities - {name})]
    ),
    "release app; remove app",
    *(f"terminate {name}" for name in CAPABILITIES if name not in ESSENTIAL),
)
PARANOID = scenario(
    "echo 3 >$paranoid",
    PAUSE.start("pause"),
    SIDECAR.start("refused"),
    "remove refused",
    SIDECAR.but(capabilities=SIDECAR.capabilities | {"SYS_ADMIN"}).record("tracer"),
    app(0.7, pid_namespace="pod").start("app"),
    "remove app; terminate tracer",
)
HIDDEN = scenario(
    PAUSE.start("pause"),
    tracer_from("sidecar.yaml", without="shareProcessNamespace").start("sidecar"),
    tracer_from("daemonset.yaml", without="hostPID").start("daemon"),
    recording_of(container_id("pause")).but(pid_namespace="own").start("one"),
    "remove sidecar; remove daemon; remove one",
)
LEAVES_ORPHANS = "for _ in 1 2 3; do (/dev/busybox sleep 0.2 &); done; echo left; exec /dev/busybox sleep 600"
FIRST_PROCESS = scenario(
    SIDECAR.with_arguments(*SIDECAR.command[1:], "--", "/dev/busybox", "sh", "-c", LEAVES_ORPHANS)
    .but(pid_namespace="own", mounts=(bind("/run/busybox", "/dev/busybox"),))
    .start("tracer"),
    "await tracer left",
    "grep NSpid /proc/$(<tracer.pid)/status >pids",
    # A zombie stays a child until it is reaped. The sandboxes and their spawner stay too.
    "until [[ $(ps -o comm= --ppid $(<tracer.pid) | grep -cv ^otf2-) == 1 ]]; do sleep 0.2; done",
    "terminate tracer",
)
MONITOR = "/machine.slice/libpod-conmon-{}.scope"
NODE = scenario(
    app(ALREADY_RUNNING_S, gated=True).start("early"),
    "await early ready",
    DAEMON.record("tracer"),
    "release early; remove early",
    *(f"{app(0.5).start(layout, layout)}\nremove {layout}" for layout in LAYOUTS),
    app(0.1).start("monitor", MONITOR),
    "remove monitor",
    '"$WORKLOADS/split" 0.5 >outside',
    "terminate tracer",
)
# A scenario each: tracers that run together overwhelm an emulated guest.
ONE_IN = {
    layout: scenario(
        app(ALREADY_RUNNING_S, gated=True).start(layout, layout),
        f"await {layout} ready",
        recording_of(spelled(layout)).record("tracer"),
        app(0.05).start("neighbour", layout),
        f"release {layout}; remove {layout}; remove neighbour; terminate tracer",
    )
    for layout in LAYOUTS
}
SAME_ID_AGAIN = scenario(
    app(ALREADY_RUNNING_S, gated=True).start("first", "docker-systemd"),
    "await first ready",
    recording_of(container_id("first")).record("tracer"),
    "release first; remove first",
    app(1).start("second", "docker-systemd", identity="first"),
    "remove second; remove tracer",
)


def archives(guest, name="tracer", status=0):
    """All that the container left in its volume. A slow guest may have reached a rotation."""
    result = guest.result(name)
    assert result.status == status, result.stderr
    traces = [guest.trace(f"{name}/{path.name}") for path in sorted((guest.folder / name).glob("[!.]*/"))]
    assert traces
    for trace in traces:
        assert_whole(trace)
    return traces


def threads_of(traces, pid):
    threads = [thread for trace in traces for thread in trace.threads if thread.pid == pid]
    assert threads, f"no process {pid}"
    return threads


def samples_of(traces, pid):
    return [sample for thread in threads_of(traces, pid) for sample in thread.samples]


def pid_inside(guest, name):
    facts = guest.result(name).facts["service"]
    assert facts["uid"] == APP_UID
    return facts["pid"]


def pid_outside(guest, name):
    return int(guest.text(f"{name}.pid"))


def labels(traces, pid):
    return {thread.attributes.get("container") for thread in threads_of(traces, pid)}


def service_pids(traces):
    return {thread.pid for trace in traces for thread in trace.threads if "service" in thread.location.name}


def assert_named(samples):
    """From the app's own program, C library and perf map, none of which the tracer's image has."""
    assert leaves(samples).keys() >= HANDLERS
    for sample in samples:
        if sample.leaf == "native_handler":
            assert sample.stack[0] == "_start" and sample.stack[-3:-1] == ("main", "serve")
            assert "__libc_start_main" in sample.stack


def named_in_kernel(samples):
    frames = [frame for sample in samples for frame in sample.frames if frame.binary == "[kernel]"]
    return share(frames, lambda frame: frame.name != "[unknown]")


def test_both_manifests_ask_for_the_capabilities_that_are_tested():
    assert DAEMON.capabilities == SIDECAR.capabilities
    assert SIDECAR.capabilities == {*ESSENTIAL, *FOR_THE_SANDBOX, "SYS_PTRACE", "DAC_OVERRIDE", "SYSLOG"}


@POD
@pytest.mark.parametrize("name", ["early", "late"])
def test_sidecar_names_and_numbers_an_app_as_its_pod_does(guest, name):
    traces, pid = archives(guest), pid_inside(guest, name)
    assert pid != pid_outside(guest, name)
    assert_named(samples_of(traces, pid))
    assert named_in_kernel(samples_of(traces, pid)) > 0.9
    assert labels(traces, pid) == {container_id(name)}


@POD
def test_sidecar_records_its_pod_and_nothing_else(guest):
    traces = archives(guest)
    assert service_pids(traces) == {pid_inside(guest, "early"), pid_inside(guest, "late")}
    assert labels(traces, 1) == {container_id("pause")}
    assert not [thread for trace in traces for thread in trace.threads if thread.comm == "bpftrace-otf2"]


@RESTARTS
def test_sidecar_follows_containers_that_restart_and_vanish(guest):
    traces = archives(guest)
    ended = {pid_inside(guest, name): name for name in ("first", "second")}
    (killed,) = service_pids(traces) - ended.keys()
    for pid, name in (ended | {killed: "killed"}).items():
        assert_named(samples_of(traces, pid))
        assert labels(traces, pid) == {container_id(name)}


@FEWER_CAPABILITIES
@pytest.mark.parametrize("name", ESSENTIAL)
def test_without_an_essential_capability_it_is_named(guest, name):
    assert_refusal(guest.result(name), 1, "Add CAP_IPC_LOCK" if name == "IPC_LOCK" else f"lacks CAP_{name}.")


@FEWER_CAPABILITIES
@pytest.mark.parametrize(
    ("name", "handlers", "kernel"),
    [("SYS_PTRACE", set(), True), ("DAC_OVERRIDE", HANDLERS, True), ("SYSLOG", HANDLERS, False)],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_without_another_capability_only_its_names_are_missing(guest, name, handlers, kernel):
    samples = samples_of(archives(guest, name), pid_inside(guest, "app"))
    assert leaves(samples).keys() & HANDLERS == handlers
    assert (named_in_kernel(samples) > 0) == kernel


@PARANOID
def test_debians_paranoid_level_takes_sys_admin(guest):
    assert_refusal(guest.result("refused"), 1, "perf_event_paranoid", "CAP_SYS_ADMIN")
    assert_named(samples_of(archives(guest), pid_inside(guest, "app")))


@HIDDEN
@pytest.mark.parametrize(
    ("name", "setting"), [("sidecar", "shareProcessNamespace"), ("daemon", "hostPID"), ("one", "hostPID")]
)
def test_a_hidden_target_is_refused_with_the_missing_setting(guest, name, setting):
    assert_refusal(guest.result(name), 1, setting)
    assert not list((guest.folder / name).iterdir())


@FIRST_PROCESS
def test_as_pid_1_it_reaps_orphans_and_obeys_sigterm(guest):
    assert guest.text("pids").split()[2:] == ["1"]
    threads = [thread for trace in archives(guest, status=128 + 15) for thread in trace.threads]
    assert len([thread for thread in threads if thread.exit_status == 0]) >= 6, (
        "three subshells, three orphans"
    )


@NODE
def test_daemon_labels_each_layout_under_the_hosts_pids(guest):
    traces = archives(guest)
    rows = [
        row
        for trace in traces
        for row in csv.DictReader(
            io.StringIO(run(PROGRAM, "report", trace.directory, "--view", "processes", "--format", "csv"))
        )
    ]
    for name in ("early", *LAYOUTS):
        pid = pid_outside(guest, name)
        assert pid_inside(guest, name) == 1
        assert_named(samples_of(traces, pid))
        assert labels(traces, pid) == {container_id(name)}, name
        assert {row["container"] for row in rows if int(row["pid"]) == pid} == {container_id(name)}


@NODE
def test_daemon_names_the_hosts_processes_and_leaves_them_unlabelled(guest):
    traces = archives(guest)
    outside = int(guest.text("outside").split()[1].removeprefix("pid="))
    assert leaves(samples_of(traces, outside))["heavy"]
    assert labels(traces, outside) == labels(traces, pid_outside(guest, "monitor")) == {None}


@pytest.mark.slow
@pytest.mark.parametrize(
    "layout", [pytest.param(k, marks=pytest.mark.guest.with_args(s)) for k, s in ONE_IN.items()]
)
def test_container_records_that_one_alone(guest, layout):
    (trace,) = archives(guest)
    pid = pid_outside(guest, layout)
    assert {thread.pid for thread in trace.threads} == {pid}
    assert labels([trace], pid) == {container_id(layout)}
    assert_named(trace.process(pid).samples)


@SAME_ID_AGAIN
def test_container_follows_a_restart_under_the_same_id(guest):
    traces = archives(guest)
    for name in ("first", "second"):
        assert_named(samples_of(traces, pid_outside(guest, name)))
        assert labels(traces, pid_outside(guest, name)) == {container_id("first")}
