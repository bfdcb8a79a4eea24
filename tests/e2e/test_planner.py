"""Binaries are read for probes in a sandbox, and one that breaks it costs only its own probes."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from guest_servers import WITH_NFS, unpack_servers
from guests import Scenario
from mpi_runs import FIXTURES as MPI_FIXTURES
from probing import FIXTURES, column, private_copy, summed
from recording import BUILD, WORKLOADS, parse_facts, wait_until

QUICK = ("--no-instruction-sampling", "--no-call-stacks")
DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
# Each type holds the one before it three times, and libiberty searches all of that for a parameter pack.
ENDLESS_NAME = "_Z1fDpFv1aFvS_S_E" + "".join(f"Fv{f'S{digit}_' * 3}E" for digit in DIGITS) + "E"


@pytest.mark.parametrize(
    "option",
    [
        "--uprobe=mpi:MPI_Send",
        "--mpi",
        "--mpi --instrument=uprobes",
        "--openmp",
        "--mpi-library=. --instrument=uprobes",
    ],
)
def test_the_recorder_reads_no_byte_of_the_command_or_its_libraries(tracer, option):
    for name in ("program", "libmpi.so"):
        private_copy(tracer, MPI_FIXTURES / "foreign" / name)
    # Without a program on the command line that has a runtime, --openmp would probe the system's.
    for name in ("teams", "libgomp.so.1"):
        private_copy(tracer, BUILD / "fixtures/openmp/gnu" / name)
    strace = ["strace", "-o", "calls", "-y", "-e", "trace=read,pread64,mmap,sendmsg"]
    result = tracer.record(*QUICK, *option.split(), "--", "./program", "./teams", prefix=strace)
    assert column(result.trace).get("MPI_Send") == (None if option == "--openmp" else 17)
    binaries = re.compile(rf"<{tracer.folder}/(program|teams|lib\w+\.so[.\d]*)>")
    lines = (tracer.folder / "calls").read_text().splitlines()
    assert {line.split("(")[0] for line in lines if binaries.search(line)} == {"sendmsg"}


@pytest.fixture
def endless(tracer):
    """The library `plugin`, with one more function, whose name cannot be demangled in any time."""
    library = tracer.folder / "libplugin.so.2"
    symbol = f"--add-symbol={ENDLESS_NAME}=.text:0,function,local"
    subprocess.run(["objcopy", symbol, FIXTURES / "seeds/plugin", library], check=True)
    return library


def busy_reader(recording, path):
    """The recorder's child that has spent a tenth of a second with that file."""
    for children in Path(f"/proc/{recording.process.pid}/task").glob("*/children"):
        try:
            for child in (Path("/proc", pid) for pid in children.read_text().split()):
                ticks = int((child / "stat").read_text().rsplit(")", 1)[1].split()[11])
                if ticks >= os.sysconf("SC_CLK_TCK") / 10 and path in map(Path.readlink, child.glob("fd/*")):
                    return int(child.name)
        except (FileNotFoundError, ProcessLookupError):
            continue
    return None


def start_with_both(tracer, endless):
    program = private_copy(tracer, WORKLOADS / "probed")
    probes = (f"--uprobe={endless}:plugin_first", f"--uprobe={program}:leaf")
    return tracer.start(*QUICK, "--dwarf=none", *probes, "--", program)


def check_only_one_file_is_lost(result, endless, cause):
    assert column(result.trace) == {"leaf": summed(result.facts)["leaf"]}
    for text in (result.stderr, result.trace.properties["NOTICES"]):
        assert re.search(rf"{endless} is not probed.*{cause}", text)


@pytest.mark.parametrize(("number", "cause"), [(signal.SIGSEGV, "SIGSEGV"), (signal.SIGKILL, "killed")])
def test_the_planner_has_no_privileges_and_its_end_costs_one_file(tracer, endless, number, cause):
    recording = start_with_both(tracer, endless)
    planner = wait_until(lambda: busy_reader(recording, endless), "the planner")
    status = dict(line.split(":\t", 1) for line in Path(f"/proc/{planner}/status").read_text().splitlines())
    os.kill(planner, number)
    assert status["Uid"].split() == ["65534"] * 4
    assert [int(status[name], 16) for name in ("CapPrm", "NoNewPrivs", "Seccomp")] == [0, 1, 2]
    check_only_one_file_is_lost(recording.finish(), endless, cause)


