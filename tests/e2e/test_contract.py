"""The checker accepts a hand-written archive that keeps the contract, and rejects each way to break it."""

import _otf2
import otf2
import pytest
from otf2 import events

import contract

PROPERTIES = {
    "FORMAT": "1",
    "LOST_RECORDS": "0",
    "THROTTLED": "0",
    "DAMAGED_BYTES": "0",
    "COMPLETE": "true",
    "CLOCK": "monotonic",
}
DOMAINS = (contract.Domain.SHARED_MEMORY, contract.Domain.SOCKET, contract.Domain.CORE, contract.Domain.PU)
GOOD = """begin 1; sample main/f 3; sample main/g 2; sample main/g 1; enter main/read 2;
    sample main/read/vfs_read 2; enter main/read/[sleeping] 2; leave main/read/[sleeping]; leave main/read;
    sample main/f 2; off; on; sample [truncated]/f 3; enter [runnable] 2; leave [runnable]; end 1"""


class Author:
    """Writes one location from steps such as `sample main/f 3`, a microsecond apart."""

    def __init__(self, writer, name, group, domains):
        self.define = define = writer.definitions
        node = None
        for depth, domain in enumerate(domains):
            node = define.system_tree_node(f"level {depth}", parent=node)
            define.system_tree_node_domain(node, domain)
        self.location = define.location(name, group=define.location_group(group, system_tree_parent=node))
        members = {"paradigm": otf2.Paradigm.PTHREAD, "members": [self.location]}
        define.group("all", group_type=otf2.GroupType.COMM_LOCATIONS, **members)
        threads = define.group("threads", group_type=otf2.GroupType.COMM_GROUP, **members)
        self.comm = define.comm("threads", group=threads)
        self.write = writer.event_writer_from_location(self.location)

    def context(self, path):
        node = None
        for name in path.split("/"):
            node = self.define.calling_context(self.define.region(name), None, node)
        return node

    def begin(self, time, sequence, without=None):
        values = {"pid": 7, "tid": 8, "process": 1, "comm": "work", "process_comm": "work"}
        types = {int: otf2.Type.UINT32, str: otf2.Type.STRING}
        named = {self.define.attribute(k, type=types[type(v)]): v for k, v in values.items() if k != without}
        return events.ThreadBegin(time, self.comm, int(sequence), named)

    def end(self, time, sequence):
        return events.ThreadEnd(time, self.comm, int(sequence))

    def create(self, time, sequence):
        return events.ThreadCreate(time, self.comm, int(sequence))

    def sample(self, time, path, distance, exponent=-9):
        generator = self.define.interrupt_generator("cpu-clock", exponent=int(exponent), period=1000)
        return events.CallingContextSample(time, self.context(path), int(distance), generator)

    def enter(self, time, path, distance):
        return events.CallingContextEnter(time, self.context(path), int(distance))

    def leave(self, time, path):
        return events.CallingContextLeave(time, self.context(path))

    def plain(self, time, name):
        return events.Enter(time, self.define.region(name))

    def off(self, time):
        return events.MeasurementOnOff(time, otf2.MeasurementMode.OFF)

    def on(self, time):
        return events.MeasurementOnOff(time, otf2.MeasurementMode.ON)

    def group_regions(self):
        for binary, names in {"/bin/work": ("main", "f", "g", "read"), "[kernel]": ("vfs_read",)}.items():
            regions = [self.define.region(name) for name in names]
            self.define.group(binary, group_type=otf2.GroupType.REGIONS, members=regions)


def write(folder, steps=GOOD, name="work (8)", group="work (7)", domains=DOMAINS, ticks=10**9, **properties):
    with otf2.writer.open(str(folder / "trace"), timer_resolution=ticks) as writer:
        _otf2.Archive_SetDescription(writer.handle, "written by hand")
        for key, value in (PROPERTIES | properties).items():
            if value is not None:
                _otf2.Archive_SetProperty(writer.handle, f"BPFTRACE_OTF2::{key}", value, False)
        author = Author(writer, name, group, domains)
        for index, step in enumerate(steps.split(";"), start=1):
            verb, *arguments = step.split()
            author.write(getattr(author, verb)(1000 * index, *arguments))
        author.group_regions()
    return folder / "trace"


