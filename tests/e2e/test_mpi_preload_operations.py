"""Each kind of MPI operation, on every library and without privileges, against the programs' diaries."""

from mpi_matrix import (
    BUILT,
    OPEN_MPI_4,
    RankReader,
    assert_diaries,
    assert_whole,
    call_counts,
    every_library,
)
from recording import PRELOAD
from unprivileged import needs_plain_events

pytestmark = needs_plain_events


@every_library
def test_every_send_completion_collective_and_communicator(user, library):
    trace = user.record("--mpi", "--", *library.run(user, 4, "everything")).trace
    assert_diaries(trace, user.folder, 4, RankReader.messages)


@every_library
def test_threads_failures_groups_neighbours_windows_and_files(user, library):
    trace = user.record("--mpi", "--", *library.run(user, 3, "kinds")).trace
    assert_diaries(trace, user.folder, 3, RankReader.messages, RankReader.accesses, RankReader.transfers)
    # The library's own calls, as those of its MPI-IO, are not the program's.
    own = {"MPI_Send": 4, "MPI_Barrier": 1, "MPI_Bcast": 2, "MPI_Comm_dup": 4, "MPI_Allreduce": 0}
    for rank in range(3):
        counts = call_counts(trace, rank)
        assert {name: counts[name] for name in own} == own


def test_a_cancelled_send_is_no_message(user):
    preloads = f"LD_PRELOAD={user.copy(PRELOAD)}:{user.copy(BUILT / 'openmpi/canceller.so')}"
    command = OPEN_MPI_4.launch(3, "-x", preloads, *OPEN_MPI_4.program(user, "kinds"), "failures")
    result = user.record("--mpi", "--", *command)
    assert list(result.facts.values()) == [{"cancelled": 1}] * 3
    assert_diaries(result.trace, user.folder, 3, RankReader.messages)
    rows = user.report(result.trace, "--view", "messages")
    assert [row["messages"] for row in rows] == ["1"] * 3


@every_library
def test_a_truncated_message_has_its_peer(user, library):
    trace = user.record("--mpi", "--", *library.run(user, 3, "kinds", "truncations")).trace
    assert_whole(trace, 3)
    for rank in range(3):
        received = [
            line.split()[1:3] for line in RankReader(trace, rank).messages() if line.startswith("recv")
        ]
        assert received == [[str((rank + 2) % 3), str(tag)] for tag in range(3)]


@every_library
def test_a_session_without_mpi_init(user, library):
    library.require("sessions")
    trace = user.record("--mpi", "--", *library.run(user, 3, "kinds", "session")).trace
    assert_diaries(trace, user.folder, 3, RankReader.messages)
