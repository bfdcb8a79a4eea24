"""An archive as OTF2's own Python reader sees it, arranged for assertions.

Times are nanoseconds on the archive's clock unless a name ends in `_s`. Stacks run from the outermost frame
to the leaf. Get a Trace from `contract.load`, which checks it first.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import _otf2
import otf2
from otf2 import events

STATES = ("[runnable]", "[sleeping]", "[blocked]")
CPU_NAME = re.compile(r"cpu (\d+)")
PROPERTY_PREFIX = "BPFTRACE_OTF2::"

# OTF2 3.0's Python reader puts the fields of a Comm before an InterComm's own, and so cannot read one.
if len(_fields := otf2.definitions.InterComm._fields) > 6:
    otf2.definitions.InterComm._fields = _fields[:-7] + _fields[-4:]


@dataclass(frozen=True)
class Frame:
    name: str
    binary: str | None
    file: str | None
    line: int | None

    @property
    def in_kernel(self):
        bracketed = (self.binary or "").startswith("[") and self.binary not in ("[vdso]", "[jit]")
        return self.binary == "[kernel]" or (bracketed and not self.name.startswith("["))


@dataclass
class Sample:
    time: int
    frames: tuple[Frame, ...]
    event: str
    weight: int  # nanoseconds for a clock, otherwise events
    context: otf2.definitions.CallingContext

    @property
    def stack(self):
        return tuple(frame.name for frame in self.frames)

    @property
    def leaf(self):
        return self.frames[-1].name


@dataclass
class Interval:
    """From an Enter to its Leave, whose attributes it has."""

    name: str
    start: int
    end: int
    attributes: dict
    frames: tuple[Frame, ...]  # with its own region last

    @property
    def stack(self):
        return tuple(frame.name for frame in self.frames)

    @property
    def duration_s(self):
        return (self.end - self.start) / 1e9


@dataclass(eq=False, repr=False)
class Timeline:
    """What happened on one CPU, or in one thread."""

    trace: "Trace"
    location: otf2.definitions.Location
    events: list

    def events_of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @cached_property
    def samples(self):
        return [
            Sample(
                event.time,
                self.trace.frames(event.calling_context),
                event.interrupt_generator.name,
                attributes(event).get("period", event.interrupt_generator.period),
                event.calling_context,
            )
            for event in self.events_of(events.CallingContextSample)
        ]

    @cached_property
    def intervals(self):
        entered, finished = [], []
        for event in self.events:
            if isinstance(event, events.CallingContextEnter):
                entered.append(event.time)
            elif isinstance(event, events.CallingContextLeave):
                name = event.calling_context.region.name
                frames = self.trace.frames(event.calling_context)
                finished.append(Interval(name, entered.pop(), event.time, attributes(event), frames))
        return finished

    def metric(self, name):
        """[(time, value)]"""
        return [
            (event.time, value)
            for event in self.events_of(events.Metric)
            for member, value in zip(event.metric.members, event.values, strict=True)
            if member.name == name
        ]


class Thread(Timeline):
    def __init__(self, trace, location, own_events):
        super().__init__(trace, location, own_events)
        begin, end = own_events[0], own_events[-1]
        self.attributes = attributes(begin)
        self.pid, self.tid, self.comm = (self.attributes[name] for name in ("pid", "tid", "comm"))
        self.start, self.end = begin.time, end.time
        self.sequence = begin.sequence_count
        self.exit_status = attributes(end).get("exit_status")

    def __repr__(self):
        return f"<thread {self.comm} {self.pid}/{self.tid}>"

    def states(self, *names):
        """The intervals off the CPU: all of them, or those in the named states."""
        return [interval for interval in self.intervals if interval.name in (names or STATES)]

    def calls(self, *names):
        """The calls on the timeline: all of them, or those of the named functions."""
        return [i for i in self.intervals if (i.name in names if names else i.name not in STATES)]

    def time_in_s(self, *names):
        return sum(interval.duration_s for interval in self.states(*names))

    @property
    def cpu_s(self):
        return (self.end - self.start) / 1e9 - self.time_in_s()

    @property
    def cpus(self):
        """The CPUs that it ran on, in order."""
        return [int(value) for _, value in self.metric("CPU")]

    def parameters(self, name):
        """The values of `comm` (renames) or `exec` (files), in order."""
        return [e.string for e in self.events_of(events.ParameterString) if e.parameter.name == name]

    @property
    def creator(self):
        return self.trace.creators.get(self.sequence)


@dataclass(eq=False)
class Process:
    pid: int
    comm: str
    threads: list[Thread] = field(repr=False)

    @property
    def main_thread(self):
        return the(thread for thread in self.threads if thread.tid == self.pid)

    @property
    def samples(self):
        return [sample for thread in self.threads for sample in thread.samples]

    @property
    def cpu_s(self):
        return sum(thread.cpu_s for thread in self.threads)


class Trace:
    def __init__(self, directory):
        self.directory = Path(directory)
        self._frames = {}
        with otf2.reader.open(str(self.directory / "traces.otf2"), batch_events=10000) as reader:
            self.definitions = reader.definitions
            self.description = _otf2.Reader_GetDescription(reader.handle)
            # Ours are named without their prefix.
            self.properties = {
                name.removeprefix(PROPERTY_PREFIX): _otf2.Reader_GetProperty(reader.handle, name)
                for name in _otf2.Reader_GetPropertyNames(reader.handle)
            }
            self.events = {location: [] for location in self.definitions.locations}
            for location, event in reader.events if self.events else ():
                self.events[location].append(event)
        clock = self.definitions.clock_properties
        self.start = clock.global_offset
        self.end = clock.global_offset + clock.trace_length
        self.duration_s = clock.trace_length / 1e9
        self.date = clock.realtime_timestamp

    @property
    def lost_records(self):
        return int(self.properties["LOST_RECORDS"])

    @cached_property
    def binaries(self):
        """region -> the name of its group"""
        groups = (group for group in self.definitions.groups if group.group_type == otf2.GroupType.REGIONS)
        return {region: group.name for group in groups for region in group.members}

    def frame(self, context):
        if context not in self._frames:
            source = context.source_code_location
            place = (source.file, source.line_number) if source else (None, None)
            self._frames[context] = Frame(context.region.name, self.binaries.get(context.region), *place)
        return self._frames[context]

    def frames(self, context):
        return tuple(self.frame(node) for node in chain(context))

    @cached_property
    def threads(self):
        found = []
        for location, own_events in self.events.items():
            for index, event in enumerate(own_events):
                if isinstance(event, events.ThreadBegin):
                    begin = index
                elif isinstance(event, events.ThreadEnd):
                    found.append(Thread(self, location, own_events[begin : index + 1]))
        return sorted(found, key=lambda thread: thread.start)

    @cached_property
    def processes(self):
        members = defaultdict(list)
        for thread in self.threads:
            members[thread.attributes["process"]].append(thread)
        return [Process(own[0].pid, own[0].attributes["process_comm"], own) for own in members.values()]

    @cached_property
    def creators(self):
        """a thread's sequence number -> the thread that created it"""
        return {e.sequence_count: t for t in self.threads for e in t.events_of(events.ThreadCreate)}

    @cached_property
    def cpus(self):
        """number -> Timeline, under -a and --cgroup"""
        return {
            int(match[1]): Timeline(self, location, own_events)
            for location, own_events in self.events.items()
            if (match := CPU_NAME.fullmatch(location.name))
        }

    @cached_property
    def samples(self):
        return [sample for timeline in (*self.threads, *self.cpus.values()) for sample in timeline.samples]

    def thread(self, key):
        """The only thread with this tid or name."""
        return the((t for t in self.threads if key in (t.tid, t.comm)), f"{key!r} among {self.threads}")

    def process(self, key):
        """The only process with this pid or name."""
        return the((p for p in self.processes if key in (p.pid, p.comm)), f"{key!r} among {self.processes}")


def attributes(event):
    return {attribute.name: value for attribute, value in (event.attributes or {}).items()}


def chain(context):
    """The context's ancestors, outermost first, and itself."""
    nodes = []
    while context is not None:
        nodes.append(context)
        context = context.parent
    return nodes[::-1]


def the(items, what="item"):
    found = list(items)
    assert len(found) == 1, f"expected one {what}, found {len(found)}"
    return found[0]


def share(samples, predicate):
    """The fraction of the samples for which the predicate holds."""
    assert samples, "there are no samples"
    return sum(map(bool, map(predicate, samples))) / len(samples)


def leaves(samples):
    return Counter(sample.leaf for sample in samples)