def test_a_good_archive_is_accepted_and_read_back(tmp_path):
    thread = contract.load(write(tmp_path)).process(7).threads[0]
    assert (thread.tid, thread.comm) == (8, "work")
    assert thread.samples[3].stack == ("main", "read", "vfs_read")
    assert [frame.in_kernel for frame in thread.samples[3].frames] == [False, False, True]
    assert [state.name for state in thread.states()] == ["[sleeping]", "[runnable]"]
    assert thread.cpu_s == pytest.approx(13e-6)


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ("enter main/read 3; sample main/f 2; leave main/read", "outside the entered region"),
        ("enter main/read 3; enter [sleeping] 2; leave [sleeping]; leave main/read", "outside the entered"),
        ("enter main/read 3; sample main/read/f 4; leave main/read", "above the entered region"),
        ("enter main/read 3", "never left"),
        ("leave main/read", "not entered last"),
        ("enter f 2; enter f/g 2; leave f; leave f/g", "not entered last"),
        ("sample f 2; enter f 1; leave f", "enters nothing"),
        ("enter [blocked] 2; enter [blocked]/[runnable] 2", "while off the CPU"),
        ("sample main/f 2", "names a new node"),
        ("sample main/f 3; sample main/g 1", "names a new node"),
        ("enter main/read 3; leave main/read; sample main/read 1", "names a new node"),
        ("sample main/f 4", "beyond the root"),
        ("sample main/f 3; sample main 0", "distance 0"),
        ("sample main/[truncated]/f 4", "not outermost"),
        ("sample vfs_read/main 3", "user frame below a kernel frame"),
        ("sample stray 2", "no binary's group"),
        ("sample main 2 -6", "wrong unit"),
        ("plain main", "plain Enter"),
        ("off", "never closed"),
        ("off; off; on", "does not alternate"),
        ("create 2", "not followed by its ThreadBegin"),
        ("begin 2; end 2", "threads overlap"),
        ("end 1; begin 1", "repeated sequence number"),
        ("end 1; sample main 2; begin 2", "outside a thread"),
        ("end 1; begin 2", "another thread's end"),
        ("end 1; begin 2 tid", "missing attributes"),
    ],
)
def test_bad_events_are_rejected(tmp_path, steps, complaint):
    with pytest.raises(contract.Violation, match=complaint):
        contract.load(write(tmp_path, f"begin 1; {steps}; end 1"))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"steps": "begin 1; sample main 2"}, "has no end"),
        ({"name": "work (9)"}, "another tid"),
        ({"group": "work"}, "another pid"),
        ({"name": "cpu 0", "group": "cpu 0"}, "not a thread"),
        ({"name": "cpu 0", "group": "cpu 0", "steps": "enter [other] 2; enter [other]/[other] 2"}, "two thr"),
        ({"domains": DOMAINS[:2] + DOMAINS[3:]}, "system tree"),
        ({"ticks": 10**6}, "nanoseconds"),
        ({"FORMAT": "2"}, "FORMAT"),
        ({"LOST_RECORDS": None}, "LOST_RECORDS"),
        ({"steps": "begin 1; end 1", "LOST_RECORDS": "3"}, "no gap is marked"),
    ],
)
def test_bad_definitions_are_rejected(tmp_path, change, complaint):
    with pytest.raises(contract.Violation, match=complaint):
        contract.load(write(tmp_path, **change))


def test_a_damaged_file_is_rejected(tmp_path):
    archive = write(tmp_path)
    (archive / "traces.def").write_bytes(b"not definitions")
    with pytest.raises(contract.Violation, match="otf2-print"):
        contract.load(archive)
