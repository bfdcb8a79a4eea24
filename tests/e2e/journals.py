"""A journal's entries, read without the tracer. user/journal/block.h and codec.h have the format."""

import ctypes
import struct
from dataclasses import dataclass

HEADER = struct.Struct("<4s5I")
BLOCK_MAX_BYTES = 512 * 1024
ENTRY_BINARY, ENTRY_SYMBOL, ENTRY_SAMPLE, ENTRY_WAIT_STACK = 7, 8, 17, 28


@dataclass
class Entry:
    kind: int
    fields: list[int]
    texts: list[bytes]


def blocks(path):
    """Unpacked, up to the first that is not whole."""
    decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    decompress.argtypes = (ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t)
    decompress.restype = ctypes.c_ssize_t
    data, at = path.read_bytes(), 0
    room = ctypes.create_string_buffer(BLOCK_MAX_BYTES)
    while data.startswith(b"\x89BOJ", at) and at + HEADER.size <= len(data):
        start = at + HEADER.size
        at = start + HEADER.unpack_from(data, at)[3]
        size = decompress(room, len(room), data[start:at], len(data[start:at]))
        if size < 0:
            return
        yield room.raw[:size]


def _varint(block, at):
    value = shift = 0
    while block[at] >= 0x80:
        value |= (block[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | block[at] << shift, at + 1


def entries(path):
    for block in blocks(path):
        at = 0
        while at < len(block):
            head, at = _varint(block, at)
            count, at = _varint(block, at)
            _, at = _varint(block, at)
            entry = Entry(head >> 2, [], [])
            for _ in range(count):
                field, at = _varint(block, at)
                entry.fields.append(field)
            for _ in range(head & 3):
                end = block.index(0, at)
                entry.texts.append(block[at:end])
                at = end + 1
            yield entry


def unzigzag(field):
    return (field >> 1) ^ -(field & 1)
