"""Archives of whole jobs, with hosts, ranks, devices and metrics, whose truths a test states itself.

Times are milliseconds. A location's events may be given in any order; those of one time stay in theirs.
"""

import contextlib
import csv
import io
import itertools
import subprocess

import otf2
from otf2 import events

import known_archives
from known_archives import MS, START
from recording import PROGRAM

LIBC = "/lib/libc.so.6"
NO_ROOT = 2**32 - 1


def report(folder, view, *arguments, form="csv"):
    command = [PROGRAM, "report", folder, "--view", view, "--format", form, *arguments]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout))) if form == "csv" else result.stdout


def caption(folder, view, *arguments):
    return report(folder, view, *arguments, form="text").splitlines()[0]


class Place:
    """One location."""

    def __init__(self, job, name, group, kind=otf2.LocationType.CPU_THREAD):
        self.job = job
        self.define = job.define
        self.location = job.define.location(name, type=kind, group=group)
        self.pending = []
        self.numbers = itertools.count(1)
        job.places.append(self)

    def add(self, kind, time, *fields, **attributes):
        types = {int: otf2.Type.UINT64, str: otf2.Type.STRING, otf2.definitions.Region: otf2.Type.REGION}
        given = {self.define.attribute(k, type=types[type(v)]): v for k, v in attributes.items()}
        self.pending.append(kind(START + round(time * MS), *fields, given or None))

    @contextlib.contextmanager
    def inside(self, begin, end, *stack, **outcome):
        context = self.job.context(stack)
        self.add(events.CallingContextEnter, begin, context, 1)
        yield
        self.add(events.CallingContextLeave, end, context, **outcome)

    def stay(self, begin, end, *stack, **outcome):
        with self.inside(begin, end, *stack, **outcome):
            pass

    def samples(self, begin, end, *stack):
        self.samples_of(begin, end, self.job.context(stack))

    def samples_of(self, begin, end, context):
        """One in the middle of each millisecond."""
        for time in range(begin, end):
            self.add(events.CallingContextSample, time + 0.5, context, 1, self.job.archive.generator)

    def transfer(self, begin, end, handle, size):
        number = next(self.numbers)
        write = (otf2.IoOperationMode.WRITE, otf2.IoOperationFlag.NONE)
        self.add(events.IoOperationBegin, begin, handle, *write, size, number)
        self.add(events.IoOperationComplete, end, handle, size, number)

    def write(self, begin, end, path, size, blocked=False):
        call = ("main", ("write", "[syscalls]"))
        with self.inside(begin, end, *call):
            self.transfer(begin, end, self.job.handle(path, "POSIX"), size)
            if blocked:
                self.stay(begin, end, *call, "[blocked]")

    def metric_class(self, names, **properties):
        members = [self.define.metric_member(n, value_type=otf2.Type.DOUBLE, **properties) for n in names]
        return self.define.metric_class(tuple(members))

    def move(self, time, cpu):
        self.add(events.Metric, time, self.metric_class(["CPU"]), [cpu])


class Rank(Place):
    @contextlib.contextmanager
    def call(self, begin, end, name, caller="main"):
        with self.inside(begin, end, *dict.fromkeys(("main", caller)), name):
            yield

    def send(self, begin, end, to, tag=0, size=8, comm=None, **site):
        with self.call(begin, end, "MPI_Send", **site):
            self.add(events.MpiSend, begin, to, comm or self.job.world, tag, size)

    def receive(self, begin, end, sender, tag=0, size=8, comm=None, **site):
        with self.call(begin, end, "MPI_Recv", **site):
            self.add(events.MpiRecv, end, sender, comm or self.job.world, tag, size)

    def post_send(self, time, to, request, tag=0, size=8):
        with self.call(time, time, "MPI_Isend"):
            self.add(events.MpiIsend, time, to, self.job.world, tag, size, request)

    def post_receive(self, time, request):
        with self.call(time, time, "MPI_Irecv"):
            self.add(events.MpiIrecvRequest, time, request)

    def wait(self, begin, end, sends=(), receives=()):
        """Of requests, and of (request, sender)."""
        with self.call(begin, end, "MPI_Waitall"):
            for request in sends:
                self.add(events.MpiIsendComplete, end, request)
            for request, sender in receives:
                self.add(events.MpiIrecv, end, sender, self.job.world, 0, 8, request)

    def collective(self, begin, end, name, root=NO_ROOT, comm=None, **site):
        operation = getattr(otf2.CollectiveOp, name.upper())
        size = 0 if name == "Barrier" else 8
        with self.call(begin, end, f"MPI_{name}", **site):
            self.add(events.MpiCollectiveBegin, begin)
            self.add(events.MpiCollectiveEnd, end, operation, comm or self.job.world, root, size, size)

    def totals(self, time, name, calls, total, sent):
        counted = self.metric_class(["filtered::calls", "filtered::time"])
        region = self.job.context([name]).region
        self.add(events.Metric, time, counted, [calls, total / 1000], region=region, bytes=sent)


