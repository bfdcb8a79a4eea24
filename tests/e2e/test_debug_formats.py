"""Each way of packing one program's debug information and unwind tables."""

import re
import struct

import pytest

from stack_checks import build, in_turn
from test_stack_binaries import assert_lines, run, split_off_debug_file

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
    return module_tracer.record("--", *in_turn(f"./{name} 100" for name in programs))


@pytest.mark.parametrize("name", [*BAD_INDEXES, *SEPARATE_FRAMES, "zstd"])
def test_stacks_inlined_frames_and_lines(recorded, name):
    assert_lines(recorded.trace.process(name).samples)


def test_an_unsorted_index_without_section_headers(recorded):
    samples = [s for s in recorded.trace.process("no-sections").samples if "no-sections" in s.leaf]
    assert len(samples) >= 20
    assert sum("__libc_start_main" in sample.stack for sample in samples) > 0.95 * len(samples)
