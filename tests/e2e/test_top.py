"""`top`, into a file and on a terminal."""

import os
import re
import shlex
import signal
import subprocess
import time
from dataclasses import dataclass

import pytest

from expectations import FAMILY, assert_refusal
from guests import Scenario
from puppets import process_state
from recording import PATIENCE_S, PROGRAM, WORKLOADS, parse_facts, wait_until
from unprivileged import TWO_CAPABILITIES, needs_plain_events, user_tracer

SPLIT = WORKLOADS / "split"
# Few and small samples: a recorder that has to wait for a CPU then loses none.
GENTLY = ("-F", 250, "--stack-size", "4K")
FAULTS = ("-e", "page-faults", "-c", 1, "--stack-size", "1K")
BRISKLY = ("-i", "100ms")
ONCE = ("-i", 60, "--limit", 0)
ENTERED, LEFT = "\033[?1049h", "\033[?25h\033[?1049l"
HEADLINE = r"\d\d:\d\d:\d\d  [\d.]+ s, (\d+) threads?, [\d.]+ CPUs, (\d+) samples of \S+, (\d+) lost"


@dataclass
class Picture:
    samples: int
    lost: int
    functions: dict[str, dict[str, str]]  # by name
    threads: dict[int, dict[str, str]]  # by tid


def parse_pictures(text):
    """Without a last one that is still being printed."""
    pictures = []
    for block in text.split("\n\n")[:-1]:
        if headline := re.search(HEADLINE, block):
            pictures.append(Picture(int(headline[2]), int(headline[3]), {}, {}))
            continue
        names, *lines = (re.split("  +", line.strip()) for line in block.splitlines())
        for row in (dict(zip(names, line, strict=True)) for line in lines):
            if "tid" in row:
                pictures[-1].threads[int(row["tid"])] = row
            else:
                pictures[-1].functions[row["function"]] = row
    return pictures


def only_picture(result, status=0):
    assert result.status == status, result.stderr
    (picture,) = parse_pictures(result.stdout)
    return picture


def facts_in(text):
    return parse_facts("\n".join(line for line in text.splitlines() if re.match(r"\S+ \w+=\d", line)))


