"""Recording as the tasks of a launcher."""

import contextlib
import os
import pwd
import re
import select
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import contract
from launchers import (
    HOSTS,
    LAUNCHERS,
    RANK,
    assert_merges_as_it_ran,
    launch,
    load_parts,
    part_names,
    ranks_of,
    slurm_task,
)
from mpi_runs import MPICH, OPEN_MPI
from recording import CHECKOUT, PATIENCE_S, PROGRAM, WORKLOADS, parse_facts, wait_until
from traces import the

pytestmark = pytest.mark.usefixtures("own_runtimes")

NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}
# No rank ends before all have begun, however slow the machine is.
MEET = f"touch here.{RANK}; until [ $(ls here.* | wc -l) = %d ]; do sleep 0.05; done"


class Task:
    """One task of a step, whose command is a shell that runs what it is told."""

    def __init__(self, tracer, rank, size, *arguments, program=PROGRAM, env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [program, "-o", "out", *arguments, "--", "bash"]
        env = slurm_task(options.get("cwd", tracer.folder), rank, size) | (env or {})
        self.process = tracer.spawn(command, env=env, text=True, bufsize=1, **pipes, **options)

    def ask(self, line):
        self.process.stdin.write(f"{line}\n")
        return self.process.stdout.readline().strip()

    @property
    def pid(self):
        return int(self.ask("echo $$"))

    def end(self, line="exit 0"):
        self.process.stdin.write(f"{line}\n")
        return self.process.wait(PATIENCE_S)

    def messages(self):
        return self.process.stderr.read()


def collector_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text() == "node-collector\n" and (
                process / "cwd"
            ).readlink() == folder:
                found.append(int(process.name))
    return the(found)


def wait_for_archive(part):
    wait_until(lambda: (part / "traces.otf2").exists() and not (part / "journal").exists(), "the archive")
    return contract.load(part)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_host_has_one_collector_that_misses_nothing(tracer, launcher):
    """Open MPI shares the folder and leaves its name to us; under hydra each host has its own disk."""
    shared = launcher == "Open MPI"
    for name in () if shared else ("local", *(f"disk.{host}" for host in HOSTS)):
        (tracer.folder / name).mkdir()
    script = f"{MEET % 6}; {WORKLOADS}/repeat syscalls $((10 + {RANK})) >facts.{RANK}"
    result = launch(
        tracer,
        LAUNCHERS[launcher](HOSTS, 2),
        *(() if shared else ("-o", "local/run_{DATE}")),
        *("--no-filter", "-s", "getppid,execve", "--", "sh", "-c", script),
    )
    assert result.status == 0, result.stderr
    assert result.stderr.count("next: ") == result.stderr.count("merge -o") == 1
    if not shared:
        for host in HOSTS:
            shutil.copytree(tracer.folder / f"disk.{host}", tracer.folder, dirs_exist_ok=True, ignore=links)
    job = the(list(tracer.folder.glob("*_mpirun-*")))
    assert job.name in result.stderr
    parts = load_parts(job)
    assert tuple(parts) == HOSTS
    for index, (host, trace) in enumerate(parts.items()):
        assert ranks_of(job / host) == [2 * index, 2 * index + 1]
        for rank in ranks_of(job / host):
            facts = parse_facts((tracer.folder / f"facts.{rank}").read_text())["repeat"]
            calls = trace.thread(facts["pid"]).calls("getppid")
            assert len(calls) == 10 + rank
            assert facts["start_ns"] <= calls[0].start and calls[-1].end <= facts["end_ns"]
        shells = [thread for thread in trace.threads if thread.creator is None]
        assert [shell.calls()[0].name for shell in shells] == ["execve"] * 2


@pytest.mark.parametrize(("launcher", "library"), [("Open MPI", OPEN_MPI), ("hydra", MPICH)])
def test_messages_between_hosts_meet_in_the_merged_archive(tracer, launcher, library):
    hosts = [host for host in HOSTS for _ in range(2)]
    result = launch(
        tracer,
        LAUNCHERS[launcher](HOSTS, 2),
        *("-o", "out", "--mpi", "--", library.folder / "rounds", "steady", 10),
        # Over TCP, MPICH can hang in MPI_Finalize; over shared memory, it looks for its peers in /proc.
        env={"UCX_TLS": "self,sysv", "HOSTS_SHARE_PIDS": "1"} if library is MPICH else {},
    )
    assert result.status == 0, result.stderr
    assert_merges_as_it_ran(tracer, tracer.folder / "out", hosts)


def links(folder, names):
    return [name for name in names if Path(folder, name).is_symlink()]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_launcher_ends_the_job_as_it_would_without_us(tracer, launcher):
    script = f"{MEET % 3}; [ {RANK} != 1 ] || kill -SEGV $$; exec sleep 1000"
    ranks = LAUNCHERS[launcher](["localhost"], 3)
    result = launch(tracer, ranks, "-o", "out", "sh", "-c", script)
    assert result.status != 0 and "signal 11" in result.stdout + result.stderr
    trace = wait_for_archive(tracer.folder / "out/login")
    statuses = sorted(thread.exit_status for thread in trace.threads if thread.creator is None)
    assert len(statuses) == 3 and statuses.count(128 + signal.SIGSEGV) == 1 and min(statuses) > 128


def test_ranks_come_and_go_with_their_own_descriptors_signals_and_status(tracer):
    part = tracer.folder / "out/n1"
    reader, writer = os.pipe()
    first = Task(tracer, 0, 4, pass_fds=[writer])
    os.close(writer)
    pids = [first.pid]
    second = Task(tracer, 1, 4)
    pids.append(second.pid)
    # The first rank has started the collector, which keeps neither it nor its descriptors.
    assert first.end(f"echo hello >&{writer}; exit 7") == 7
    with open(reader) as pipe:
        assert pipe.read() == "hello\n"

    late = Task(tracer, 2, 4)
    pids.append(late.pid)
    late.ask("trap 'echo rang' ALRM; echo set")
    late.process.send_signal(signal.SIGALRM)
    wait_until(lambda: late.ask("echo") == "rang", "the signal")
    assert late.end("kill -ABRT $$") == -signal.SIGABRT

    # Slurm signals every process of a step; mpirun kills each task's group.
    os.kill(collector_in(tracer.folder), signal.SIGTERM)
    last = Task(tracer, 3, 4)
    pids.append(last.pid)
    os.killpg(second.process.pid, signal.SIGKILL)
    last.process.kill()

    trace = wait_for_archive(part)
    assert part_names(part.parent) == ["n1"] and ranks_of(part) == [0, 1, 2, 3]
    assert [trace.thread(pid).exit_status for pid in pids] == [7, 137, 134, 137]


def test_a_rank_that_comes_after_the_end_gets_a_part_and_a_second_run_none(tracer):
    def run(rank, env=None):
        task = Task(tracer, rank, 2, env={"SLURM_STEP_TASKS_PER_NODE": "1"} | (env or {}))
        return task.process.communicate("true\n", PATIENCE_S)[1], task.process.returncode

    assert run(0)[1] == 0
    assert (tracer.folder / "out/n1/traces.otf2").exists()
    assert run(1, {"SLURM_LOCALID": "0"})[1] == 0
    for message, status in (run(0), run(0, {"SLURM_STEP_ID": "1"})):
        assert status == 1 and "'out': it exists, and is never overwritten" in message
    assert [len(trace.processes) for trace in load_parts(tracer.folder / "out").values()] == [1, 1]
    assert part_names(tracer.folder / "out") == ["n1", "n1.rank1"]


def test_a_killed_collector_harms_no_rank(tracer):
    task = Task(tracer, 0, 2)
    assert task.pid
    with open(os.pidfd_open(collector_in(tracer.folder))) as collector:
        signal.pidfd_send_signal(collector.fileno(), signal.SIGKILL)
        assert select.select([collector], [], [], PATIENCE_S)[0]
    assert task.ask("echo alive") == "alive"
    assert task.end() == 1
    assert "has died" in task.messages()
    assert tracer.run("recover", "out/n1").status == 0


def test_a_late_rank_has_its_probes_from_the_start(tracer):
    program = shutil.copy(WORKLOADS / "repeat", tracer.folder)
    tracer.workload(program, "syscalls", 1)
    options = ("--uprobe", f"{program}:cause_syscalls", "-v")
    tasks = []
    for rank in range(2):
        tasks.append(Task(tracer, rank, 2, *options))
        assert tasks[-1].pid
    assert [task.end(f"exec {program} syscalls 1") for task in tasks] == [0, 0]
    assert "unprobed" not in tasks[0].messages()
    trace = contract.load(tracer.folder / "out/n1")
    assert [len(thread.calls("cause_syscalls")) for thread in trace.threads] == [1, 1]


def test_a_command_that_cannot_start_leaves_nothing(tracer):
    env = slurm_task(tracer.folder, 0, 2) | {"SLURM_STEP_TASKS_PER_NODE": "1"}
    result = tracer.run("-o", "out", "no-such-program", env=env)
    assert result.status == 127 and "command not found" in result.stderr
    assert not list(tracer.folder.iterdir())


@pytest.mark.parametrize("make", [lambda out: (out / "notes").touch(), lambda out: os.chown(out, 1, 1)])
def test_a_folder_in_other_use_is_refused(tracer, make):
    out = tracer.folder / "out"
    out.mkdir()
    make(out)
    before = list(out.iterdir())
    result = tracer.run("-o", "out", "touch", "ran", env=slurm_task(tracer.folder, 0, 2))
    assert result.status == 1 and "it exists" in result.stderr
    assert list(out.iterdir()) == before and not (tracer.folder / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "env", "output"),
    [
        (("-o", "out"), {"SLURM_STEP_ID": "", "SLURM_STEP_NUM_TASKS": "", "SLURM_NTASKS": "2"}, "out"),
        (("-o", "out", "--alone"), {}, "out"),
        (("-o", "out{ENV=SLURM_PROCID}"), {}, "out0"),
    ],
    ids=["batch script", "--alone", "named by rank"],
)
def test_the_plain_layout_stays(tracer, arguments, env, output):
    result = tracer.run(*arguments, "true", env=slurm_task(tracer.folder, 0, 2) | env)
    assert result.status == 0, result.stderr
    assert contract.load(tracer.folder / output).process("true")


