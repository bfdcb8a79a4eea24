"""--mpi under the verifiers and the links of other kernels."""

import shlex

from guests import Scenario
from mpi_runs import MPICH, OPEN_MPI, assert_matches_diaries
from probing import column


def scenario(option, library, ranks, command):
    return Scenario(
        f"""
        ip link set lo up
        cp -r {library.folder} /tmp
        record trace --no-instruction-sampling --max-overhead 100 {option} -- \
            {shlex.join(library.launcher)} -n {ranks} /tmp/{library.name}/{command}
        rm -r /tmp/{library.name}
        """,
        slow=True,
    )


EVERYTHING = scenario("--mpi --instrument uprobes", OPEN_MPI, 4, "everything")
PRELOADED = scenario("--mpi", MPICH, 2, "rounds steady 10")
PROFILE = scenario("--mpi=profile --instrument uprobes", MPICH, 2, "rounds steady 10")


@EVERYTHING
def test_open_mpi_is_traced_whole(guest):
    assert_matches_diaries(guest.trace(), guest.folder, 4)


@PRELOADED
def test_the_preload_library_is_drained(guest):
    assert_matches_diaries(guest.trace(), guest.folder, 2)


@PROFILE
def test_mpich_is_profiled(guest):
    assert column(guest.trace()) == {"MPI_Init_thread": 2, "MPI_Sendrecv": 20, "MPI_Finalize": 2}
