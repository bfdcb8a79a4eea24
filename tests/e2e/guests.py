"""Tests under other kernels, and tests that must not touch this machine.

Python is too slow under emulation, so a scenario is a shell script, and the tests look at what it left:

    SLEEP = Scenario("record trace -a -- sleep 1")

    @SLEEP
    def test_sleep_is_seen(guest):
        assert guest.trace().process("sleep")

The scenarios of all selected tests share one boot per kernel. guest_scenarios.sh has their commands.
"""

import hashlib
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

import contract
from recording import BUILD, CHECKOUT, PROGRAM, STARTED, WORKLOADS, Result

KERNELS = ("6.1", "6.12")
SCENARIO_TIMEOUT_S = 240
BOOT_TIMEOUT_S = 120


@dataclass(frozen=True)
class Scenario:
    script: str  # bash with -eu, in an empty folder
    slow: bool = False  # only for `make test-all`, in a boot apart
    last: int = 0  # 1 to 9 if it changes the guest for good; higher ones run later
    options: tuple[str, ...] = ()  # for scripts/guest; each different set costs a boot
    prepare: Callable[[], None] | None = None  # on this machine, before the boot

    @property
    def name(self):
        """Scenarios run in this order, which is the same wherever the checkout is."""
        script = self.script.replace(str(BUILD), "").replace(str(CHECKOUT), "")
        return f"{self.last}-{hashlib.sha256(script.encode()).hexdigest()[:8]}"

    @property
    def boot(self):
        return (self.slow, self.options)

    def __call__(self, test):
        test = pytest.mark.guest.with_args(self)(test)
        return pytest.mark.slow(test) if self.slow else test


class Outcome:
    """The folder that a scenario ran in."""

    def __init__(self, kernel, folder):
        self.kernel = kernel
        self.folder = folder
        self._traces = {}

    def text(self, name):
        return (self.folder / name).read_text(errors="replace")

    def result(self, name="trace"):
        """Of `record NAME` or `attempt NAME`."""
        return Result(int(self.text(f"{name}.status")), self.text(f"{name}.out"), self.text(f"{name}.err"))

    def trace(self, name="trace"):
        if name not in self._traces:
            self._traces[name] = contract.load(self.folder / name)
        return self._traces[name]


class Guests:
    """Boots when a test first asks, with every scenario that can share that boot."""

    def __init__(self, wanted, new_folder):
        self._wanted = set(wanted)  # (kernel, scenario)
        self._new_folder = new_folder
        self._outcomes = {}

    def outcome(self, kernel, scenario):
        if (kernel, scenario) not in self._outcomes:
            self._boot_kernels(scenario.boot)
        outcome = self._outcomes[kernel, scenario]
        status = outcome.folder / "scenario.status"
        if not status.exists():
            pytest.fail(f"the guest did not finish:\n{outcome.folder.with_name('log').read_text()}", False)
        if status.read_text().strip() != "0":
            logs = [outcome.folder / "scenario.log", *sorted(outcome.folder.glob("*.err"))]
            pytest.fail("\n".join(f"{log}:\n{outcome.text(log.name)}" for log in logs), False)
        return outcome

    def _boot_kernels(self, boot):
        selected = [(kernel, scenario) for kernel, scenario in self._wanted if scenario.boot == boot]
        for prepare in {scenario.prepare for _, scenario in selected if scenario.prepare}:
            prepare()
        with ThreadPoolExecutor() as pool:
            boots = [
                pool.submit(self._boot, kernel, [s for k, s in selected if k == kernel], self._new_folder())
                for kernel in {kernel for kernel, _ in selected}
            ]
        for finished in boots:
            finished.result()

    def _boot(self, kernel, scenarios, share):
        for scenario in scenarios:
            (share / f"{scenario.name}.sh").write_text(scenario.script)
            self._outcomes[kernel, scenario] = Outcome(kernel, share / scenario.name)
        timeout = BOOT_TIMEOUT_S + SCENARIO_TIMEOUT_S * len(scenarios)
        command = [
            *(CHECKOUT / "scripts/guest", "--kernel", kernel, "--expose", BUILD, "--timeout", str(timeout)),
            *("--console", "console", *scenarios[0].options),
            *("env", f"TRACER={PROGRAM}", f"WORKLOADS={WORKLOADS}", f"STARTED={STARTED}"),
            *(
                f"SCENARIO_TIMEOUT={SCENARIO_TIMEOUT_S}",
                "bash",
                Path(__file__).with_name("guest_scenarios.sh"),
            ),
        ]
        with (share / "log").open("w") as log:
            subprocess.run(command, cwd=share, stdout=log, stderr=log)