def spawn_puppet(tracer):
    puppet = tracer.spawn([WORKLOADS / "puppet"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    order(puppet, "naps 0")
    return puppet


def order(puppet, line):
    puppet.stdin.write(f"{line}\n".encode())
    assert puppet.stdout.readline()


def renamed_split(tracer, file_name, **functions):
    copy = tracer.folder / file_name
    renames = [f"--redefine-sym={old}={new}" for old, new in functions.items()]
    subprocess.run(["objcopy", *renames, SPLIT, copy], check=True)
    return copy


@pytest.fixture(
    params=["root", *(pytest.param(who, marks=needs_plain_events) for who in ("user", "capable user"))]
)
def anyone(request, tracer):
    if request.param == "root":
        yield tracer
        return
    with user_tracer() as user:
        user.privileges = TWO_CAPABILITIES if request.param == "capable user" else []
        user.lacks_bpf = not user.privileges
        yield user


def test_a_commands_time_is_split_as_it_spent_it(tracer):
    result = tracer.run("top", *ONCE, "--", SPLIT, 0.6, env={"TMPDIR": str(tracer.folder)})
    picture = only_picture(result)
    heavy, light, work = (picture.functions[name] for name in ("heavy", "light", "work"))
    assert list(picture.functions)[:2] == ["heavy", "light"] and heavy["binary"] == "split"
    both = float(heavy["self_pct"]) + float(light["self_pct"])
    assert float(heavy["self_pct"]) / both == pytest.approx(0.75, abs=0.1)
    assert float(work["total_pct"]) >= both - 0.2 and float(work["self_pct"]) < 5
    split = facts_in(result.stdout)["split"]
    (thread,) = picture.threads.values()
    assert (int(thread["tid"]), thread["command"], thread["function"]) == (split["pid"], "split", "heavy")
    # Time that a hypervisor took is ours, but not the kernel's.
    assert 0.9 < float(thread["cpu_s"]) / (split["cpu_ns"] / 1e9) < 2
    assert os.listdir(tracer.folder) == []


def test_each_event_of_a_running_process_is_in_one_interval(anyone):
    puppet = spawn_puppet(anyone)
    top = anyone.launch("top", *FAULTS, *BRISKLY, "--limit", 0, "-p", puppet.pid)
    top.wait_for_output("samples of")
    order(puppet, "faults 60")
    top.wait_for_output("touch_page")
    order(puppet, "faults 40")
    order(puppet, "naps 50")
    puppet.stdin.close()
    result = top.wait()
    pictures = parse_pictures(result.stdout)
    assert result.status == 0 and not any(picture.lost for picture in pictures)
    assert pictures[-1].functions["touch_page"]["self_events"] == "100"
    in_intervals = [(p.samples, p.functions["touch_page"]) for p in pictures if "touch_page" in p.functions]
    assert sum(round(samples * float(row["self_pct"]) / 100) for samples, row in in_intervals) == 100
    assert any(float(p.functions.get("fault_with", {}).get("total_pct", 0)) > 50 for p in pictures)
    assert sum(int(p.threads[puppet.pid]["switches"]) for p in pictures if p.threads) >= 45
    assert result.stderr.count("without BPF") == getattr(anyone, "lacks_bpf", False)


def test_descendants_are_listed_and_the_status_is_the_commands(tracer):
    script = f"{WORKLOADS}/family 0.02; exit 7"
    result = tracer.run("top", *ONCE, *GENTLY, "--view", "THREADS", "sh", "-c", script)
    picture = only_picture(result, status=7)
    facts = facts_in(result.stdout)
    assert facts.keys() == set(FAMILY) and not picture.functions
    for name, member in facts.items():
        row = picture.threads[member["tid"]]
        assert (row["command"], int(row["pid"])) == (name, member["pid"])


def test_iterations_and_a_closed_pipe_end_it_and_spare_the_target(tracer):
    target = tracer.workload("split", 600)
    target.go()
    result = tracer.run("top", *GENTLY, *BRISKLY, "-n", 3, "--limit", 1, "--sort", "total", "-p", target.pid)
    pictures = parse_pictures(result.stdout)
    assert result.status == 0 and len(pictures) == 3
    assert all(len(picture.functions) <= 1 for picture in pictures)
    top = tracer.launch("top", *GENTLY, *BRISKLY, "-p", target.pid, stdout=subprocess.PIPE)
    top.process.stdout.close()
    assert (top.wait().status, top.stderr) == (0, "")
    assert target.poll() is None


def test_lost_samples_are_counted(tracer):
    puppet = spawn_puppet(tracer)
    top = tracer.launch("top", *FAULTS, *BRISKLY, "-m", "256K", "-p", puppet.pid)
    top.wait_for_output("samples of")
    top.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_state(top.process.pid)[0] == "T", "top stopped")
    order(puppet, "faults 5000")
    top.process.send_signal(signal.SIGCONT)
    puppet.stdin.close()
    pictures = parse_pictures(top.wait().stdout)
    lost = sum(picture.lost for picture in pictures)
    assert lost > 0 and 5000 <= lost + sum(picture.samples for picture in pictures) <= 5100


def test_names_are_demangled_and_come_from_debug_packages_too(tracer):
    program = renamed_split(tracer, "solver", heavy="_ZN4grid5relaxEv", light="__fluid_MOD_step")
    picture = only_picture(tracer.run("top", *ONCE, program, 0.2))
    assert {"grid::relax()", "fluid::step"} <= picture.functions.keys()
    # A static function, which only libc6-dbg names.
    assert picture.functions["__libc_start_call_main"]["binary"] == "libc.so.6"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ((), 2, ("top", "-p")),
        (("-i", "1ms", "true"), 2, ("50ms",)),
        (("--view", "calls", "true"), 2, ("functions", "threads")),
        (("-o", "trace", "true"), 2, ("-o",)),
        (("-p", 4194303), 1, ("4194303",)),
        (("no-such-program",), 127, ("not found",)),
    ],
)
def test_refusals(tracer, arguments, status, words):
    assert_refusal(tracer.run("top", *arguments), status, *words)


