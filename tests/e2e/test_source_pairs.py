"""No source changes what another shows: each pair is recorded, and compared with each of the two alone."""

import functools
import shlex
from itertools import combinations

import pytest

from guests import Scenario
from mpi_runs import MPICH
from probing import private_copy
from recording import WORKLOADS
from source_figures import (
    DISK,
    OF_RUNTIMES,
    OF_THE_WHOLE_MACHINE,
    ON_ANY_MACHINE,
    SOURCES,
    figures,
    options_for,
)

pytestmark = pytest.mark.usefixtures("own_runtimes")

ON_THE_HOST = [*ON_ANY_MACHINE, *OF_RUNTIMES]
# A recording has one sampled event.
PAIRS = [pair for pair in combinations(ON_THE_HOST, 2) if pair != ("clock", "faults")]
WITH_RUNTIMES = MPICH.folder / "every_source"
ENVIRONMENT = {"OMP_WAIT_POLICY": "passive", "UCX_TLS": "self"}


def truths(names):
    return {name: SOURCES[name].truth for name in names}


@pytest.fixture(scope="module")
def record(module_tracer):
    plain = private_copy(module_tracer, WORKLOADS / "every_source")

    @functools.cache
    def figures_with(*names):
        program = WITH_RUNTIMES if OF_RUNTIMES.keys() & names else plain
        run = module_tracer.record("-v", *options_for(names), "--", program, env=ENVIRONMENT)
        assert ("with return probes" in run.stderr) == ("uprobe" in names and program == plain)
        return figures(run, names)

    return figures_with


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_a_source_alone_shows_what_the_workload_did(record, name):
    assert record(name) == truths([name])


@pytest.mark.parametrize(("one", "other"), PAIRS)
def test_a_pair_shows_what_each_does_alone(record, one, other):
    assert record(one, other) == record(one) | record(other)


def test_all_together(record):
    names = [name for name in ON_THE_HOST if name != "faults"]
    assert record(*names) == truths(names)


def in_guest(name):
    """Alone, and with each later one of its kind. Emulation is slow, so it meets all the rest at once."""
    later = list(OF_THE_WHOLE_MACHINE)[list(OF_THE_WHOLE_MACHINE).index(name) + 1 :]
    recordings = {
        "alone": [name],
        **{other: [name, other] for other in later},
        "plain": [name, *(other for other in ON_ANY_MACHINE if other != "faults")],
        "runtimes": [name, "faults", *OF_RUNTIMES],
    }
    lines = [
        f"taskset -pc {'0' if 'idle' in names else '0,1'} $$; "
        f"record {folder} {shlex.join(options_for(names))} -- "
        f"{WITH_RUNTIMES if folder == 'runtimes' else './every_source'} /dev/{DISK}"
        for folder, names in recordings.items()
    ]
    setup = [
        f"export {shlex.join(f'{key}={value}' for key, value in ENVIRONMENT.items())}",
        "modprobe null_blk",
        "cp $WORKLOADS/every_source .",
    ]
    scenario = Scenario("\n".join([*setup, *lines, "rm every_source data"]), slow=True)
    return pytest.param(recordings, id=name, marks=[pytest.mark.guest.with_args(scenario), pytest.mark.slow])


@pytest.mark.parametrize("recordings", [in_guest(name) for name in OF_THE_WHOLE_MACHINE])
def test_sources_of_the_whole_machine(guest, recordings):
    for folder, names in recordings.items():
        run = guest.result(folder)
        run.trace = guest.trace(folder)
        assert figures(run, names) == truths(names), folder
