"""LAMMPS, GROMACS and hpcc without privileges. A PMPI tool in the same run writes down what they send."""

import subprocess
from collections import Counter

from mpi_matrix import OPEN_MPI_4, RankReader, assert_same, assert_whole
from mpi_runs import OPEN_MPI, diary
from recording import CHECKOUT, PATIENCE_S
from unprivileged import needs_plain_events

pytestmark = needs_plain_events
INPUTS = CHECKOUT / "tests/workloads"

WATER_TOPOLOGY = """#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spc.itp"
[ system ]
water
[ molecules ]
SOL 1728
"""
WATER_RUN = "nsteps = 40\ndt = 0.002\ncoulombtype = PME\nrcoulomb = 0.8\nrvdw = 0.8\n"


def assert_traced_whole(user, *command):
    witness = user.copy(OPEN_MPI.folder / "witness.so")
    launch = OPEN_MPI_4.launch(2, "-x", f"LD_PRELOAD={witness}", *command)
    result = user.record("--mpi", "--no-process-recording", "--", *launch)
    assert_whole(result.trace, 2)
    assert "unmatched" not in result.stderr
    written = [diary(user.folder, rank) for rank in range(2)]
    for rank in range(2):
        received = Counter(
            line.replace(f"send {rank}", f"recv {sender}")
            for sender in range(2)
            for line in written[sender].elements()
            if line.startswith(f"send {rank} ")
        )
        traced = (
            line for line in RankReader(result.trace, rank).messages() if line.startswith(("send", "recv"))
        )
        assert_same(traced, written[rank] + received, rank)
        assert received.total() > 100


def test_lammps(user):
    (user.folder / "input").write_text((INPUTS / "melt.lammps").read_text().replace("run 700", "run 100"))
    assert_traced_whole(user, "lmp", "-log", "none", "-screen", "none", "-in", "input")


def test_gromacs(user):
    (user.folder / "topol.top").write_text(WATER_TOPOLOGY)
    (user.folder / "grompp.mdp").write_text(WATER_RUN)
    for step in ("genconf -f /usr/share/gromacs/top/spc216.gro -nbox 2 -o conf.gro", "grompp"):
        process = user.spawn(
            ["gmx", *step.split()], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        output, _ = process.communicate(timeout=PATIENCE_S)
        assert process.returncode == 0, output
    assert_traced_whole(user, "gmx_mpi", "mdrun", "-ntomp", 1, "-pin", "off")
    assert "Finished mdrun" in (user.folder / "md.log").read_text()


def test_hpcc(user):
    (user.folder / "hpccinf.txt").write_text((INPUTS / "hpccinf.txt").read_text().replace("1000 ", "400 "))
    assert_traced_whole(user, "hpcc")
    assert "Success=1" in (user.folder / "hpccoutf.txt").read_text()