def test_a_planner_that_hangs_costs_one_file(tracer, endless):
    check_only_one_file_is_lost(start_with_both(tracer, endless).finish(), endless, "more than 60 s")


def test_the_recording_outlives_the_planner_of_a_library_that_is_loaded_late(tracer, endless):
    host = private_copy(tracer, FIXTURES / "host")
    (tracer.folder / "hidden").mkdir()
    library = endless.rename(tracer.folder / "hidden" / endless.name)
    probes = ("--uprobe=plugin:plugin_first", f"--uprobe={host}:main")
    recording = tracer.start(*QUICK, "--dwarf=none", *probes, "--", host, library, stdin=subprocess.PIPE)
    os.kill(wait_until(lambda: busy_reader(recording, library), "the planner"), signal.SIGKILL)
    recording.process.stdin.close()
    result = recording.finish()
    assert column(result.trace) == {"main": 1}
    assert f"{library} is not probed" in result.stderr


def test_a_planner_that_may_have_failed_on_dwarf_gets_a_second_try(tracer, endless):
    recording = tracer.start(*QUICK, f"--uprobe={endless}:plugin_first", "--", FIXTURES / "host", endless)
    planner = wait_until(lambda: busy_reader(recording, endless), "the planner")
    with endless.open("r+b") as file:
        file.seek(endless.read_bytes().index(ENDLESS_NAME.encode()))
        file.write(b"plain")
    os.kill(planner, signal.SIGSEGV)
    result = recording.finish()
    assert column(result.trace) == {"plugin_first": 40}
    assert "without its debug information" in result.stderr


@pytest.mark.parametrize(
    ("binary_owner", "debug_owner", "debug_mode", "is_used"),
    [
        (4001, 4001, 0o600, True),
        (4001, 0, 0o644, True),
        (4001, 0, 0o600, False),
        (4001, 4002, 0o644, False),
        (0, 4001, 0o644, False),
    ],
)
def test_symbols_come_only_from_the_owner_or_from_what_root_shows(
    tracer, public_folder, binary_owner, debug_owner, debug_mode, is_used
):
    library, debug = (shutil.copy(FIXTURES / n, public_folder) for n in ("libplugin.so.2", "plugin.debug"))
    os.chown(library, binary_owner, binary_owner)
    os.chown(debug, debug_owner, debug_owner)
    os.chmod(debug, debug_mode)
    listed = tracer.run("--list-probes", f"{library}:*").stdout
    assert ":plugin_first\n" in listed
    assert (":hidden\n" in listed) == is_used


USER = "setpriv --reuid 4001 --regid 4001 --clear-groups"
SQUASHED = Scenario(
    WITH_NFS
    + f"""
    mkdir -p /tmp/probed-homes /tmp/mounted
    mount -t tmpfs none /tmp/probed-homes
    mkdir /tmp/probed-homes/user
    cp $WORKLOADS/probed $WORKLOADS/../fixtures/mpi/foreign/* /tmp/probed-homes/user
    cp $WORKLOADS/../fixtures/probes/{{host,libplugin.so.2,plugin.debug}} /tmp/probed-homes/user
    chown -R 4001:4001 /tmp/probed-homes/user
    chmod -R 700 /tmp/probed-homes/user
    start_nfs /tmp/probed-homes root_squash
    mount_nfs /tmp/mounted
    home=/tmp/mounted/user
    attempt root cat $home/probed
    record by_path {" ".join(QUICK)} -U 4001 --uprobe $home/probed:leaf -- $home/probed
    record linked {" ".join(QUICK)} -U 4001 --mpi --instrument uprobes -- $home/program
    mkfifo /tmp/mounted.gate
    {USER} $home/host $home/libplugin.so.2 <>/tmp/mounted.gate >host.out &
    target=$!
    until grep -qs loaded host.out; do sleep 0.2; done
    attach running {" ".join(QUICK)} --uprobe plugin:hidden -p $target
    echo >/tmp/mounted.gate
    finish running
    stop_nfs /tmp/mounted
    """,
    slow=True,
    prepare=unpack_servers,
)


@SQUASHED
def test_private_binaries_on_a_home_that_squashes_root_take_probes(guest):
    assert "Permission denied" in guest.result("root").stderr
    facts = parse_facts(guest.result("by_path").stdout)
    assert column(guest.trace("by_path")) == {"leaf": summed(facts)["leaf"]}
    assert column(guest.trace("linked")) == {"MPI_Init": 1, "MPI_Send": 17}
    assert column(guest.trace("running")) == {"hidden": 40}
