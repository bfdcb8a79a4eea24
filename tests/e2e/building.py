"""Runs make for the tests of what it installs."""

import os
import subprocess

from recording import BUILD, CHECKOUT, environment


def run(*command, **options):
    """Standard output of a command that must succeed without a word on standard error."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment(), **options
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def make(*arguments, checkout=CHECKOUT, build=BUILD):
    # Dependency files name their targets as make spelled them, which is normally relative.
    build = build.relative_to(checkout) if build.is_relative_to(checkout) else build
    return run("make", "-s", f"-j{os.cpu_count()}", "-C", checkout, f"BUILD={build}", *arguments)


def files_under(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}
