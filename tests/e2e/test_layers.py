"""The lint of includes and names fails on what it is there to find."""

import subprocess

import pytest

from recording import CHECKOUT

SOUND = {
    "base/text.h": "",
    "record/source.h": '#include "base/text.h"\nstruct source {};',
    "record/loop/engine.h": '#include "record/source.h"',
    "convert/timeline.h": "",
    "format/preload.h": "",
    "preload/ring.h": '#include "format/preload.h"',
    "features/calls/reduce.h": '#include "record/source.h"\n#include "convert/timeline.h"',
    "features/mpi/feature.c": "/* Builds on: calls, probes. */",
    "features/mpi/reduce.h": '#include "features/calls/reduce.h"',
    "symbols/registers_x86.h": "struct registers {};",
    "symbols/registers_arm64.h": "struct registers {};",
}


def check(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return subprocess.run([CHECKOUT / "scripts/check_layers.py", folder], capture_output=True, text=True)


def test_a_sound_tree_passes(tmp_path):
    done = check(tmp_path, SOUND)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        ("base/io.c", '#include "record/source.h"', "base/io.c:1: includes record/source.h, but base/"),
        ("base/io.c", '#include "../record/source.h"', "../ is no layer"),
        ("convert/write.c", '#include "record/source.h"', "convert/ must not know record/"),
        ("record/ring.c", '#include "convert/timeline.h"', "record/ must not know convert/"),
        ("record/ring.c", '#include "record/loop/engine.h"', "these folders include each other"),
        ("preload/ring.c", '#include "base/text.h"', "preload/ must not know base/"),
        ("record/ring.c", '#include "preload/ring.h"', "record/ must not know preload/"),
        ("misc/thing.c", '#include "base/text.h"', "misc/ is no layer"),
        ("features/calls/view.c", '#include "features/mpi/reduce.h"', "lacks 'Builds on: mpi.'"),
        (
            "features/calls/feature.c",
            '/* Builds on: mpi. */\n#include "features/mpi/reduce.h"',
            "these folders include each other",
        ),
        ("convert/write.c", "struct source {};", "struct source is defined in convert/write.c and in"),
    ],
)
def test_a_fault_is_named(tmp_path, file, text, complaint):
    done = check(tmp_path, SOUND | {file: text})
    assert done.returncode == 1
    assert complaint in done.stderr
