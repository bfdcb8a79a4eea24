"""Every installed MPI library, as a user without privileges runs it, and what a trace has of a rank."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path, PurePath

import pytest
from otf2 import IoOperationFlag, Paradigm, definitions, events

from mpi_runs import MPICH, OPEN_MPI, UNDEFINED, diary, events_of, ranks_of
from recording import BUILD, CHECKOUT
from traces import attributes

SOURCES = CHECKOUT / "tests/fixtures/mpi_preload"
BUILT = BUILD / "fixtures/mpi_preload"
OPTIONAL = Path("/opt/mpi")


@dataclass(frozen=True)
class Library:
    name: str
    programs: str  # the folder of mk/mpi_preload.mk
    launcher: tuple
    python: Path | None
    lacks: dict = field(default_factory=dict)  # a binding or a feature -> why

    def require(self, *wanted):
        if PurePath(self.launcher[0]).is_absolute() and not Path(self.launcher[0]).exists():
            pytest.skip(f"{self.name} is not installed: run `scripts/setup test` with micromamba on the PATH")
        for what in wanted:
            if what in self.lacks:
                pytest.skip(self.lacks[what])

    def program(self, user, name):
        """The command of one rank."""
        self.require(name)
        if name == "mpi4py":
            return [self.python, user.copy(SOURCES / "exchange.py")]
        return [user.copy(BUILT / self.programs / name)]

    def launch(self, ranks, *command):
        return [*self.launcher, "-n", ranks, *command]

    def run(self, user, ranks, name, *arguments):
        return self.launch(ranks, *self.program(user, name), *arguments)


def hydra(name, folder, *options, programs=None, **lacks):
    home = OPTIONAL / folder
    launcher = (home / "bin/mpiexec.hydra", "-hosts", "127.0.0.1", "-iface", "lo", *options)
    return Library(name, programs or folder, launcher, home / "bin/python", lacks)


UCX = ("-genv", "UCX_TLS", "self,sm")
INTEL = (
    *("-genv", "LD_LIBRARY_PATH", OPTIONAL / "impi/lib", "-genv", "I_MPI_FABRICS", "shm"),
    *("-genv", "I_MPI_PIN", "0", "-genv", "I_MPI_THREAD_YIELD", "2", "-genv", "I_MPI_SPIN_COUNT", "1"),
)
ONLY_C = dict.fromkeys(
    ("mpif_h", "use_mpi", "use_mpi_f08", "mpi4py"), "conda-forge has only C for the standard ABI"
)
OPEN_MPI_4 = Library(
    "openmpi4.1",
    "openmpi",
    OPEN_MPI.launcher,
    Path("/usr/bin/python3"),
    {"sessions": "Open MPI 4.1 has no sessions"},
)
MPICH_4 = Library(
    "mpich4.0", "mpich", MPICH.launcher, None, {"mpi4py": "Debian builds mpi4py only for Open MPI"}
)
LIBRARIES = (
    OPEN_MPI_4,
    Library(
        "openmpi5.0",
        "ompi5",
        (
            *(OPTIONAL / "ompi5/bin/mpirun", "--oversubscribe", "--bind-to", "none"),
            *("--mca", "pml", "ob1", "--mca", "btl", "self,sm", "--mca", "osc", "sm"),
            *("--mca", "mpi_yield_when_idle", "1"),
        ),
        OPTIONAL / "ompi5/bin/python",
    ),
    MPICH_4,
    hydra("mpich4.2", "mpich42", *UCX, "-genv", "FI_PROVIDER", "tcp", "-genv", "FI_TCP_IFACE", "lo"),
    hydra("mpich5.0", "mpich5", *UCX),
    hydra("mvapich", "mvapich", *UCX, mpi4py="conda-forge has no mpi4py for MVAPICH"),
    hydra(
        "intel",
        "impi",
        *INTEL,
        programs="mpich42",
        use_mpi_f08="Intel MPI's runtime comes without modules, and mpi_f08 is no part of MPICH's ABI",
    ),
    hydra("mpich5.0_abi", "mpich5", *UCX, programs="abi", **ONLY_C),
    hydra("intel_abi", "impi", *INTEL, programs="abi", **ONLY_C),
)


def on(*libraries):
    return pytest.mark.parametrize("library", libraries, ids=lambda library: library.name)


every_library = on(*LIBRARIES)
both_families = on(OPEN_MPI_4, MPICH_4)


def notices(trace):
    return trace.properties.get("NOTICES", "")


def call_counts(trace, rank):
    """On the timeline and in totals. mpi4py calls the forms for large counts where a library has them."""
    counts = Counter()
    for event in events_of(trace, rank):
        if isinstance(event, events.CallingContextEnter):
            counts[event.calling_context.region] += 1
        elif isinstance(event, events.Metric) and event.metric.members[0].name == "filtered::calls":
            counts[attributes(event)["region"]] += event.values[0]
    named = Counter()
    for region, count in counts.items():
        if region.paradigm == Paradigm.MPI:
            named[region.name.removesuffix("_c")] += count
    return named


class RankReader:
    """Writes a rank's diary from the trace. Peers are ranks of the world."""

    def __init__(self, trace, rank):
        properties = trace.definitions.location_group_properties
        self.ranks = {each.location_group: each.value for each in properties if each.name == "rank"}
        self.rank = rank
        self.events = events_of(trace, rank)
        self.used = set()

    def groups(self, comm):
        if comm.name == "MPI_COMM_SELF":
            return [[self.rank]]
        groups = (comm.groupA, comm.groupB) if isinstance(comm, definitions.InterComm) else (comm.group,)
        return sorted([self.ranks[location.group] for location in group.members] for group in groups)

    def peer(self, comm, peer):
        self.used.add(comm)
        special = {UNDEFINED: -1, UNDEFINED - 1: "self", UNDEFINED - 2: "this_group"}
        remote = min(self.groups(comm), key=lambda group: self.rank in group)
        return special[peer] if peer in special else remote[peer]

    def target(self, event):
        return self.groups(event.win.comm)[0][event.remote]

    def messages(self):
        cancelled = {e.request_id for e in self.events if isinstance(e, events.MpiRequestCancelled)}
        for e in self.events:
            if isinstance(e, events.MpiSend) or (
                isinstance(e, events.MpiIsend) and e.request_id not in cancelled
            ):
                yield f"send {self.peer(e.communicator, e.receiver)} {e.msg_tag} {e.msg_length}"
            elif isinstance(e, events.MpiRecv | events.MpiIrecv):
                yield f"recv {self.peer(e.communicator, e.sender)} {e.msg_tag} {e.msg_length}"
            elif isinstance(e, events.MpiCollectiveEnd | events.NonBlockingCollectiveComplete):
                name = str(e.collective_op).removeprefix("CollectiveOp.")
                if not name.endswith("_HANDLE") and not e.communicator.name.startswith("MPI_File"):
                    yield f"{name} {self.peer(e.communicator, e.root)} {e.size_sent} {e.size_received}"
        for comm in self.used:
            if not comm.name.startswith("MPI_COMM_"):
                members = " | ".join(" ".join(map(str, group)) for group in self.groups(comm))
                yield f"comm {comm.name.split()[0]} {members}"

    def accesses(self):
        for e in self.events:
            if isinstance(e, events.RmaPut | events.RmaGet):
                yield f"rma {'put' if isinstance(e, events.RmaPut) else 'get'} {self.target(e)} {e.bytes}"
            elif isinstance(e, events.RmaAtomic):
                yield f"rma atomic {self.target(e)} {e.bytes_sent} {e.bytes_received}"
            elif isinstance(e, events.RmaRequestLock):
                yield f"rma lock {self.target(e)} {str(e.lock_type).removeprefix('LockType.')}"
            elif isinstance(e, events.RmaReleaseLock):
                yield f"rma unlock {self.target(e)}"
            elif isinstance(e, events.RmaCollectiveEnd):
                yield "rma fence"

    def transfers(self):
        for e in self.events:
            if isinstance(e, events.IoOperationBegin):
                mode = str(e.mode).removeprefix("IoOperationMode.")
                way = "collective" if e.operation_flags.value & IoOperationFlag.COLLECTIVE.value else "alone"
            elif isinstance(e, events.IoOperationComplete):
                yield f"io {mode} {PurePath(e.handle.file.name).name} {e.bytes_result} {way}"