def test_the_screen_follows_keys_and_its_size(tracer, terminal):
    usual = terminal.modes
    puppet = spawn_puppet(tracer)
    top = tracer.launch("top", *FAULTS, *BRISKLY, "-p", puppet.pid, **terminal.options)
    terminal.see(HEADLINE)
    order(puppet, "faults 30")
    terminal.see(r"self_events .*function\n.* 30 +puppet +touch_page$")
    terminal.type("s")
    terminal.see("^functions by total_pct")
    terminal.type("\t")
    terminal.see(rf"tid .*\n.* {puppet.pid} +puppet ")
    terminal.type("f ")
    frozen = terminal.see(r"(?s)\A.*^PAUSED +functions.*go on")[0]
    order(puppet, "faults 12")
    time.sleep(0.3)  # some intervals
    assert terminal.see(r"(?s)\A.*^PAUSED +functions.*go on")[0] == frozen
    terminal.type(" ")
    terminal.see(r" 42 +puppet +touch_page$")
    terminal.resize(6, 30)
    terminal.see(r"\A\d\d:\d\d:\d\d .*\n.*\nself_pct.*\n.*\n.*\nfunctions by .*\Z")
    terminal.type("q")
    assert top.wait().status == 0 and puppet.poll() is None
    assert terminal.read().endswith(LEFT) and terminal.modes == usual


def test_the_commands_output_waits_until_the_screen_is_left(tracer, terminal):
    os.mkfifo(gate := tracer.folder / "gate")
    script = "echo said; echo complained >&2; cat; echo >begun; cat gate; exit 3"
    top = tracer.launch("top", *GENTLY, *BRISKLY, "--view", "threads", "sh", "-c", script, **terminal.options)
    wait_until((tracer.folder / "begun").exists, "the command spoke")
    terminal.see(r" cat ")
    assert "said" not in terminal.read()
    gate.write_text("")
    terminal.expect(f"(?s){re.escape(LEFT)}said\r\ncomplained\r\n.*{HEADLINE}")
    assert top.wait().status == 3


def test_what_stays_on_the_terminal_is_the_whole_runs_top(tracer, terminal):
    puppet = spawn_puppet(tracer)
    top = tracer.launch("top", *FAULTS, *BRISKLY, "-p", puppet.pid, **terminal.options)
    terminal.see(HEADLINE)
    order(puppet, "faults 200")
    terminal.see(r"^ +0\.0 +0\.0 +200 +puppet +touch_page$")
    puppet.stdin.close()
    terminal.expect(f"(?s){re.escape(LEFT)}.*cpu_pct.*\r\n\r\n")
    (last,) = parse_pictures(terminal.read().partition(LEFT)[2].replace("\r", ""))
    assert top.wait().status == 0 and next(iter(last.functions)) == "touch_page"


def test_quitting_leaves_the_command_running_until_ctrl_c(tracer, terminal):
    top = tracer.launch("top", *GENTLY, *BRISKLY, "sleep", 600, **terminal.options)
    terminal.see(HEADLINE)
    terminal.type("q")
    terminal.expect("waiting for 'sleep' to exit")
    assert top.process.poll() is None
    terminal.type("\x03")
    assert top.wait().status == 128 + signal.SIGINT


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_terminal_is_put_right_however_it_ends(tracer, terminal, number):
    usual = terminal.modes
    puppet = spawn_puppet(tracer)
    top = tracer.launch("top", *GENTLY, *BRISKLY, "-p", puppet.pid, **terminal.options)
    terminal.see(HEADLINE)
    assert terminal.modes != usual
    top.process.send_signal(number)
    terminal.expect(re.escape(LEFT))
    wait_until(lambda: terminal.modes == usual, "the usual modes")


