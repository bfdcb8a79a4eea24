"""Code that a program has copied to other memory at the same addresses, as is done to get huge pages."""

from collections import Counter

import pytest

from guests import Scenario
from recording import WORKLOADS
from stack_checks import SPINNER, assert_complete, assert_spinner, build, user_stack
from unprivileged import needs_plain_events, user_tracer

MOVER = WORKLOADS / "moved_text"
PROGRAM_WAYS = ("mremap", "whole", "memfd", "memfd_with_header")
LIBRARY_WAYS = ("mremap", "fill", "memfd", "memfd_with_header")
HUGE_PAGES = Scenario(
    f"""
    echo 8 >/proc/sys/vm/nr_hugepages
    mkdir /tmp/huge
    mount -t hugetlbfs none /tmp/huge
    for way in hugetlb /tmp/huge/text; do
        record ${{way##*/}} -F 199 -- $WORKLOADS/moved_text $way 1.5 {WORKLOADS}/huge_spinner.so
    done
    umount /tmp/huge
    echo 0 >/proc/sys/vm/nr_hugepages
""",
    slow=True,
    prepare=lambda: build(
        WORKLOADS / "huge_spinner.so",
        "-shared",
        "-fPIC",
        "-Wl,-z,max-page-size=0x200000,-z,separate-code",
        SPINNER.with_name("padding.s"),
    ),
)


@pytest.fixture(scope="module")
def library(module_tracer):
    return build(module_tracer.folder / "spinner.so", "-shared", "-fPIC")


def assert_named(samples, binary, count=100):
    assert_spinner(samples)
    in_leaf = [sample for sample in samples if sample.leaf == "leaf"]
    assert_complete(in_leaf, least=1, count=count)
    assert {sample.frames[-1].binary for sample in in_leaf} == {str(binary)}


def assert_nothing_unknown(samples):
    assert not [sample.stack for sample in samples if "[jit]" in {frame.binary for frame in sample.frames}]


@pytest.mark.parametrize("way", [*PROGRAM_WAYS, "fork"])
def test_a_program_that_moves_its_text(tracer, way):
    samples = tracer.record("--", MOVER, way, 0.3).trace.samples
    assert_named(samples, MOVER)
    assert_nothing_unknown(samples)


@pytest.mark.parametrize("way", LIBRARY_WAYS)
def test_a_library_whose_text_is_moved(tracer, library, way):
    samples = tracer.record("--", MOVER, way, 0.3, library).trace.samples
    assert_named(samples, library)
    assert_nothing_unknown(samples)


def attach_later(tracer, *arguments):
    workload = tracer.workload("moved_text", *arguments)
    running = tracer.attach("-p", workload.pid)
    workload.go()
    return running.finish().trace.samples


@pytest.mark.parametrize("way", PROGRAM_WAYS)
def test_attaching_after_the_programs_text_was_moved(tracer, way):
    assert_named(attach_later(tracer, way, 0.3), MOVER)


@pytest.mark.parametrize("way", LIBRARY_WAYS)
def test_attaching_after_a_librarys_text_was_moved(tracer, library, way):
    assert_named(attach_later(tracer, way, 0.3, library), library)


def test_generated_code_at_a_closed_librarys_address_does_not_get_its_names(tracer, library):
    samples = tracer.record("--", MOVER, "generated", 0.3, library).trace.samples
    before = [sample for sample in samples if sample.leaf == "leaf"]
    later = [sample for sample in samples if sample.time > before[-1].time]
    assert len(before) >= 100
    assert Counter(sample.frames[-1].binary for sample in later)["[jit]"] >= 100
    assert sum("outer" in user_stack(sample) for sample in later) <= 2  # the library's last moments


@HUGE_PAGES
@pytest.mark.parametrize("trace", ["hugetlb", "text"])
def test_real_huge_pages(guest, trace):
    assert_named(guest.trace(trace).samples, WORKLOADS / "huge_spinner.so", count=50)


@needs_plain_events
@pytest.mark.parametrize("way", ["mremap", "memfd_with_header"])
def test_moved_text_without_privileges(way):
    with user_tracer() as tracer:
        samples = tracer.record("--", MOVER, way, 0.3).trace.samples
        assert_named(samples, tracer.copy(MOVER))
