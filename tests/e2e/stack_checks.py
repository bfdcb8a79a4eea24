"""What the tests of call stacks share: programs built on the spot, and what a true stack looks like."""

import re
import subprocess
from collections import Counter

from recording import CHECKOUT
from traces import share

SOURCES = CHECKOUT / "tests/fixtures/stacks"
SPINNER = SOURCES / "spinner.c"
THREAD_ENTRIES = ("clone3", "__clone3", "clone", "__clone")


def build(output, *flags, compiler="gcc", source=SPINNER):
    output.parent.mkdir(exist_ok=True)
    command = [compiler, "-O2", "-g", "-o", output, source, *flags]
    subprocess.run(command, check=True, cwd=output.parent)
    return output


def build_twins(folder, *flags):
    """Two files with the same layout, whose leaves are `first` and `other` like the files."""
    return [build(folder / name, f"-DLEAF={name}", *flags) for name in ("first", "other")]


def in_turn(commands):
    """A shell that runs them all, so that they share a recording."""
    return ("sh", "-ec", "\n".join(map(str, commands)))


def user_frames(sample):
    return tuple(frame for frame in sample.frames if not frame.in_kernel)


def user_stack(sample):
    return tuple(frame.name for frame in user_frames(sample))


def with_user_half(samples):
    """A thread has none inside execve, or once it has given up its memory."""
    return [s for s in samples if any(frame.binary != "[unknown]" for frame in user_frames(s))]


def below(name, samples):
    return [sample for sample in samples if name in sample.stack]


def is_complete(sample):
    return sample.stack[0] != "[truncated]"


def entry_point_name(binary):
    """What a stripped file's entry point is called, from its ELF header."""
    with open(binary, "rb") as file:
        entry = int.from_bytes(file.read(32)[24:], "little")
    return f"+{entry:#x}"


def is_true_bottom(frame):
    named = frame.name in ("_start", "_dl_start_user", *THREAD_ENTRIES)
    return named or frame.name.endswith(entry_point_name(frame.binary))


def assert_complete(samples, least=0.99, count=100):
    """That share is not marked as truncated, and none of those begins anywhere but at an entry point."""
    samples = with_user_half(samples)
    assert len(samples) >= count
    cuts = Counter(user_stack(sample)[1:3] for sample in samples if not is_complete(sample))
    assert share(samples, is_complete) >= least, cuts.most_common(10)
    bottoms = {sample.frames[0] for sample in samples if is_complete(sample)}
    assert [frame for frame in bottoms if not is_true_bottom(frame)] == []


def assert_spinner(samples, leaf="leaf", callers=("main", "outer", "middle"), bottom=("_start",)):
    """Most of the time is in the leaf, and always below the same callers."""
    stacks = Counter(user_stack(sample) for sample in samples if user_stack(sample)[-1:] == (leaf,))
    assert stacks.total() >= max(20, len(samples) / 2), Counter(map(user_stack, samples)).most_common(5)
    for stack in stacks:
        assert stack[0] in bottom and stack[-len(callers) - 1 : -1] == callers, stack


def truncations(result):
    """The summary's {reason: count}."""
    return {reason: int(count) for count, reason in re.findall(r"(\d+) truncated (.*)", result.stderr)}


def assert_summary_agrees(result):
    """The summary counts as truncated the samples that are so in the archive, wherever the mark stands."""
    marked = sum("[truncated]" in sample.stack for sample in result.trace.samples)
    assert sum(truncations(result).values()) == marked, result.stderr
    percent, stacks = re.search(r"complete stacks: (.*)% of (\d+)", result.stderr).groups()
    assert float(percent) == 1000 * (int(stacks) - marked) // int(stacks) / 10
