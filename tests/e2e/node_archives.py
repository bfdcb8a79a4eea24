"""Archives of an imagined MPI job's nodes, whose clocks are wrong in known ways. Times are nanoseconds."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

import _otf2
import otf2
from otf2 import CollectiveOp, GroupType, Paradigm, Type, events

from known_archives import PROPERTIES

US, MS, SECOND = 10**3, 10**6, 10**9
DATE = 1_800_000_000 * SECOND
LATENCY = 5 * US
HALVES = "MPI_Comm_split 000000000000000"


@dataclass
class Host:
    name: str
    ranks: list
    skew: int = 0  # of its date
    ppm: float = 0
    wobble: int = 0  # the height of one wave over the run, which no straight line follows
    uptime: int = 1000 * SECOND

    def elapsed(self, time, length):
        return time + round(time * self.ppm / 1e6 + self.wobble * math.sin(2 * math.pi * time / length))


class Job:
    """Each rank's calls as (name, begin, end, records at the begin, records at the end), in true time."""

    def __init__(self, size, name="job.1"):
        self.size, self.name = size, name
        self.calls = defaultdict(list)
        self.totals = defaultdict(list)
        self.has_file = False
        self.now = MS
        self.random = random.Random(size)
        for rank in range(size):
            self.calls[rank].append(("MPI_Init", 1, 2, [], []))

    def members(self, comm):
        return list(range(self.size)) if comm == "world" else list(range(comm, self.size, 2))

    def delay(self):
        return LATENCY + round(self.random.expovariate(1 / US))

    def message(self, sender, receiver, comm="world", tag=0, length=8):
        members, arrival = self.members(comm), self.now + self.delay()
        send = (events.MpiSend, members.index(receiver), comm, tag, length)
        receive = (events.MpiRecv, members.index(sender), comm, tag, length)
        self.calls[sender].append(("MPI_Send", self.now, self.now + US, [send], []))
        self.calls[receiver].append(("MPI_Recv", self.now, arrival, [], [receive]))
        self.now = arrival + US

    def overtaken(self, sender, receiver):
        """The receive that was posted second completes long before the first."""
        for request in (1, 2):
            posting = (events.MpiIrecvRequest, request)
            self.calls[receiver].append(("MPI_Irecv", self.now, self.now + 1, [posting], []))
            self.now += US
        for request in (1, 2):
            self.now += MS
            send = (events.MpiSend, receiver, "world", 0, request)
            self.calls[sender].append(("MPI_Send", self.now, self.now + US, [send], []))
        for request in (2, 1):
            done = (events.MpiIrecv, sender, "world", 0, request, request)
            self.calls[receiver].append(("MPI_Wait", self.now, self.now + LATENCY, [], [done]))
            self.now += MS

    def collective(self, operation, root=None, length=8, comm="world"):
        """Where nothing makes a rank wait for the others, it does not."""
        self.has_file |= comm == "file"
        begins = [self.now + self.random.randrange(20 * US) for _ in range(self.size)]
        if operation == CollectiveOp.BCAST:
            ends = [max(begin, begins[root]) + self.delay() for begin in begins]
        else:
            ends = [(max(begins) if length else begin) + self.delay() for begin in begins]
        for rank, (begin, end) in enumerate(zip(begins, ends, strict=True)):
            last = (
                events.MpiCollectiveEnd,
                operation,
                comm,
                2**32 - 1 if root is None else root,
                length,
                length,
            )
            self.calls[rank].append(("MPI_Collective", begin, end, [(events.MpiCollectiveBegin,)], [last]))
        self.now = max(ends) + US

    def count_instead(self, rank, index, operation):
        """Turns one of its calls into a total, which is written at the very end."""
        _, begin, *_ = self.calls[rank].pop(index)
        self.totals[rank].append((begin, operation))

    def pause(self, time):
        self.now += time

    def true_times(self, rank):
        """Of the events on its location."""
        inner = [
            [begin] * (1 + len(first)) + [end] * (1 + len(last))
            for _, begin, end, first, last in self.calls[rank]
        ]
        return [0, *(time for times in inner for time in times), *[self.now] * (1 + len(self.totals[rank]))]


