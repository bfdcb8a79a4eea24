"""--mpi on LAMMPS and hpcc, against a PMPI wrapper in the same run."""

import re
from collections import Counter

import pytest

from mpi_runs import OPEN_MPI, UPROBES, diary, lines_of, traced_lines
from recording import CHECKOUT

pytestmark = pytest.mark.usefixtures("own_runtimes")
INPUTS = CHECKOUT / "tests/workloads"


def record(tracer, way, *command):
    witness = ["-x", f"LD_PRELOAD={OPEN_MPI.folder / 'witness.so'}"]
    options = ["--mpi", *way, "--no-process-recording", "-m", "32M"]
    result = tracer.record(
        *options, "--", *OPEN_MPI.launcher, *witness, "-n", 2, *command, env=OPEN_MPI.environment
    )
    traced = [traced_lines(result.trace, rank) for rank in range(2)]
    for rank in range(2):
        assert lines_of(traced[rank], "send") == diary(tracer.folder, rank)
    assert result.trace.lost_records == 0
    return result, traced


@pytest.mark.parametrize("way", [(), UPROBES], ids=["preload", "uprobes"])
def test_lammps_is_traced_whole(tracer, way):
    (tracer.folder / "input").write_text((INPUTS / "melt.lammps").read_text().replace("run 700", "run 150"))
    result, traced = record(tracer, way, "lmp", "-log", "none", "-screen", "none", "-in", "input")
    for rank in range(2):
        sent = diary(tracer.folder, 1 - rank).elements()
        expected = Counter(line.replace(f"send {rank}", f"recv {1 - rank}") for line in sent)
        assert lines_of(traced[rank], "recv") == expected
        assert expected.total() > 500
    assert result.trace.properties["MPI_UNMATCHED"] == "0"
    assert "detached" not in result.stderr


def test_uprobes_lose_the_polls_of_hpcc_and_say_what_is_unmatched(tracer):
    (tracer.folder / "hpccinf.txt").write_text((INPUTS / "hpccinf.txt").read_text().replace("1000 ", "600 "))
    result, _ = record(tracer, UPROBES, "hpcc")
    assert "Success=1" in (tracer.folder / "hpccoutf.txt").read_text()
    detached = re.findall(r"(MPI_\w+) at [\d.]+ s", result.trace.properties["NOTICES"])
    assert "MPI_Testany" in detached
    assert set(detached) <= {"MPI_Testany", "MPI_Test", "MPI_Iprobe"}
    sends, receives = map(
        int, re.search(r"unmatched: (\d+) sends and (\d+) receives", result.stderr).groups()
    )
    rows = tracer.report(result.trace, "--view", "messages")
    assert 0 < sends < sum(int(row["messages"]) for row in rows)
    assert [receives, sum(int(row["unmatched_sends"]) for row in rows)] == pytest.approx([sends] * 2, rel=0.1)
