"""`report` on a folder that is still being recorded."""

import csv
import io
import os
import re

from expectations import assert_refusal, assert_whole
from puppets import Puppet
from recording import wait_until
from traces import leaves
from unprivileged import needs_plain_events, user_tracer

FAULTS = ("-e", "page-faults", "-c", 1, "--stack-size", "1K")


def report_so_far(tracer, folder, *arguments):
    """The rows; none before the first checkpoint."""
    result = tracer.run("report", folder, "--format", "csv", *arguments, env={"TMPDIR": str(tracer.folder)})
    if "nothing has been written yet" in result.stderr:
        return []
    assert result.status == 0, result.stderr
    assert re.search(r"the recording goes on; this snapshot reaches up to [\d.]+ s", result.stderr)
    assert "incomplete" not in result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


def faults_so_far(tracer, folder):
    return sum(
        int(row["samples"]) for row in report_so_far(tracer, folder) if row["function"] == "touch_page"
    )


def assert_reports_follow(tracer):
    puppet = Puppet(tracer, *FAULTS)
    files = set(tracer.folder.rglob("*"))
    for total in (60, 120):
        puppet.do("faults", 60)
        wait_until(lambda n=total: faults_so_far(tracer, puppet.output) == n, f"a report of {total} faults")
    assert [int(row["pid"]) for row in report_so_far(tracer, puppet.output, "--view", "processes")] == [
        puppet.pid
    ]
    assert set(tracer.folder.rglob("*")) == files
    trace = puppet.dismiss().finish().trace
    assert_whole(trace)
    assert leaves(trace.samples)["touch_page"] == 120
    assert "goes on" not in tracer.run("report", puppet.output).stderr


def test_reports_follow_the_recording_and_leave_it_whole(tracer):
    assert_reports_follow(tracer)


@needs_plain_events
def test_also_without_root():
    with user_tracer() as user:
        assert_reports_follow(user)


def test_a_recording_in_memory_has_nothing_to_report_yet(tracer):
    puppet = Puppet(tracer, *FAULTS, "--in-memory")
    result = tracer.run("report", puppet.output, env={"TMPDIR": str(tracer.folder)})
    assert_refusal(result, 1, "being recorded", "--in-memory")
    assert os.listdir(tracer.folder) == [puppet.output.name]
    puppet.dismiss().finish()


def test_a_missing_temporary_folder_is_named(tracer):
    puppet = Puppet(tracer, *FAULTS)
    assert_refusal(tracer.run("report", puppet.output, env={"TMPDIR": "/no/such"}), 1, "/no/such", "TMPDIR")
    puppet.dismiss().finish()