def test_under_sudo_the_job_is_the_callers(tracer, public_folder):
    sudo = {"SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid), "SLURM_STEP_TASKS_PER_NODE": "1"}
    task = Task(tracer, 0, 2, "-u", env=sudo, cwd=public_folder)
    assert task.ask("id -u") == str(NOBODY.pw_uid)
    assert task.end() == 0
    out = public_folder / "out"
    assert {path.lstat().st_uid for path in (out, *out.rglob("*"))} == {NOBODY.pw_uid}


def test_without_privileges_each_rank_records_for_itself(tracer, public_folder):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("this kernel allows no perf events without privileges")
    options = {"program": "./bpftrace-otf2", "cwd": public_folder, **AS_NOBODY}
    tasks = [Task(tracer, rank, 2, **options) for rank in range(2)]
    pids = [task.pid for task in tasks]
    assert [tasks[0].end(), tasks[1].end("kill -USR2 $$")] == [0, -signal.SIGUSR2]
    assert "merge" in tasks[0].messages() and "next" not in tasks[1].messages()
    parts = load_parts(public_folder / "out")
    assert {name: the(trace.processes).pid for name, trace in parts.items()} == {
        "n1.rank0": pids[0],
        "n1.rank1": pids[1],
    }


def address_of(collector):
    held = {os.path.basename(os.path.realpath(path)) for path in Path(f"/proc/{collector}/fd").iterdir()}
    sockets = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
    return next(("\0" + row[7][1:] for row in sockets if f"socket:[{row[6]}]" in held and row[7:]), None)


def socket_of_nobody(act):
    """The kernel notes whose a socket is when it connects or listens."""
    made = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    made.settimeout(PATIENCE_S)
    os.seteuid(NOBODY.pw_uid)
    try:
        act(made)
    finally:
        os.seteuid(0)
    return made


def test_another_user_is_neither_a_rank_nor_a_collector(tracer):
    alone_here = {"SLURM_STEP_TASKS_PER_NODE": "1", "SLURM_LOCALID": "0"}
    task = Task(tracer, 0, 2, env=alone_here)
    assert task.pid
    address = wait_until(lambda: address_of(collector_in(tracer.folder)), "its socket")
    with socket_of_nobody(lambda made: made.connect(address)) as guest:
        assert guest.recv(100) == b""
    assert task.end() == 0

    with socket_of_nobody(lambda made: (made.bind(address), made.listen())) as impostor:
        task = Task(tracer, 1, 2, env=alone_here)
        pid = task.pid
        assert task.end() == 0 and "recorded on its own" in task.messages()
        with impostor.accept()[0] as visit:
            assert visit.recv(100) == b""
    assert contract.load(tracer.folder / "out/n1.rank1").process(pid)


def for_user(tracer, *options, **more):
    return tracer.run("--for-user", "nobody", "--cgroup", "no-such-cgroup", *options, **more)


def test_for_user_permits_only_the_options_that_the_manual_lists(tracer):
    table = (CHECKOUT / "docs/cluster.md").read_text().partition("| permitted with")[2].partition("\n\n")[0]
    listed = set(re.findall(r"`(--?[\w-]+)`", table)) | {"--for-user"}
    rows = (CHECKOUT / "docs/options.md").read_text().partition("\n## report")[0]
    options = re.findall(r"(?m)^\| (?:`(-\w)`, )?`(--[\w-]+)(?: ([^`]+))?", rows)
    assert len(options) > 60 and listed <= {name for option in options for name in option}
    values = {"-U": "nobody", "--for-user": "nobody", "--container": "0123456789ab", "-p": "4194303"}
    values |= {"-e": "cpu-clock", "-c": "100000", "--filter": "short", "--experiment": "io", "-s": "read"}
    values |= {
        "--uprobe": "a:b",
        "--usdt": "a:b:c",
        "-t": "sched:sched_switch",
        "--dwarf": "none",
        "--instrument": "uprobes",
        "-k": "tai",
    }
    for letter, name, kind in options:
        if name.startswith("--list-") or name == "--version":
            continue
        guess = {"SIZE": "256K", "TIME": "1s", "DURATION": "1s"}.get(kind, "1")
        result = for_user(tracer, *([name, values.get(letter or name, guess)] if kind else [name]))
        if {letter, name} & listed:
            assert result.status and "does not permit" not in result.stderr, name
        else:
            assert result.status == 2 and f"--for-user does not permit {name}," in result.stderr, (
                result.stderr
            )


def test_for_user_refuses_sources_that_no_option_of_their_own_turns_on(tracer):
    result = for_user(tracer, "-e", "sched:sched_switch")
    assert result.status == 2 and "does not permit sampling a tracepoint" in result.stderr
    result = for_user(tracer, env={"SCOREP_METRIC_PLUGINS": "any", "SCOREP_METRIC_ANY": "*"})
    assert result.status == 2 and "does not permit an uncore event or a metric plugin" in result.stderr
