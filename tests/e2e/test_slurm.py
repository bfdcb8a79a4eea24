"""Debian's Slurm in a guest: srun with and without privileges, and the prolog and epilog."""

import pwd
import shlex
from pathlib import Path

import pytest

from guest_servers import SLURM, unpack_slurm
from guests import Scenario
from launchers import assert_merges_as_it_ran, load_parts, part_names, ranks_of
from mpi_runs import MPICH, OPEN_MPI
from recording import CHECKOUT, parse_facts
from traces import the

NOBODY = pwd.getpwnam("nobody")
NODES = ("n1", "n2")
# Slurm is the same under both kernels, and only this one sets hundreds of probes quickly.
pytestmark = pytest.mark.parametrize("guest", ["6.12"], indirect=True)


def scenario(script, slow=True):
    start = f". {Path(__file__).with_name('guest_slurm.sh')}; start_slurm {SLURM} {CHECKOUT}"
    whole = shlex.quote(f"PS4='+$SECONDS '; {start}\n{script}")
    return Scenario(f"unshare --mount --net bash -euxc {whole}", slow=slow, last=1, prepare=unpack_slurm)


STEPS = scenario(
    """
    attempt root srun -N2 --ntasks-per-node 2 bpftrace-otf2 -o root -F 97 -- \\
        sh -c 'exec repeat threads $((1 + SLURM_PROCID)) >facts.$SLURM_PROCID'
    sysctl kernel.perf_event_paranoid=2
    attempt own as_user nobody srun -N2 -n2 bpftrace-otf2 -o own -F 97 -- split 0.3
""",
    slow=False,
)
# The stranger's job shares n1 with the recorded one, and wakes it.
PROLOG = scenario("""
    cp $site/bin/split $site/bin/secret-program
    install -m 4755 $site/bin/repeat $site/bin/secret-setuid
    mkfifo -m 666 $site/pipe
    cat >stranger.sh <<END
#!/bin/sh
echo >stranger.up
exec 3>$site/pipe
secret-program 0.5 >secret-file
exec secret-program 0.1 >&3
END
    cat >job.sh <<END
#!/bin/sh
cat $site/pipe
srun sh -c 'exec repeat syscalls \\$((10 + SLURM_PROCID)) >facts.\\$SLURM_PROCID'
srun -n1 split 0.3
secret-setuid syscalls 1
END
    as_user daemon sbatch -w n1 stranger.sh
    await stranger.up
    as_user nobody sbatch -w n1 -N1 -n2 \\
        --comment 'bpftrace-otf2 -o traces -F97 -s getppid --off-cpu --posix-io' job.sh
    drain

    as_user nobody sbatch -N2 --comment 'bpftrace-otf2 -F 97' \\
        --wrap 'srun split 0.3; echo >cancelled.out; sleep 1000'
    await cancelled.out
    sleep 2
    kill -KILL "$(<$site/spool/3.n2/pid)"
    scancel 3
    drain

    find traces bpftrace-otf2_* -printf '%U %m\\n' | sort -u >owners
    find $site/spool /sys/fs/cgroup/system.slice -name 'job_*' -o -path '*/spool/*' >left
    sinfo --noheader --format '%D %t' >nodes
""")
MPI_UNDER_SRUN = scenario(f"""
    cp {OPEN_MPI.path} {OPEN_MPI.folder}/rounds $site/bin
    export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo
    export OMPI_MCA_mpi_yield_when_idle=1
    srun --mpi=pmix -N2 -n3 bpftrace-otf2 -o job --mpi -F 19 -- rounds steady 5
""")
# Without its copy of the library, the program uses the system's, which the recorder finds by itself.
MPI_IN_PROLOG = scenario(f"""
    cp {MPICH.folder}/rounds $site/bin
    export UCX_TLS=self,sysv
    as_user nobody sbatch -N2 --comment 'bpftrace-otf2 --mpi -F 19' --wrap 'srun --mpi=pmi2 rounds steady 5'
    drain
""")


def facts_of(guest, rank):
    return parse_facts(guest.text(f"facts.{rank}"))["repeat"]


@STEPS
def test_srun_has_one_collector_on_each_node(guest):
    assert guest.result("root").status == 0, guest.result("root").stderr
    parts = load_parts(guest.folder / "root")
    assert [ranks_of(guest.folder / "root" / node) for node in parts] == [[0, 1], [2, 3]]
    for rank in range(4):
        assert len(parts[NODES[rank // 2]].process(facts_of(guest, rank)["pid"]).threads) == 2 + rank


@STEPS
def test_srun_without_privileges(guest):
    assert guest.result("own").status == 0, guest.result("own").stderr
    parts = load_parts(guest.folder / "own")
    assert tuple(parts) == NODES
    assert all("heavy" in {sample.leaf for sample in trace.samples} for trace in parts.values())


@PROLOG
def test_the_prolog_records_every_step_from_its_start(guest):
    trace = the(load_parts(guest.folder / "traces/bpftrace-otf2_slurm-2").values())
    for rank in range(2):
        facts = facts_of(guest, rank)
        of_shell, *calls = trace.thread(facts["pid"]).calls("getppid")
        assert len(calls) == 10 + rank
        assert of_shell.end <= facts["start_ns"] <= calls[0].start and calls[-1].end <= facts["end_ns"]
    assert "heavy" in {sample.leaf for sample in trace.process("split").samples}


@PROLOG
def test_the_user_sees_nothing_of_others(guest):
    part = guest.folder / "traces/bpftrace-otf2_slurm-2/n1"
    stranger = parse_facts(guest.text("secret-file"))["split"]
    trace = guest.trace(part)
    assert trace.start < stranger["start_ns"] < trace.end, "the two jobs must overlap"
    assert not trace.cpus and stranger["pid"] not in {thread.pid for thread in trace.threads}
    wakers = {wait.attributes.get("waker") for wait in trace.thread("cat").states()}
    assert wakers <= {None, *(thread.tid for thread in trace.threads)}
    for path in part.rglob("*"):
        for word in (b"secret-program", b"secret-file", b"stranger", b"kworker", b"0xffff"):
            assert path.is_dir() or word not in path.read_bytes(), path
    offsets = [item.value for item in trace.definitions.calling_context_properties]
    assert offsets and max(offsets) < 1 << 47, "the kernel's addresses stay secret"
    of_setuid = parse_facts(guest.text("slurm-2.out"))["repeat"]
    assert not trace.thread(of_setuid["pid"]).calls("getppid")


@PROLOG
def test_a_cancelled_job_whose_recorder_was_killed_is_delivered(guest):
    parts = load_parts(guest.folder / "bpftrace-otf2_slurm-3")
    assert [trace.properties["COMPLETE"] for trace in parts.values()] == ["true", "false"]
    assert all(trace.process("split").samples for trace in parts.values())


@PROLOG
def test_the_output_is_the_users_and_nothing_else_is_left(guest):
    assert set(guest.text("owners").splitlines()) == {f"{NOBODY.pw_uid} 700", f"{NOBODY.pw_uid} 600"}
    assert part_names(guest.folder) == ["bpftrace-otf2_slurm-3", "traces"]
    assert (guest.text("left"), guest.text("nodes")) == ("", "2 idle\n")


@MPI_UNDER_SRUN
def test_mpi_under_srun(guest, tracer):
    assert_merges_as_it_ran(tracer, guest.folder / "job", ["n1", "n1", "n2"])


@MPI_IN_PROLOG
def test_the_prolog_records_mpi(guest, tracer):
    assert_merges_as_it_ran(tracer, guest.folder / "bpftrace-otf2_slurm-1", ["n1", "n2"])
