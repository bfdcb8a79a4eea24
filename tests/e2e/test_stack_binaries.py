"""Each way of linking, stripping and damaging one program, and where its debug information may be."""

import functools
import http.server
import random
import re
import shutil
import struct
import subprocess
import threading

import pytest

from stack_checks import SPINNER, assert_complete, assert_spinner, build, in_turn, truncations, user_stack
from traces import share

LAYOUTS = {
    "pie": ("-fPIE", "-pie"),
    "fixed": ("-fno-PIE", "-no-pie"),
    "static": ("-static",),
    "static-pie": ("-static-pie",),
    "lld": ("-fuse-ld=lld",),
    "gold": ("-fuse-ld=gold",),
    "segments": ('-DLEAF_ATTRIBUTES=__attribute__((section("far")))', "-Wl,--section-start=far=0x900000"),
    "debug-frame": ("-fno-asynchronous-unwind-tables",),
    "no-build-id": ("-Wl,--build-id=none",),
}
DAMAGED = ("bad-headers", "bad-symbols", "bad-unwind", "bad-debug")


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def split_off_debug_file(program, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("strip", program)
    return debug_file


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program))[1]


def scramble(program, *sections):
    """Overwrites sections that the program does not need in order to run."""
    content = bytearray(program.read_bytes())
    table = run("readelf", "-SW", program)
    for name in sections:
        match = re.search(rf" {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", table)
        offset, size = (int(number, 16) for number in match.groups())
        content[offset : offset + size] = random.Random(name).randbytes(size)
    program.write_bytes(content)


@pytest.fixture(scope="module")
def recorded(module_tracer):
    folder = module_tracer.folder
    for name, flags in LAYOUTS.items():
        build(folder / name, *flags)
    assert run("readelf", "-lW", folder / "segments").count(" R E ") == 2
    # Files with one build ID would stand in for each other.
    variants = ("stripped", "debuglink", "minidebug", *DAMAGED)
    for number, name in enumerate(variants):
        build(folder / name, f"-Wl,--build-id=0x{number + 1:040x}")

    split_off_debug_file(folder / "stripped", folder / "unreachable/stripped")
    linked = split_off_debug_file(folder / "debuglink", folder / ".debug/debuglink.debug")
    run("objcopy", f"--add-gnu-debuglink={linked}", folder / "debuglink")
    mini = split_off_debug_file(folder / "minidebug", folder / "unreachable/mini")
    run("objcopy", "--strip-debug", mini)
    run("xz", mini)
    run("objcopy", f"--add-section=.gnu_debugdata={mini}.xz", folder / "minidebug")

    with (folder / "bad-headers").open("r+b") as file:
        file.seek(0x28)
        file.write(struct.pack("<Q", 0x100))  # e_shoff
    scramble(folder / "bad-symbols", ".symtab", ".shstrtab")
    scramble(folder / "bad-unwind", ".eh_frame", ".eh_frame_hdr")
    scramble(folder / "bad-debug", ".debug_info", ".debug_line", ".debug_abbrev")
    build(folder / "i386", "-m32")
    return module_tracer.record(
        "--", *in_turn(f"./{name} 100" for name in (*DAMAGED, *LAYOUTS, *variants[:3], "i386"))
    )


def line_of(marker):
    return next(n for n, line in enumerate(SPINNER.read_text().splitlines(), 1) if f"LINE {marker}" in line)


def assert_lines(samples):
    assert_spinner(samples)
    for frames in {sample.frames[-4:] for sample in samples if sample.leaf == "leaf"}:
        assert {frame.file for frame in frames} == {str(SPINNER)}
        assert [frame.line for frame in frames[:3]] == [line_of(name) for name in ("main", "outer", "middle")]
    in_loop = (line_of("loop"), line_of("leaf"))
    assert share([s for s in samples if s.leaf == "leaf"], lambda s: s.frames[-1].line in in_loop) > 0.9


@pytest.mark.parametrize("name", [*LAYOUTS, "debuglink"])
def test_frames_inlined_frames_and_lines(recorded, name):
    assert_lines(recorded.trace.process(name).samples)


