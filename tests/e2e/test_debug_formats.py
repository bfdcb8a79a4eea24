"""Each way of packing one program's debug information and unwind tables."""

import re
import shutil
import struct
import subprocess

import pytest

from stack_checks import SPINNER, build, in_turn
from test_stack_binaries import assert_lines, run, scramble, split_off_debug_file

ZSTD = "--compress-debug-sections=zstd"
NO_EH_FRAME = "-fno-asynchronous-unwind-tables"
TABLE_START = 12  # in .eh_frame_hdr, after four bytes of formats, a pointer and the count


def link_debug_file(program, *objcopy_flags):
    debug_file = split_off_debug_file(program, program.with_suffix(".debug"))
    run("objcopy", *objcopy_flags, debug_file)
    run("objcopy", f"--add-gnu-debuglink={debug_file}", program)


def edit_section(program, name, edit):
    content = bytearray(program.read_bytes())
    match = re.search(rf" {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", program))
    offset, size = (int(number, 16) for number in match.groups())
    edited = edit(content[offset : offset + size])
    assert len(edited) == size
    content[offset : offset + size] = edited
    program.write_bytes(content)


def reversed_rows(index):
    return index[:TABLE_START] + b"".join(
        index[at : at + 8] for at in reversed(range(TABLE_START, len(index), 8))
    )


def with_count(count):
    return lambda index: index[:8] + struct.pack("<I", count) + index[TABLE_START:]


BAD_INDEXES = {
    "unsorted": reversed_rows,
    "no-table": lambda index: index[:2] + b"\xff\xff" + index[4:8] + bytes(len(index) - 8),
    "low-count": with_count(1),
    "high-count": with_count(100000),
    "zeroed-rows": lambda index: index[:TABLE_START] + bytes(len(index) - TABLE_START),
}
SEPARATE_FRAMES = {
    "frames-linked": ((), ()),
    "frames-zstd": ((), (ZSTD,)),
    "frames-zlib": ((), ("--compress-debug-sections=zlib",)),
    "frames-crc": (("-Wl,--build-id=none",), ()),
}

# The compiler, and what packs its .dwo files. GNU's dwp cannot pack DWARF 5.
PACKAGES = {
    "gcc4-dwp": ("gcc", "-gdwarf-4", "dwp"),
    "gcc5-dwp": ("gcc", "-gdwarf-5", "llvm-dwp-14"),
    "clang4-dwp": ("clang", "-gdwarf-4", "llvm-dwp-14"),
    "clang5-dwp": ("clang", "-gdwarf-5", "llvm-dwp-14"),
}
# Gives the unit before the spinner's some addresses and ranges, so that the spinner's do not begin at 0.
FILLER = """
void abort(void);
static inline int twice(int n) { if (__builtin_expect(n < 0, 0)) abort(); return 2 * n; }
int filler(int n) { return twice(n) + twice(n - 7); }
"""


def build_split(program, compiler, *flags):
    """Returns the .dwo files."""
    filler = program.with_name("filler.c")
    filler.write_text(FILLER)
    objects = [
        build(
            program.with_name(f"{program.name}-{source.stem}.o"),
            "-c",
            "-gsplit-dwarf",
            *flags,
            compiler=compiler,
            source=source,
        )
        for source in (filler, SPINNER)
    ]
    subprocess.run([compiler, "-o", program, *objects], check=True)
    return [file.with_suffix(".dwo") for file in objects]


def build_packed(program, compiler, version, packer):
    parts = build_split(program, compiler, version)
    package = program.with_suffix(".dwp")
    run(packer, "-o", package, *parts)
    for part in parts:
        part.unlink()
    return package


