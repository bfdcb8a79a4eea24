"""Calls from unusual places are recorded, or their absence is told."""

import pytest

from call_checks import bytes_moved
from mpi_matrix import OPEN_MPI_4, call_counts, notices
from unprivileged import needs_plain_events

pytestmark = needs_plain_events


def record(user, case):
    return user.record("--mpi", "--", *OPEN_MPI_4.run(user, 2, "corners", case)).trace


@pytest.mark.parametrize("case", ["after_longjmp", "after_early_free"])
def test_later_calls_are_all_there(user, case):
    trace = record(user, case)
    assert call_counts(trace, 1)["MPI_Recv"] == 101
    assert "callback" not in notices(trace)


def test_calls_in_a_callback_are_told_of(user):
    trace = record(user, "in_callback")
    assert call_counts(trace, 1)["MPI_Recv"] == 1
    assert "called MPI from a callback" in notices(trace)


def test_the_calls_of_a_thread_without_a_ring_count_as_lost(user):
    assert record(user, "without_descriptors").lost_records == 2 * 100


def test_a_file_keeps_its_name_in_a_thread_that_did_not_open_it(user):
    written = bytes_moved(record(user, "with_shared_files"))[1]
    assert written == {str(user.folder / f"out-{rank}-{i}"): 9 for rank in range(2) for i in range(20)}
