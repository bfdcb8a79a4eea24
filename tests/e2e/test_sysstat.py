"""--sysstat on this machine: beside sar, iostat and pidstat, against getrusage, and on fixture trees."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import otf2
import pytest
from pytest import approx

import contract
from recording import CHECKOUT, WORKLOADS
from statistics_checks import ONLY_STATISTICS, row_of, series, totals, view

WINDOW_S = 3
# The peers are favoured, so that each reads right before it exits, and WINDOW_S before that.
BESIDE_PEERS = f"""
    fio --name=load --thread --size=8M --rw=randrw --bs=64k --direct=1 --rate=16m --verify=sha256 \\
        --verify_state_save=0 --time_based --runtime=100 >fio.out 2>&1 &
    fio=$!
    until [ "$(ls /proc/$fio/task | wc -l)" -gt 2 ]; do sleep 0.1; done
    sleep 0.5
    nice -n -19 /usr/lib/sysstat/sadc {WINDOW_S} 2 sa & sadc=$!
    nice -n -19 iostat -dxy -o JSON {WINDOW_S} 1 >iostat.json & iostat=$!
    nice -n -19 pidstat -hurd -p $fio {WINDOW_S} 1 >pidstat.txt
    wait $sadc $iostat
    kill $fio; wait
"""


@pytest.fixture(scope="module")
def run(module_tracer):
    folder = module_tracer.folder
    device = Path(f"/sys/dev/block/{os.major(folder.stat().st_dev)}:{os.minor(folder.stat().st_dev)}")
    if not device.exists():
        pytest.skip("the temporary folder is on no block device")
    running = module_tracer.start("--sysstat", "-i", 20, "--", "sh", "-c", BESIDE_PEERS, env={"LC_ALL": "C"})
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 0))
        while running.process.poll() is None:
            own.sendto(bytes(30000), own.getsockname())
            own.recv(30000)
            time.sleep(0.002)
    result = running.finish()
    disk = device.resolve().parent if (device / "partition").exists() else device.resolve()
    return SimpleNamespace(folder=folder, trace=result.trace, stderr=result.stderr, disk=disk.name)


def beside(run, peer, *arguments):
    """A view over the seconds that the peer measured."""
    end_s = (run.trace.process(peer).main_thread.end - run.trace.start) / 1e9
    return view(run.trace.directory, *arguments, "--from", f"{end_s - WINDOW_S:.6f}", "--to", f"{end_s:.6f}")


def sar(run, *options):
    command = ["sadf", "-d", run.folder / "sa", "--", *options]
    text = subprocess.run(
        command, capture_output=True, text=True, check=True, env={"PATH": os.defpath}
    ).stdout
    return list(csv.DictReader(text.splitlines(), delimiter=";"))


def assert_agree(ours, theirs, names, least=0.0):
    """Within 2%, or within `least` for what is too small for that."""
    assert {name: ours[column] for name, column in names.items()} == {
        name: approx(float(theirs[name]), rel=0.02, abs=least) for name in names
    }


def test_cpus_agree_with_sar(run):
    names = {f"%{name}": f"{name}_pct" for name in ("usr", "nice", "sys", "iowait", "soft", "steal", "idle")}
    ours = beside(run, "sadc", "cpu")
    for row, theirs in zip(ours, sar(run, "-u", "ALL", "-P", "ALL"), strict=True):
        assert row["cpu"] == ("all" if theirs["CPU"] == "-1" else int(theirs["CPU"]))
        assert_agree(row, theirs, names, least=2)


def test_switches_paging_and_pressure_agree_with_sar(run):
    assert_agree(*beside(run, "sadc", "cpu", "--by", "load"), *sar(run, "-w"), {"cswch/s": "cswch_per_s"})
    paging = {"pgpgin/s": "pgpgin_kb_per_s", "pgpgout/s": "pgpgout_kb_per_s"}
    assert_agree(*beside(run, "sadc", "memory", "--by", "paging"), *sar(run, "-B"), paging)
    if Path("/proc/pressure/io").exists():
        (pressure,) = beside(run, "sadc", "cpu", "--by", "pressure")
        assert_agree(pressure, *sar(run, "-q", "IO"), {"%sio": "sio_pct", "%fio": "fio_pct"}, least=2)


def test_memory_agrees_with_sar(run):
    # sar shows a level as it was at the interval's end.
    ours = beside(run, "sadc", "memory", "--interval", "20ms")[-1]
    names = {f"kb{name}": f"{name}_kb" for name in ("memfree", "avail", "memused", "cached", "active")}
    assert_agree(ours, *sar(run, "-r"), names, least=ours["memtotal_kb"] / 500)


def test_an_interface_agrees_with_sar(run):
    names = {
        "rxpck/s": "rxpck_per_s",
        "txpck/s": "txpck_per_s",
        "rxkB/s": "rxkb_per_s",
        "txkB/s": "txkb_per_s",
    }
    ours = row_of(beside(run, "sadc", "net"), iface="lo")
    assert ours["rx_bytes"] > 1e6
    assert_agree(ours, row_of(sar(run, "-n", "DEV"), IFACE="lo"), names)


def test_a_disk_agrees_with_iostat(run):
    (report,) = json.loads((run.folder / "iostat.json").read_text())["sysstat"]["hosts"][0]["statistics"]
    theirs = row_of(report["disk"], disk_device=run.disk)
    ours = row_of(beside(run, "iostat", "disk"), device=run.disk)
    assert ours["read_bytes"] > 1e6
    rates = {"r/s": "r_per_s", "w/s": "w_per_s", "rkB/s": "rkb_per_s", "wkB/s": "wkb_per_s"}
    assert_agree(ours, theirs, rates | {"rareq-sz": "rareq_sz_kb", "wareq-sz": "wareq_sz_kb"})
    assert_agree(ours, theirs, {"r_await": "r_await_ms", "w_await": "w_await_ms", "aqu-sz": "aqu_sz"}, 0.03)
    assert_agree(ours, theirs, {"util": "util_pct"}, least=1)


def test_a_process_agrees_with_pidstat(run):
    *_, heading, line = (run.folder / "pidstat.txt").read_text().strip().splitlines()
    theirs = dict(zip(heading.split()[1:], line.split(), strict=True))
    ours = row_of(beside(run, "pidstat", "processes"), pid=int(theirs["PID"]))
    assert_agree(ours, theirs, {"kB_rd/s": "rd_kb_per_s", "kB_wr/s": "wr_kb_per_s"})
    assert_agree(ours, theirs, {"RSS": "rss_kb", "VSZ": "vsz_kb"})
    # pidstat counts in hundredths of a second.
    assert_agree(ours, theirs, {"%CPU": "cpu_pct", "%MEM": "mem_pct"}, least=1)


def test_metrics_have_their_scopes_and_units(run):
    def described(member):
        return {
            (instance.scope.name, definition.unit, definition.metric_mode)
            for instance in series(run.trace, member)
            for definition in instance.metric_class.members
            if definition.name == member
        }

    counter, level = otf2.MetricMode.ACCUMULATED_START, otf2.MetricMode.ABSOLUTE_POINT
    assert ("cpu 0", "s", counter) in described("cpu::idle")
    assert (run.disk, "B", counter) in described("disk::read_bytes")
    assert described("memory::free") == {(socket.gethostname(), "B", level)}
    assert (f"sadc ({run.trace.process('sadc').pid})", "B", level) in described("process::rss")


def test_intervals_add_up_and_carry_the_date(run):
    rows = [row for row in view(run.trace.directory, "net", "--interval", 1) if row["iface"] == "lo"]
    assert [row["start_s"] for row in rows] == list(range(len(rows)))
    assert sum(row["rx_bytes"] for row in rows) == approx(
        totals(run.trace, "net::rx_bytes")["lo"], abs=len(rows)
    )
    assert datetime.fromisoformat(rows[1]["time"]).timestamp() == approx(run.trace.date / 1e9 + 2, abs=0.002)


def test_text_and_json_show_the_same_interval(run, tracer):
    asked = ("report", run.trace.directory, "--view", "cpu", "--interval", "0.1")
    rows = json.loads(tracer.run(*asked, "--format", "json").stdout)
    _, _, heading, *lines = tracer.run(*asked, env={"TZ": "XST-5"}).stdout.splitlines()
    assert len(lines) == len(rows) > 25
    first = dict(zip(heading.split(), lines[0].split(), strict=True))
    assert float(first["%idle"]) == approx(rows[0]["idle_pct"], abs=0.01)
    assert first["time"] == f"{(int(rows[0]['time'][11:13]) + 5) % 24:02}{rows[0]['time'][13:-1]}"


def test_too_many_intervals_are_refused(run, tracer):
    result = tracer.run("report", run.trace.directory, "--view", "cpu", "--interval", "1us")
    assert result.status == 1 and "Lengthen it" in result.stderr


def test_absent_groups_take_one_line(run):
    (line,) = (line for line in run.stderr.splitlines() if "--sysstat" in line)
    assert "lustre" in line and "cpu" not in line


@pytest.mark.parametrize(
    ("groups", "status", "cause"), [("cpu, LUSTRE", 1, "no Lustre"), ("dsk", 2, "disk"), ("", 2, "no group")]
)
def test_a_group_that_cannot_be_had_is_refused(tracer, groups, status, cause):
    result = tracer.run(f"--sysstat={groups}", "--", "touch", "ran")
    assert result.status == status and cause in result.stderr
    assert not list(tracer.folder.iterdir())


def test_processes_between_two_polls_match_getrusage(tracer):
    script = "for i in $(seq 20); do /usr/bin/time -ao used -f '%R %M' dd if=/dev/zero of=/dev/null "
    script += "bs=4M count=$i status=none; done"
    trace = tracer.record("--sysstat=processes", "-i", "1h", *ONLY_STATISTICS, "sh", "-c", script).trace
    rows = sorted(
        (r for r in view(trace.directory, "processes") if r["command"] == "dd"), key=lambda r: r["start_s"]
    )
    truth = [map(int, line.split()) for line in (tracer.folder / "used").read_text().splitlines()]
    assert [row["wchar_bytes"] for row in rows] == [count << 22 for count in range(1, 21)]
    for row, (faults, peak_kb) in zip(rows, truth, strict=True):
        assert (row["minor_faults"], row["peak_rss_kb"]) == (faults, peak_kb)
        assert row["usr_s"] + row["system_s"] == approx(row["cpu_s"], rel=0.02)


def test_a_poll_that_meets_a_thread_being_born_does_not_count_it_twice(tracer):
    command = [WORKLOADS / "repeat", "threads", 10000]
    trace = tracer.record("--sysstat=processes", "-i", "1ms", *ONLY_STATISTICS, *command).trace
    assert [row["threads"] for row in view(trace.directory, "processes")] == [1 + 10000]


def test_rotated_archives_add_up_to_the_whole(tracer):
    script = "for i in $(seq 22); do head -c 1000 /dev/zero; sleep 0.1; done >/dev/null"
    running = tracer.start("--sysstat", "--rotate", 1, "-i", 200, *ONLY_STATISTICS, "sh", "-c", script)
    assert running.wait().status == 0
    traces = [contract.load(anchor.parent) for anchor in running.output.glob("*/traces.otf2")]
    rows = [row for trace in traces for row in view(trace.directory, "processes")]
    assert len(traces) >= 3
    assert sum(row["wchar_bytes"] for row in rows if row["command"] == "head") == 22 * 1000
    assert all(row["cpu_s"] is not None for row in rows if row["command"] == "sh")
    assert all(view(trace.directory, "memory") for trace in traces if trace.duration_s > 0.1)


def test_only_what_follows_the_attaching_counts(tracer):
    script = "head -c 5000 /dev/zero >/dev/null; printf 12345; read line; printf 123; read line"
    shell = tracer.spawn(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    assert shell.stdout.read(5) == b"12345"
    running = tracer.attach("--sysstat", "Processes", "-p", shell.pid)
    shell.stdin.write(b"\n")
    assert shell.stdout.read(3) == b"123"
    assert list(totals(running.stop().trace, "process::wchar").values()) == [3]


def test_processes_have_intervals_from_scheduling_alone(tracer):
    trace = tracer.record(WORKLOADS / "split", 0.2).trace
    rows = view(trace.directory, "processes", "--interval", 0.05)
    assert sum(row["cpu_s"] for row in rows) == approx(trace.process("split").cpu_s, abs=1e-6)
    assert len(rows) >= 4 and "rss_kb" not in rows[0]


# In a mount namespace of its own, the fixture stands in for two folders of /sys.
ON_FIXTURE = (
    'mount --bind sys/class /sys/class && mount --bind sys/kernel/debug /sys/kernel/debug && exec "$@"'
)
CHANGE_FIXTURE = """
    put() { echo "$1" >new && mv new "$2"; }
    counters=sys/class/infiniband/mlx5_0/ports/1/counters
    put 150 $counters/port_rcv_data
    put 3 $counters/port_xmit_data
    put 7500 $counters/port_rcv_packets
    llite=sys/kernel/debug/lustre/llite
    stats=$(echo $llite/*/stats)
    put "$(sed s/20971520/20972520/ $stats; echo write_bytes 2 samples [bytes] 1 9 10)" $stats
    mkdir later && echo 'read_bytes 1 samples [bytes] 77 77 77' >later/stats && mv later $llite
"""


def test_infiniband_and_lustre_wrap_reset_and_appear(tracer):
    shutil.copytree(CHECKOUT / "tests/fixtures/sysstat/sys", tracer.folder / "sys")
    prefix = ("unshare", "--mount", "sh", "-c", ON_FIXTURE, "sh")
    result = tracer.record("--sysstat=ib,lustre", "-i", 10, "sh", "-c", CHANGE_FIXTURE, prefix=prefix)
    (port,) = view(result.trace.directory, "ib")
    assert (port["port"], port["rx_bytes"], port["rx_packets"]) == ("mlx5_0:1", 4 * 250, 500)
    assert port["tx_bytes"] <= 4 * 3
    assert "port_xmit_wait of mlx5_0:1 has stopped" in result.stderr
    mounts = {
        r["filesystem"]: (r["read_bytes"], r["write_bytes"]) for r in view(result.trace.directory, "lustre")
    }
    assert mounts == {"scratch-ffff9a0c41e2d000": (1000, 10), "later": (77, 0)}


def test_lustre_latency_is_empty_where_the_client_has_none(tracer):
    llite = tracer.folder / "sys/kernel/debug/lustre/llite"
    (tracer.folder / "sys/class").mkdir(parents=True)
    counted = "read_bytes 2 samples [bytes] 1 9 10\\n"
    lines = {"old": counted, "new": counted + "read 2 samples [usecs] 1000 5000 6000\\n"}
    for name in lines:
        (llite / name).mkdir(parents=True)
        (llite / name / "stats").write_text("snapshot_time 1.5 secs.nsecs\n")
    script = "; ".join(f"printf '{text}' >next; mv next {llite}/{name}/stats" for name, text in lines.items())
    prefix = ("unshare", "--mount", "sh", "-c", ON_FIXTURE, "sh")
    trace = tracer.record("--sysstat=lustre", "sh", "-c", script, prefix=prefix).trace
    rows = tracer.report(trace, "--view", "lustre")
    waits = {
        row["filesystem"]: (int(row["reads"]), row["r_await_ms"] and float(row["r_await_ms"])) for row in rows
    }
    assert waits == {"old": (2, ""), "new": (2, 3)}


def test_a_small_program_does_not_show_the_peak_of_the_one_that_started_it(tracer):
    script = "import subprocess; ballast = b'x' * (200 << 20); subprocess.run(['sleep', '0.3'])"
    trace = tracer.record("--sysstat=processes", *ONLY_STATISTICS, sys.executable, "-c", script).trace
    parent, child = sorted(view(trace.directory, "processes"), key=lambda row: row["start_s"])
    assert parent["peak_rss_kb"] > 200 * 1024
    assert child["command"] == "sleep"
    assert 100 < child["peak_rss_kb"] < 10 * 1024


def test_a_peak_that_was_read_before_an_exec_is_not_the_next_programs(tracer):
    script = (
        "import os, time; ballast = b'x' * (200 << 20); time.sleep(0.3); os.execlp('sleep', 'sleep', '0.3')"
    )
    trace = tracer.record("--sysstat=processes", *ONLY_STATISTICS, sys.executable, "-c", script).trace
    (row,) = view(trace.directory, "processes")
    assert row["command"] == "sleep"
    assert 100 < row["peak_rss_kb"] < 10 * 1024


def test_io_delay_is_empty_unless_the_kernel_accounts_for_it(tracer):
    setting = Path("/proc/sys/kernel/task_delayacct")
    (row,) = view(tracer.record("--sysstat=processes", "true").trace.directory, "processes")
    assert (row["iodelay_s"] is not None) == (setting.exists() and setting.read_text() == "1\n")
    assert row["minor_faults"] > 0