def assert_same(traced, written, rank):
    traced, written = Counter(traced), Counter(written)
    assert written
    assert (traced - written, written - traced) == (Counter(), Counter()), (
        f"rank {rank}: too much, too little"
    )


def assert_whole(trace, size):
    assert sorted(ranks_of(trace).values()) == list(range(size))
    assert (trace.properties["MPI_UNMATCHED"], trace.lost_records) == ("0", 0)


def assert_diaries(trace, folder, size, *readings):
    for rank in range(size):
        reader = RankReader(trace, rank)
        assert_same((line for read in readings for line in read(reader)), diary(folder, rank), rank)
    assert_whole(trace, size)


def script_of_exchange(rank):
    """What exchange.c and its translations send and receive."""
    other = 1 - rank
    for tag in range(1, 6):
        yield f"send {other} {tag} {4 * (10 * tag + rank)}"
        yield f"recv {other} {tag} {4 * (10 * tag + other)}"
    yield from (f"send {other} {20 + rank} 28", f"recv {other} {20 + other} 28")
    yield from ("comm MPI_Comm_split 1 0", f"send {other} 30 12", f"recv {other} 30 12")
    yield "BCAST 1 36 0" if rank else "BCAST 1 0 36"
    yield from ("ALLGATHER -1 8 16", "ALLREDUCE -1 16 16", "BARRIER -1 0 0")
    yield "send 0 40 4" if rank else "recv 1 40 4"


def assert_exchange(result, init="Init", **further_calls):
    for rank in range(2):
        facts = result.facts[f"rank{rank}"]
        assert facts["sum"] == 5 * (2 - rank) + 30 + 2 + 4
        once = "Isend Waitall Comm_split Bcast Comm_free Allgather Allreduce Barrier Finalize"
        calls = Counter([init, *once.split(), "Send" if rank else "Recv"])
        calls.update(Sendrecv=5, Irecv=2, Send=1, Test=facts["tests"], **further_calls)
        assert_same(call_counts(result.trace, rank), {f"MPI_{name}": n for name, n in calls.items()}, rank)
        assert_same(RankReader(result.trace, rank).messages(), script_of_exchange(rank), rank)
    assert_whole(result.trace, 2)