def test_ctrl_z_returns_the_terminal_to_the_shell(tracer, terminal):
    puppet = spawn_puppet(tracer)
    shell = tracer.spawn(["bash", "--norc", "--noediting", "+o", "history", "-i"], **terminal.options)
    # -d ends it even if this test fails: a job is not in the shell's process group.
    terminal.type(f"{shlex.quote(str(PROGRAM))} top -i 100ms -d {PATIENCE_S} -p {puppet.pid}\n")
    terminal.see(HEADLINE)
    terminal.type("\x1a")
    terminal.expect(f"(?s){re.escape(LEFT)}.*Stopped")
    terminal.type("fg; exit\n")
    terminal.expect(f"(?s)Stopped.*{re.escape(ENTERED)}")
    terminal.type("q")
    wait_until(lambda: terminal.read() and shell.poll() is not None, "the shell's end")
    assert shell.returncode == 0


def test_names_cannot_steer_the_terminal(tracer, terminal):
    program = renamed_split(tracer, "\033]0;x\a\udcff", heavy="a\033[2Jb\u009b\udcfe\r\n漢")
    target = tracer.spawn([program, 600])
    top = tracer.launch("top", *GENTLY, *BRISKLY, "-p", target.pid, **terminal.options)
    shown = re.escape(r"\x1b]0;x\x07") + "\ufffd +" + re.escape("a\\x1b[2Jb\\x9b\ufffd\\x0d\\x0a漢")
    terminal.see(f"(?s)self_pct.*{shown}")
    terminal.type("t")
    terminal.see(f"(?s)cpu_pct.*{shown}")
    target.kill()
    terminal.expect(f"(?s){re.escape(LEFT)}.*cpu_pct")
    assert top.wait().status == 0
    ours = r"\033\[(\d+;1H|[17]?m|K|\?(25|1049)[hl])|\r\n"
    assert not re.search("[\0-\x1f\x7f-\x9f\udc80-\udcff]", re.sub(ours, "", terminal.read()))


@needs_plain_events
def test_without_bpf_the_screen_says_what_is_missing(terminal):
    with user_tracer() as user:
        top = user.launch("top", *GENTLY, *BRISKLY, SPLIT, 600, **terminal.options)
        terminal.see(r"^without BPF .*\nself_pct.*\n.* split +heavy$")
        terminal.type("\x03")
        terminal.expect(re.escape(LEFT))
        assert top.wait().status == 128 + signal.SIGINT
        assert_refusal(user.run("top", "-a"), 1, "-a", "CAP_BPF")


WIDE_TARGETS = Scenario(
    """
    mkdir /sys/fs/cgroup/watched
    "$WORKLOADS/split" 600 &
    echo $! >inside
    echo $! >/sys/fs/cgroup/watched/cgroup.procs
    "$WORKLOADS/split" 600 &
    echo $! >outside
    # Under emulation, the way back from an interrupt can outweigh any function.
    attempt all "$TRACER" top -e cpu-clock:u -F 100 -i 1 -n 1 --limit 0 -a
    attempt group "$TRACER" top -e cpu-clock:u -F 100 -i 1 -n 1 --limit 0 --cgroup /sys/fs/cgroup/watched
    kill $(<inside) $(<outside)
    wait
    rmdir /sys/fs/cgroup/watched
    """,
    slow=True,
)


@WIDE_TARGETS
def test_the_whole_system_and_a_cgroup(guest):
    inside, outside = int(guest.text("inside")), int(guest.text("outside"))
    everything, group = only_picture(guest.result("all")), only_picture(guest.result("group"))
    assert {1, inside, outside} <= everything.threads.keys() and 0 not in everything.threads
    assert group.threads.keys() == {inside}
    for picture in (everything, group):
        assert picture.threads[inside]["function"] in ("heavy", "light")
        assert float(picture.threads[inside]["cpu_s"]) > 0
