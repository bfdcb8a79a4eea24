"""What the tests of probes share."""

import csv
import io
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from otf2 import events

from recording import BUILD, PROGRAM
from traces import attributes

FIXTURES = BUILD / "fixtures/probes"


@dataclass
class Entry:
    time: int
    stack: tuple[str, ...]
    attributes: dict


def view(trace, name="calls"):
    command = [PROGRAM, "report", trace.directory, "--view", name, "--format", "csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return list(csv.DictReader(io.StringIO(done.stdout)))


def column(trace, name="calls"):
    """function -> that column of the view `calls`, where it is not 0"""
    totals = Counter()
    for row in view(trace):
        totals[row["function"]] += int(row[name])
    return dict(+totals)


def calls(trace, name):
    return [interval for thread in trace.threads for interval in thread.intervals if interval.name == name]


def entries(trace, name):
    return [
        Entry(event.time, tuple(f.name for f in trace.frames(event.calling_context)), attributes(event))
        for thread in trace.threads
        for event in thread.events_of(events.CallingContextEnter)
        if event.calling_context.region.name == name
    ]


def private_copy(tracer, path):
    """In the tracer's folder, where its name alone finds it and no other test has probes on it."""
    return shutil.copy(path, tracer.folder)


def patched_kib(pid, program):
    """The kernel sets a breakpoint in a private copy of its page."""
    thread = max(Path(f"/proc/{pid}/task").iterdir(), key=lambda task: len((task / "maps").read_text()))
    code = rf"r-xp [^\n]*{re.escape(str(program))}\n.*?Anonymous: +(\d+)"
    return int(re.search(code, (thread / "smaps").read_text(), re.DOTALL)[1])


def await_notice(recording, text):
    def is_journalled():
        report = [PROGRAM, "report", recording.output, "--view", "calls"]
        return text in subprocess.run(report, capture_output=True, text=True).stderr

    recording.wait_for(is_journalled, f"it said {text!r}")


def summed(facts):
    return dict(sum(map(Counter, facts.values()), Counter()))


def check_probed(trace, facts):
    """Of the workload `probed`, with every function that it counts."""
    assert column(trace) == summed(facts)
    assert {call.attributes["result"] for call in calls(trace, "leaf")} == {3 * n for n in range(301)}
    assert {entry.stack[-3:] for entry in entries(trace, "leaf")} == {("work", "branch", "leaf")}
    assert min(call.duration_s for call in calls(trace, "nap")) >= 0.03
    assert column(trace, "unfinished") == {"descend": 2 * (101 - 64)}


# All stacks of one run of `probed` fit, so none is left out however late the recorder gets a CPU.
ROOMY_RINGS = ("-m", "32M")
PROBED_FUNCTIONS = ("leaf", "branch", "descend", "nap", "spin*")
NEVER_RETURNING = ("h_jumps_away", "h_is_jumped_over", "h_exits", "h_is_cancelled")


def check_hazards(trace, facts):
    """Of the workload `hazards`, with h_*."""
    own = facts["calls"]
    counted = {name: count for name, count in column(trace).items() if name.startswith("h_")}
    assert len(counted) >= 20
    assert counted == {name: own.get(name, own["rounds"]) for name in counted}
    unfinished = column(trace, "unfinished")
    # Coroutines do not nest, so a timeline cannot hold all of their calls.
    assert unfinished.pop("h_yields") < own["rounds"]
    assert unfinished == dict.fromkeys(NEVER_RETURNING, own["rounds"])


def check_markers(trace):
    """Of the workload `markers`."""
    stock = (10, -20, 30, -40)
    expected = [(n, -n, 1234567890123, stock[n % 4], -20, 65536 - n) for n in range(1, 26)]
    orders = entries(trace, "shop:order__placed")
    assert [tuple(entry.attributes[f"arg{i}"] for i in range(6)) for entry in orders] == expected
    assert {entry.stack[-3:] for entry in orders} == {("main", "order", "shop:order__placed")}
    assert [len(entries(trace, name)) for name in ("shop:guarded", "shop:closed")] == [25, 1]
