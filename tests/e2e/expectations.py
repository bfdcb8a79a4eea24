"""What the workloads must look like in a trace, whichever way and on whichever kernel they were recorded."""

import pytest

from traces import leaves

FAMILY = ("family", "old-thread", "new-thread", "old-child", "new-child", "old-grandchild", "new-grandchild")
BYSTANDER_WORDS = (b"bystander", b"private_business", b"private_argument")


def assert_whole(trace):
    assert (trace.lost_records, trace.properties["COMPLETE"]) == (0, "true")


def assert_split(samples, tolerance=0.03):
    """Three parts to one, each sample with its whole stack."""
    counts = leaves(samples)
    assert counts["heavy"] + counts["light"] >= 100, counts
    assert counts["heavy"] / (counts["heavy"] + counts["light"]) == pytest.approx(0.75, abs=tolerance)
    for stack in {sample.stack for sample in samples if sample.leaf in ("heavy", "light")}:
        assert stack[0] == "_start" and stack[-3:-1] == ("main", "work"), stack


def assert_time_on_cpu(between_switches_s, facts, tolerance):
    """Against the workload's own counter, which also runs while a hypervisor holds the CPU back."""
    assert between_switches_s == pytest.approx(facts["on_cpu_ns"] / 1e9, rel=tolerance)


def assert_sampled_time(sampled_s, facts, tolerance):
    """Samples may see a part of stolen time, which only the counter has, and switches, which it lacks."""
    most_ns = max(facts["cpu_ns"], facts["on_cpu_ns"])
    assert facts["cpu_ns"] * (1 - tolerance) <= sampled_s * 1e9 <= most_ns * (1 + tolerance)


def assert_family(trace, facts):
    """Each member is there under its own ids, with its work, below its parent."""
    assert facts.keys() == set(FAMILY)
    for name, member in facts.items():
        thread = trace.thread(member["tid"])
        assert thread.pid == member["pid"]
        assert thread.location.name == f"{name} ({member['tid']})"
        assert thread.exit_status == 0
        assert any(sample.stack[-2:] == ("live", "burn") for sample in thread.samples), name
        if "child" in name:
            assert thread.location.group.name == f"{name} ({member['pid']})"
            assert thread.location.group.creating_location_group.name.endswith(f"({member['ppid']})")
    assert trace.thread("new-thread").creator is trace.thread("family")
    assert trace.thread("new-grandchild").creator is trace.thread("new-child")


def assert_absent(folder, words=BYSTANDER_WORDS):
    """From every byte and every name in the folder."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    for path in files:
        content = str(path.relative_to(folder)).encode() + path.read_bytes()
        assert not [word for word in words if word in content], path


def assert_refusal(result, status, *words):
    """The cause, then a next step, and nothing for a pipe to pick up."""
    assert (result.status, result.stdout) == (status, ""), result.stderr
    assert result.stderr.startswith("bpftrace-otf2: ")
    assert len(result.stderr.splitlines()) >= 2, f"no remedy in {result.stderr!r}"
    for word in words:
        assert word.lower() in result.stderr.lower()


def during(phase, items, moment=lambda item: item.start):
    """The items that fall between a workload's `start_ns` and `end_ns`."""
    return [item for item in items if phase["start_ns"] <= moment(item) <= phase["end_ns"]]
