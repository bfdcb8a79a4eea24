"""The tutorial's own commands, run without privileges, find the fault of examples/heat.c and remove it.

The program calls pow for each cell in 400 steps and prints 4 of the results. A call of pow costs several
times the cell's four additions and one division, and the fix leaves a hundredth of those calls.
"""

import re
import subprocess

import pytest

from recording import CHECKOUT, PATIENCE_S, PROGRAM
from unprivileged import needs_plain_events, user_tracer

pytestmark = needs_plain_events

PAGE = (CHECKOUT / "docs/tutorial.md").read_text()
EXAMPLE = CHECKOUT / "examples/heat.c"
END_OF_STEP = "end of step"


def code_blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def rows_of(output):
    """The rows of a text table, whose cells are two or more spaces apart."""
    header, *lines = output.split("\n\n")[1].splitlines()
    return [dict(zip(header.split(), re.split(r" {2,}", line.strip()), strict=True)) for line in lines]


@pytest.fixture(scope="module")
def output_of():
    """Runs all steps in one shell. The result finds a step's standard output by a part of its command."""
    steps = code_blocks("sh")
    with user_tracer() as user:
        user.copy(PROGRAM)
        (user.folder / "examples").mkdir()
        (user.folder / "examples" / EXAMPLE.name).write_text(EXAMPLE.read_text())
        shell = user.spawn(
            ["bash", "-ec", f"echo {END_OF_STEP}\n".join(steps)],
            env={"PATH": f"{user.folder}:/usr/bin:/bin", "TMPDIR": str(user.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        stdout, stderr = shell.communicate(timeout=PATIENCE_S)
        assert shell.returncode == 0, stderr
    outputs = dict(zip(steps, stdout.split(f"{END_OF_STEP}\n"), strict=True))

    def find(words):
        (output,) = (output for step, output in outputs.items() if words in step)
        return output

    return find


def test_doctor_says_that_the_user_can_record(output_of):
    assert "Recording is possible, without BPF" in output_of("doctor")


def test_one_thread_does_most_of_the_work(output_of):
    first, second = rows_of(output_of("--view threads"))
    assert first["tid"] == first["pid"]
    assert float(first["cpu_s"]) > 2 * float(second["cpu_s"])


def test_the_tree_blames_the_residual(output_of):
    shares = {row["function"]: float(row["total_pct"]) for row in rows_of(output_of("--view tree"))}
    assert shares["residual"] > 50


def test_the_costliest_line_is_the_one_that_logs(output_of):
    top = rows_of(output_of("--view lines"))[0]
    assert top["source"] == "log_progress(step, residual(next, last, order));"
    assert top["source"] == EXAMPLE.read_text().splitlines()[int(top["line"]) - 1].strip()
    assert float(top["total_pct"]) > 50


def test_the_fix_keeps_the_results_that_the_page_shows(output_of):
    results = output_of("-o before --")
    assert len(results.splitlines()) == 4
    assert output_of("-o after --") == results
    assert PAGE.count(results) == 2


def test_diff_shows_the_gain(output_of):
    top = rows_of(output_of("diff before after"))[0]
    assert (top["function"], top["significant"]) == ("residual", "yes")
    assert float(top["change_pct"]) < -80


def test_the_page_quotes_the_example():
    (quoted,) = code_blocks("c")
    assert quoted in EXAMPLE.read_text()