class Job:
    def __init__(self, archive, length, cpus):
        self.archive = archive
        self.define = archive.define
        self.length = length
        self.cpus = cpus
        self.places = []
        self.endings = []
        self.hosts = {}
        self.ids = itertools.count(100)

    def node(self, name, parent, domain):
        node = self.define.system_tree_node(name, parent=parent)
        self.define.system_tree_node_domain(node, domain)
        return node

    def host(self, name):
        if name not in self.hosts:
            self.hosts[name] = self.node(name, self.archive.host, otf2.SystemTreeDomain.SHARED_MEMORY)
            for number in range(self.cpus):
                self.node(f"cpu {number}", self.hosts[name], otf2.SystemTreeDomain.PU)
        return self.hosts[name]

    def group(self, name, host):
        return self.define.location_group(name, system_tree_parent=self.host(host))

    def context(self, stack):
        if not (isinstance(stack[-1], str) and stack[-1].startswith("MPI_")):
            return self.archive.context(stack)
        region = self.define.region(stack[-1], paradigm=otf2.Paradigm.MPI)
        return self.define.calling_context(region, None, self.archive.context(stack[:-1]))

    def handle(self, path, paradigm):
        file = self.define.io_regular_file(path, scope=self.archive.host)
        kind = self.define.io_paradigm(
            paradigm, paradigm, otf2.IoParadigmClass.SERIAL, otf2.IoParadigmFlag.OS
        )
        return self.define.io_handle(path, file, kind)

    def thread(self, pid=None, cpu=0, begin=0, end=None, comm="app", host="a", kind=Place):
        """The first has the id 100, the next 101, and so on."""
        tid = next(self.ids)
        pid = pid or tid
        thread = kind(self, f"{comm} ({tid})", self.group(f"{comm} ({pid})", host))
        identity = {"pid": pid, "tid": tid, "process": pid, "comm": comm, "process_comm": comm}
        thread.add(events.ThreadBegin, begin, self.archive.comm, tid, **identity)
        thread.move(begin, cpu)
        self.endings.append((thread, end or self.length, tid))
        return thread

    def ranks(self, count, hosts="a", initialised=True):
        ranks = [self.thread(cpu=i, host=hosts[i % len(hosts)], kind=Rank) for i in range(count)]
        members = [rank.location for rank in ranks]
        self.define.group("ranks", otf2.GroupType.COMM_LOCATIONS, otf2.Paradigm.MPI, members=members)
        self.world = self.comm("MPI_COMM_WORLD", ranks)
        for rank in ranks if initialised else ():
            rank.stay(0, 0, "main", "MPI_Init")
        return ranks

    def comm(self, name, ranks):
        members = [rank.location for rank in ranks]
        group = self.define.group(name, otf2.GroupType.COMM_GROUP, otf2.Paradigm.MPI, members=members)
        return self.define.comm(name, group)

    def cpu(self, number, host="a"):
        name = f"cpu {number}"
        node = self.node(name, self.host(host), otf2.SystemTreeDomain.PU)
        return Place(self, name, self.define.location_group(name, system_tree_parent=node))

    def device(self, host="a"):
        return Place(self, "device", self.group("[block devices]", host))

    def counters(self, scope, readings, host="a"):
        """`readings` is {time: {name: value}}."""
        place = Place(
            self, f"{scope} {next(self.ids)}", self.group("[metrics]", host), otf2.LocationType.METRIC
        )
        node = (
            self.host(host) if scope == host else self.define.system_tree_node(scope, parent=self.host(host))
        )
        names = list(next(iter(readings.values())))
        members = place.metric_class(names, metric_mode=otf2.MetricMode.ACCUMULATED_START)
        instance = self.define.metric_instance(members, place.location, scope=node)
        for time, values in readings.items():
            place.add(events.Metric, time, instance, [values[name] for name in names])

    def write(self):
        for thread, end, tid in self.endings:
            thread.add(events.ThreadEnd, end, self.archive.comm, tid)
        for place in self.places:
            write = self.archive.writer.event_writer_from_location(place.location)
            for event in sorted(place.pending, key=lambda event: event.time):
                write(event)


@contextlib.contextmanager
def job(folder, length=1000, cpus=4, **properties):
    with known_archives.archive(folder, **properties) as archive:
        described = Job(archive, length, cpus)
        yield described
        described.write()
