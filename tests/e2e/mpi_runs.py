"""Running MPI programs on private copies of both libraries, and reading what a trace has of them."""

from collections import Counter
from dataclasses import dataclass

from otf2 import CollectiveOp, Paradigm, events

from recording import BUILD

FIXTURES = BUILD / "fixtures/mpi"
UNDEFINED = 2**32 - 1
UPROBES = ("--instrument", "uprobes")


@dataclass(frozen=True)
class Library:
    name: str
    file: str
    launcher: tuple

    @property
    def folder(self):
        return FIXTURES / self.name

    @property
    def path(self):
        return self.folder / self.file

    @property
    def environment(self):
        """For a program that is not one of ours."""
        return {"LD_LIBRARY_PATH": str(self.folder)}

    def run(self, ranks, program, *arguments):
        """A program without a slash is one of tests/fixtures/mpi."""
        return [*self.launcher, "-n", ranks, self.folder / program, *arguments]


OPEN_MPI = Library(
    "openmpi",
    "libmpi.so.40",
    (
        *("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
        *("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "osc", "sm,pt2pt"),
        *("--mca", "oob_tcp_if_include", "lo", "--mca", "mpi_yield_when_idle", "1"),
    ),
)
MPICH = Library(
    "mpich",
    "libmpich.so.12",
    ("mpiexec.hydra", "-hosts", "127.0.0.1", "-iface", "lo", "-genv", "UCX_TLS", "self,sm"),
)
LIBRARIES = (OPEN_MPI, MPICH)


def ranks_of(trace):
    """{location group: rank} of those that were recorded."""
    properties = list(trace.definitions.location_group_properties)
    absent = {each.location_group for each in properties if each.name == "placeholder"}
    return {
        each.location_group: each.value
        for each in properties
        if each.name == "rank" and each.location_group not in absent
    }


def events_of(trace, rank):
    groups = [group for group, own in ranks_of(trace).items() if own == rank]
    return [event for location, own in trace.events.items() if location.group in groups for event in own]


def calls_of(trace, rank):
    """How often each MPI function is on the rank's timeline."""
    entered = (
        e.calling_context.region for e in events_of(trace, rank) if isinstance(e, events.CallingContextEnter)
    )
    return Counter(region.name for region in entered if region.paradigm == Paradigm.MPI)


def members(trace, comm, own):
    """World ranks; None for one that is not known."""
    if comm.name == "MPI_COMM_SELF":
        return [own]
    ranks = {
        p.location_group: p.value for p in trace.definitions.location_group_properties if p.name == "rank"
    }
    return [ranks.get(location.group) for location in comm.group.members]


def is_of_handle(event):
    """A collective that makes or frees something, or that is on a file or a window. Diaries have none."""
    return isinstance(event, events.MpiCollectiveEnd | events.NonBlockingCollectiveComplete) and (
        event.collective_op in (CollectiveOp.CREATE_HANDLE, CollectiveOp.DESTROY_HANDLE)
        or getattr(event.communicator, "name", "").startswith(("MPI_File ", "MPI_Win "))
    )


def traced_lines(trace, rank):
    """The rank's diary, as the trace would have it."""
    lines, comms = Counter(), {}

    def world_rank(event, peer):
        if peer == UNDEFINED:
            return -1
        if event.communicator not in comms:
            comms[event.communicator] = members(trace, event.communicator, rank)
        return comms[event.communicator][peer]

    for event in events_of(trace, rank):
        if is_of_handle(event):
            continue
        if isinstance(event, events.MpiSend | events.MpiIsend):
            lines[f"send {world_rank(event, event.receiver)} {event.msg_tag} {event.msg_length}"] += 1
        elif isinstance(event, events.MpiRecv | events.MpiIrecv):
            lines[f"recv {world_rank(event, event.sender)} {event.msg_tag} {event.msg_length}"] += 1
        elif isinstance(event, events.MpiCollectiveEnd | events.NonBlockingCollectiveComplete):
            name = str(event.collective_op).removeprefix("CollectiveOp.")
            lines[f"{name} {world_rank(event, event.root)} {event.size_sent} {event.size_received}"] += 1
    for comm, ranks in comms.items():
        if not comm.name.startswith("MPI_COMM_"):
            lines[" ".join(map(str, ["comm", comm.name.split()[0], *ranks]))] += 1
    return lines


def lines_of(lines, word):
    return Counter({line: count for line, count in lines.items() if line.startswith(word)})


def diary(folder, rank):
    return Counter((folder / f"diary.{rank}").read_text().splitlines())


def assert_matches_diaries(trace, folder, size):
    assert sorted(ranks_of(trace).values()) == list(range(size))
    for rank in range(size):
        traced, written = traced_lines(trace, rank), diary(folder, rank)
        assert written
        assert (traced - written, written - traced) == (Counter(), Counter()), f"rank {rank}"