def exchange(size, rounds=20, name="job.1"):
    """Neighbours both ways, in the world and in its halves, and an allreduce: ten seconds in all."""
    job = Job(size, name)
    for _ in range(rounds):
        for rank in range(size):
            job.message(rank, (rank + 1) % size)
            job.message((rank + 1) % size, rank, tag=1)
        for rank in range(size - 2):
            job.message(rank, rank + 2, comm=rank % 2)
        job.collective(CollectiveOp.ALLREDUCE)
        job.pause(10 * SECOND // rounds)
    return job


class Node:
    """One archive, laid out as docs/archive.md and docs/mpi.md say."""

    def __init__(self, writer, job, host):
        self.writer, self.job, self.host = writer, job, host
        self.define = define = writer.definitions
        node = self.machine = define.system_tree_node(host.name, "host")
        define.system_tree_node_domain(node, otf2.SystemTreeDomain.SHARED_MEMORY)
        for level, domain in (("package", "SOCKET"), ("core", "CORE"), ("cpu", "PU")):
            node = define.system_tree_node(f"{level} 0", level, node)
            define.system_tree_node_domain(node, getattr(otf2.SystemTreeDomain, domain))
        self.locations = [self.location(rank) for rank in range(job.size)]
        own = [self.locations[rank] for rank in host.ranks]
        define.group("threads", GroupType.COMM_LOCATIONS, Paradigm.PTHREAD, members=own)
        self.threads = define.comm(
            "threads", define.group("threads", GroupType.COMM_GROUP, Paradigm.PTHREAD, members=own)
        )
        unknown = self.location(None)
        define.group("ranks", GroupType.COMM_LOCATIONS, Paradigm.MPI, members=[*self.locations, unknown])
        world = define.group(job.name, GroupType.COMM_GROUP, Paradigm.MPI, members=self.locations)
        self.comms = {"world": define.comm("MPI_COMM_WORLD", world)}
        if job.has_file:
            self.comms["file"] = define.comm("MPI_File 0000000000000009", world, self.comms["world"])
        for half in {rank % 2 for rank in host.ranks}:
            known = [self.locations[rank] if rank in host.ranks else unknown for rank in job.members(half)]
            group = define.group(f"half {half}", GroupType.COMM_GROUP, Paradigm.MPI, members=known)
            self.comms[half] = define.comm(f"{HALVES}{half}", group, self.comms["world"])

    def location(self, rank):
        is_here = rank in self.host.ranks
        name = (
            f"app ({100 + self.host.ranks.index(rank)})"
            if is_here
            else "[unknown rank]"
            if rank is None
            else f"rank {rank}"
        )
        parent = self.machine if is_here else self.define.system_tree_node("[other nodes]", "elsewhere")
        group = self.define.location_group(name, system_tree_parent=parent)
        properties = ({} if rank is None else {"rank": rank, "mpi_job": 0}) | (
            {} if is_here else {"placeholder": 1}
        )
        for key, value in properties.items():
            self.define.location_group_property(group, key, Type.UINT32, value)
        location = self.define.location(name, group=group)
        self.writer.event_writer_from_location(location)
        return location

    def tick(self, time):
        return self.host.uptime + self.host.elapsed(time, self.job.now)

    def record(self, time, kind, *arguments):
        if len(arguments) > 1:
            arguments = (arguments[0], self.comms[arguments[1]], *arguments[2:])
        return kind(self.tick(time), *arguments)

    def total(self, begin, operation):
        define, end = self.define, self.tick(self.job.now)
        names = ("filtered::messages", "filtered::messages::sent", "filtered::messages::received")
        members = [
            define.metric_member(name, metric_mode=otf2.MetricMode.ABSOLUTE_POINT, value_type=Type.UINT64)
            for name in names
        ]
        attributes = {
            define.attribute("communicator", type=Type.COMM): self.comms["world"],
            define.attribute("operation", type=Type.STRING): operation,
            define.attribute("since", type=Type.UINT64): end - self.tick(begin),
        }
        return events.Metric(end, define.metric_class(members), [1, 8, 8], attributes)

    def write_rank(self, number, rank):
        define, write = self.define, self.writer.event_writer_from_location(self.locations[rank])
        numbers = {"pid": 100 + number, "tid": 100 + number, "process": number}
        identity = {define.attribute(key, type=Type.UINT32): value for key, value in numbers.items()}
        identity |= {define.attribute(key, type=Type.STRING): "app" for key in ("comm", "process_comm")}
        write(events.ThreadBegin(self.tick(0), self.threads, number, identity))
        for name, begin, end, first, last in self.job.calls[rank]:
            context = define.calling_context(define.region(name, paradigm=Paradigm.MPI), None, None)
            write(events.CallingContextEnter(self.tick(begin), context, 2))
            for time, records in ((begin, first), (end, last)):
                for record in records:
                    write(self.record(time, *record))
            write(events.CallingContextLeave(self.tick(end), context))
        for begin, operation in self.job.totals[rank]:
            write(self.total(begin, operation))
        write(events.ThreadEnd(self.tick(self.job.now), self.threads, number))


def write_node(folder, job, host, **properties):
    sizes = {"chunk_size_events": 256 * 1024, "chunk_size_definitions": 256 * 1024}
    with otf2.writer.open(str(folder), timer_resolution=SECOND, **sizes) as writer:
        _otf2.Archive_SetDescription(writer.handle, "app")
        for key, value in (PROPERTIES | {"CLOCK": "monotonic"} | properties).items():
            _otf2.Archive_SetProperty(writer.handle, f"BPFTRACE_OTF2::{key}", str(value), False)
        node = Node(writer, job, host)
        for number, rank in enumerate(host.ranks):
            node.write_rank(number, rank)
        # The binding has no other way to set the date.
        writer._realtime_timestamp = Fraction(DATE + host.skew, SECOND)
    return folder


def write_job(folder, job, hosts):
    return [write_node(folder / host.name, job, host) for host in hosts]
