"""Prints a small journal in the form that fuzz_journal.c wraps again: unwrap_journal.py JOURNAL >SEED"""

import struct
import subprocess
import sys
from pathlib import Path

HEADER = struct.Struct("<8xHHI8x")
CPU_BITS = 2

journal = Path(sys.argv[1]).read_bytes()
while journal:
    cpu, stream_class, size = HEADER.unpack_from(journal)
    stored, journal = journal[HEADER.size : HEADER.size + size], journal[HEADER.size + size :]
    entries = subprocess.run(["zstd", "-d"], input=stored, stdout=subprocess.PIPE, check=True).stdout
    sys.stdout.buffer.write(bytes([stream_class << CPU_BITS | cpu, len(entries)]) + entries)