@pytest.mark.parametrize("name", ["minidebug", "bad-debug"])
def test_symbols_alone(recorded, name):
    assert_spinner(recorded.trace.process(name).samples, callers=("main", "outer"))


def test_a_stripped_function_is_named_by_its_start(recorded):
    symbols = run("nm", recorded.trace.directory.with_name("unreachable") / "stripped")
    names = {name: f"stripped+{int(at, 16):#x}" for at, name in re.findall(r"(\w+) [tT] (\w+)", symbols)}
    samples = recorded.trace.process("stripped").samples
    assert_spinner(samples, names["leaf"], (names["main"], names["outer"]), (names["_start"],))


def test_libc_has_its_public_names_and_lines_by_build_id(recorded):
    frames = {frame for s in recorded.trace.process("pie").samples if s.leaf == "leaf" for frame in s.frames}
    in_libc = {frame.name: frame.file for frame in frames if "libc.so" in frame.binary}
    # The first has two versions and an internal alias; the second is only in the debug file.
    assert in_libc.keys() == {"__libc_start_main", "__libc_start_call_main"}
    assert in_libc["__libc_start_main"].endswith("libc-start.c")


def test_a_32_bit_process_has_a_named_leaf(recorded):
    assert_spinner(recorded.trace.process("i386").samples, callers=("[truncated]",), bottom=("[truncated]",))
    assert truncations(recorded)["in a 32-bit process"] >= 20


@pytest.mark.parametrize("name", ["bad-headers", "bad-symbols"])
def test_a_malformed_file_loses_only_its_names(recorded, name):
    samples = [s for s in recorded.trace.process(name).samples if s.frames[-1].binary.endswith(name)]
    assert len(samples) >= 20
    assert share(samples, lambda sample: "__libc_start_main" in sample.stack) > 0.95


def test_a_malformed_unwind_table_leaves_the_leaf(recorded):
    samples = recorded.trace.process("bad-unwind").samples
    assert share(samples, lambda sample: user_stack(sample) == ("[truncated]", "leaf")) > 0.5


def test_root_does_not_read_its_own_files_for_a_users_binary(tracer, public_folder):
    program = build(public_folder / "linked")
    debug_file = split_off_debug_file(program, public_folder / "linked.debug")
    run("objcopy", f"--add-gnu-debuglink={debug_file}", program)
    shutil.chown(program, "nobody")
    debug_file.chmod(0o644)
    assert_lines(tracer.record("--", program, 100).trace.samples)
    debug_file.chmod(0o640)
    result = tracer.record("--", program, 100)
    assert_complete(result.trace.samples, least=0.9, count=50)
    assert not any("leaf" in sample.stack for sample in result.trace.samples)
    assert f"{debug_file} was not read for the frames of {program}" in result.stderr


@pytest.fixture
def debuginfod(tracer):
    """A stripped program whose debug file is on a server, that server's address, and its requests."""
    program = build(tracer.folder / "served")
    root = tracer.folder / "server"
    split_off_debug_file(program, root / "buildid" / build_id(program) / "debuginfo")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever).start()
        variables = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
            "DEBUGINFOD_CACHE_PATH": str(tracer.folder / "cache"),
            "no_proxy": "127.0.0.1",
        }
        yield program, variables, requests
        server.shutdown()


def test_only_dwarf_full_asks_debuginfod(tracer, debuginfod):
    program, variables, requests = debuginfod
    for options in ((), ("--dwarf", "local")):
        samples = tracer.record(*options, "--", program, 100, env=variables).trace.samples
        assert_complete(samples, least=0.9, count=50)
        assert requests == [] and not any("leaf" in sample.stack for sample in samples)
    assert_lines(tracer.record("--dwarf", "full", "--", program, 100, env=variables).trace.samples)
    assert f"/buildid/{build_id(program)}/debuginfo" in requests


def test_dwarf_none_has_symbols_and_no_lines(tracer, recorded):
    program = shutil.copy(recorded.trace.directory.with_name("pie"), tracer.folder)
    samples = tracer.record("--dwarf", "none", "--", program, 100).trace.samples
    assert_spinner(samples, callers=("main", "outer"))
    assert not any(frame.line for sample in samples for frame in sample.frames)