@pytest.fixture(scope="module")
def recorded(module_tracer):
    programs = []

    def program(name, *flags, **options):
        programs.append(name)
        return build(module_tracer.folder / name, f"-Wl,--build-id=0x{len(programs):040x}", *flags, **options)

    for name, edit in BAD_INDEXES.items():
        edit_section(program(name), ".eh_frame_hdr", edit)
    headless = program("no-sections")
    edit_section(headless, ".eh_frame_hdr", reversed_rows)
    with headless.open("r+b") as file:
        file.seek(0x28)
        file.write(bytes(8))  # e_shoff
        file.seek(0x3C)
        file.write(bytes(4))  # e_shnum, e_shstrndx

    for name, (flags, objcopy_flags) in SEPARATE_FRAMES.items():
        link_debug_file(program(name, NO_EH_FRAME, *flags), *objcopy_flags)
    program("zstd", NO_EH_FRAME, f"-Wl,{ZSTD}")

    folder = module_tracer.folder
    for name, tools in PACKAGES.items():
        build_packed(folder / name, *tools)
    run("objcopy", ZSTD, build_packed(folder / "zstd-dwp", *PACKAGES["gcc5-dwp"]))
    link_debug_file(folder / "zstd-dwp", ZSTD)
    for part in build_split(folder / "zstd-dwo", "gcc"):
        run("objcopy", ZSTD, part)
        assert "ZSTD" in run("readelf", "-t", part)
    build_split(folder / "types-dwo", "gcc", "-fdebug-types-section")
    programs += [*PACKAGES, "zstd-dwp", "zstd-dwo", "types-dwo"]
    return module_tracer.record("--", *in_turn(f"./{name} 100" for name in programs))


@pytest.mark.parametrize(
    "name", [*BAD_INDEXES, *SEPARATE_FRAMES, *PACKAGES, "zstd", "zstd-dwp", "zstd-dwo", "types-dwo"]
)
def test_stacks_inlined_frames_and_lines(recorded, name):
    assert_lines(recorded.trace.process(name).samples)


def test_an_unsorted_index_without_section_headers(recorded):
    samples = [s for s in recorded.trace.process("no-sections").samples if "no-sections" in s.leaf]
    assert len(samples) >= 20
    assert sum("__libc_start_main" in sample.stack for sample in samples) > 0.95 * len(samples)


def test_what_was_read_gets_no_warning(recorded):
    assert "debug information" not in recorded.stderr


@pytest.fixture(scope="module")
def unreadable(module_tracer):
    folder = module_tracer.folder
    build_split(folder / "no-dwo", "gcc")[1].unlink()
    shutil.copy(*build_split(folder / "stale-dwo", "gcc"))
    package = build_packed(folder / "cut-dwp", *PACKAGES["gcc4-dwp"])
    edit_section(package, ".debug_cu_index", lambda index: index[:12] + b"\xff" * (len(index) - 12))
    for number, name in enumerate(("bad-info", "bad-lines", "bad-zstd", "new-format", "no-dwz", "twin")):
        flags = [f"-Wl,{ZSTD}"] if name in ("bad-zstd", "new-format") else []
        build(folder / name, f"-Wl,--build-id=0x{number + 100:040x}", *flags)
    scramble(folder / "bad-info", ".debug_info")
    scramble(folder / "bad-lines", ".debug_line")
    edit_section(folder / "bad-zstd", ".debug_info", lambda data: data[:24] + bytes(len(data) - 24))
    edit_section(folder / "new-format", ".debug_info", lambda data: b"\x09" + data[1:])
    run("dwz", "-m", folder / "common.debug", folder / "no-dwz", folder / "twin")
    (folder / "common.debug").unlink()
    return module_tracer.record("--", *in_turn(f"./{name} 30" for name in REASONS))


REASONS = {
    "no-dwo": "no-dwo-spinner.dwo is missing",
    "stale-dwo": "stale-dwo-spinner.dwo is missing or from another build",
    "cut-dwp": "no .dwp has it",
    "bad-info": "bad-info is damaged",
    "bad-lines": "bad-lines is damaged",
    "bad-zstd": "the section .debug_info of .*bad-zstd is damaged",
    "new-format": "compressed in an unknown way",
    "no-dwz": "common.debug, which dwz moved a part of it to, is missing",
}


@pytest.mark.parametrize("name", REASONS)
def test_what_cannot_be_read_gets_a_warning(unreadable, name):
    warning = rf"warning: cannot read all debug information of \S*/{name}: .*{REASONS[name]}"
    assert re.search(warning, unreadable.stderr), unreadable.stderr
    assert any(sample.leaf == "leaf" for sample in unreadable.trace.process(name).samples)
