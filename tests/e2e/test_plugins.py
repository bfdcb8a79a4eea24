"""Score-P metric plugins: every kind that can be polled, and none that can cost the trace."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import otf2
import pytest

import contract
from puppets import Puppet
from recording import CHECKOUT, WORKLOADS, wait_until
from series import series_of

STRICT, SYNC, EVENT, ASYNC = "0123"
GOOD = {"strict": STRICT, "sync": SYNC, "event": EVENT, "late": ASYNC}
FAULTY = {"crash": "crash@read", "hang": "hang@read", "quit": "exit@read", "stuck": "hang@finalize"}
NOBODY = 65534


@pytest.fixture(scope="module")
def plugins():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        build = ["cc", "-shared", "-fPIC", f"-I{CHECKOUT}/user", "-o"]
        for name in (*GOOD, *FAULTY):
            source = CHECKOUT / "tests/fixtures/plugins/trial_plugin.c"
            subprocess.run([*build, f"{folder}/lib{name}.so", f"-DNAME={name}", source], check=True)
        example = CHECKOUT / "examples/loadavg_plugin.c"
        subprocess.run([*build, f"{folder}/libloadavg_plugin.so", example], check=True)
        yield Path(folder)


def asking_for(*names, events="*"):
    return {"SCOREP_METRIC_PLUGINS": ",".join(names)} | {f"SCOREP_METRIC_{n.upper()}": events for n in names}


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture(scope="module")
def good(module_tracer, plugins):
    env = asking_for(*GOOD, "loadavg_plugin") | {f"{name}_TIMING": kind for name, kind in GOOD.items()}
    env["LD_LIBRARY_PATH"] = str(plugins)
    alone = ("--no-instruction-sampling", "--no-process-recording")
    return module_tracer.record(*alone, "-i", 20, "--", "sleep", 0.5, env=env)


@pytest.mark.parametrize("name", GOOD)
def test_every_value_of_each_kind_arrives(good, name):
    counted = int(re.search(rf"{name} counted to (\d+)", good.stderr)[1])
    assert counted >= 2
    assert series_of(good.trace)[f"{name}::count", "host"].values == list(range(1, counted + 1))


def test_metrics_alone_are_a_recording_and_plugins_keep_off_standard_output(good):
    assert (good.trace.samples, good.trace.lost_records, good.stdout) == ([], 0, "")
    assert "warning" not in good.stderr


def test_modes_types_and_units_are_the_plugins(good):
    series = series_of(good.trace)
    count, kib, watts = (series[f"sync::{name}", "host"] for name in ("count", "kib", "watts"))
    assert count.member.metric_mode == otf2.MetricMode.ACCUMULATED_START
    assert (count.member.description, count.member.unit) == ("goes up by one", "#")
    assert (kib.member.metric_mode, set(kib.values)) == (otf2.MetricMode.ABSOLUTE_NEXT, {-3 * 1024})
    assert (watts.member.exponent, watts.member.unit, set(watts.values)) == (3, "W", {0.25})


def test_asynchronous_values_keep_their_own_times(good):
    times = series_of(good.trace)["late::count", "host"].times
    assert len({later - earlier for earlier, later in itertools.pairwise(times)}) == 1
    assert times[0] < times[-1] < good.trace.end


def test_a_value_that_never_changes_opens_the_recording(good):
    assert series_of(good.trace)["late::kib", "host"].values == [-3 * 1024]


def test_the_example_gives_the_load(good):
    loads = {name: series.values for (name, _), series in series_of(good.trace).items() if "load" in name}
    assert loads.keys() == {"load1", "load5", "load15"}
    assert loads["load15"][-1] == pytest.approx(os.getloadavg()[2], rel=0.5, abs=1)


def test_the_views_show_a_plugins_values(module_tracer, good):
    rows = {row["metric"]: row for row in module_tracer.report(good.trace, "--view", "metrics")}
    assert (float(rows["late::count"]["total"]), rows["late::count"]["readings"]) == (999, "1000")
    assert (rows["sync::kib"]["total"], float(rows["sync::kib"]["mean"])) == ("", -3072)
    energy = {row["domain"]: row for row in module_tracer.report(good.trace, "--view", "energy")}
    assert energy.keys() == {f"{name}::watts" for name in GOOD}
    row = energy["sync::watts"]
    assert float(row["energy_j"]) == pytest.approx(250 * float(row["duration_s"]), abs=0.001)


def test_plugins_that_crash_hang_or_exit_cost_only_their_own_values(tracer, plugins):
    env = asking_for("sync", *FAULTY) | {f"{name}_FAULT": fault for name, fault in FAULTY.items()}
    puppet = Puppet(tracer, "--plugin-path", plugins, "--plugin-timeout", 2, "-i", 10, env=env)
    pids = dict(re.findall(r"(\w+) runs as (\d+)", puppet.recording.stderr))
    wait_until(lambda: all(is_gone(pids[name]) for name in ("crash", "hang", "quit")), "three plugins ended")
    result = puppet.dismiss().finish()

    series = series_of(result.trace)
    for name, fate in (("crash", "crashed .Segm"), ("hang", "did not answer"), ("quit", "process ended")):
        assert series[f"{name}::count", "host"].values == [1, 2, 3]
        assert re.search(f"warning: the metric plugin '{name}' lacks values .*{fate}", result.stderr)
    assert len(series["sync::count", "host"].values) > 4
    assert result.trace.process("puppet").main_thread.exit_status == 0
    assert "'crash' lacks values" in tracer.run("report", result.trace.directory).stderr
    wait_until(lambda: all(map(is_gone, pids.values())), "no plugin was left")


def test_a_long_wait_for_a_plugin_at_the_end_is_announced(tracer, plugins):
    env = asking_for("hang") | {"hang_FAULT": "hang@read"}
    puppet = Puppet(tracer, "--plugin-path", plugins, "--plugin-timeout", "1h", "-i", 1, env=env)
    puppet.wait_for_checkpoints()
    recording = puppet.dismiss()
    wait_until(lambda: "waiting for the last values of a metric plugin" in recording.stderr, "the notice")
    os.kill(int(re.search(r"runs as (\d+)", recording.stderr)[1]), signal.SIGKILL)
    assert series_of(recording.finish().trace)["hang::count", "host"].values == [1, 2, 3]


def test_values_survive_a_killed_recorder_and_the_plugin_does_not(tracer, plugins):
    env = asking_for("sync", "hang") | {"hang_FAULT": "hang@read"}
    puppet = Puppet(tracer, "--plugin-path", plugins, "-i", 10, env=env)
    puppet.wait_for_checkpoints()
    puppet.kill_recorder()
    assert tracer.run("recover", puppet.output).status == 0
    values = series_of(contract.load(puppet.output))["sync::count", "host"].values
    assert values == list(range(1, len(values) + 1))
    pids = re.findall(r"runs as (\d+)", puppet.recording.stderr)
    wait_until(lambda: all(map(is_gone, pids)), "no plugin was left")


def test_ctrl_c_does_not_end_a_plugin_before_its_values_are_fetched(tracer, plugins):
    target = tracer.spawn(["sleep", "1000"])
    env = asking_for("late", events="count") | {"late_TIMING": ASYNC, "late_FAULT": "fail@clock"}
    recording = tracer.attach("--plugin-path", plugins, "--delay", 0.1, "-p", target.pid, env=env)
    os.killpg(recording.process.pid, signal.SIGINT)
    result = recording.finish()
    assert len(series_of(result.trace)["late::count", "host"].values) == 1000
    assert "dropped 1 values of the metric plugin 'late'" in result.stderr


def test_a_plugin_outlives_the_signals_that_go_to_every_process_of_a_job(tracer, plugins):
    env = asking_for("late", events="count") | {"late_TIMING": ASYNC}
    puppet = Puppet(tracer, "-v", "--plugin-path", plugins, env=env)
    host = int(re.search(r"runs as (\d+)", puppet.recording.stderr)[1])
    for number in (signal.SIGXCPU, signal.SIGALRM, signal.SIGUSR1, signal.SIGRTMIN, signal.SIGTERM):
        os.kill(host, number)
    assert len(series_of(puppet.dismiss().finish().trace)["late::count", "host"].values) == 1000


@pytest.mark.parametrize(
    ("options", "sudo", "uid"),
    [((), True, NOBODY), (("-U", 1), True, 1), (("--plugins-as-root",), True, 0), ((), False, 0)],
)
def test_a_plugin_has_root_only_if_the_user_has_or_asks(tracer, plugins, public_folder, options, sudo, uid):
    env = asking_for("sync", events="uid") | ({"SUDO_UID": str(NOBODY)} if sudo else {})
    output = public_folder / "trace"
    result = tracer.run("-o", output, "--plugin-path", plugins, *options, "--", "true", env=env)
    assert result.status == 0, result.stderr
    assert set(series_of(contract.load(output))["sync::uid", "host"].values) == {uid}


def test_lo2s_variables_go_first_and_may_be_untidy(tracer, plugins):
    env = {
        "SCOREP_METRIC_PLUGINS": "absent",
        "LO2S_METRIC_PLUGINS": " sync , sync,\r\n",
        "LO2S_METRIC_SYNC_PLUGIN": "count , ends in space ,kib\r\n",
    }
    result = tracer.record("--plugin-path", f"/absent:{plugins}", "--", "true", env=env)
    assert {name for name, _ in series_of(result.trace)} == {"sync::count", "sync::uid", "sync::kib"}


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (asking_for("absent"), "libabsent.so: cannot open"),
        (asking_for("renamed"), "has no function SCOREP_MetricPlugin_renamed_get_info"),
        (asking_for("sync", events="cont"), "no metric 'cont'"),
        (asking_for("sync", events=""), "List its events in SCOREP_METRIC_SYNC"),
        (asking_for("../libsync.so"), "is no plugin's name"),
        (asking_for("sync") | {"sync_SCOPE": "0"}, "measures the thread or process"),
        (asking_for("sync") | {"sync_FAULT": "fail@initialize"}, "failed to initialize (7)"),
        (asking_for("sync") | {"sync_FAULT": "crash@initialize"}, "crashed"),
        (asking_for("sync") | {"sync_FAULT": "fail@add_counter"}, "cannot measure 'sync::count'"),
        (asking_for("hang") | {"hang_FAULT": "hang@initialize"}, "did not answer"),
        ({}, "sudo drops such variables"),
    ],
)
def test_a_plugin_that_cannot_work_is_refused_before_the_command(tracer, plugins, env, cause):
    shutil.copy(plugins / "libsync.so", plugins / "librenamed.so")
    timeout = ("--plugin-timeout", "200ms") if "hang_FAULT" in env else ()
    result = tracer.run("--plugin-path", plugins, *timeout, "--", WORKLOADS / "repeat", "faults", 1, env=env)
    assert result.status in (1, 2)
    assert cause in result.stderr
    assert (result.stdout, list(tracer.folder.iterdir())) == ("", [])
