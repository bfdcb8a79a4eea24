"""Secrets on the command line reach the command, and no file or report."""

import signal
from subprocess import PIPE

import journals
from puppets import wait_for_checkpoints

SCRIPT = 'API_KEY=hunter1 printenv API_KEY; echo "$@"; cat'
WORDS = ("--password=hunter2", "--token", "hunter3", "ftp://ann:hunter4@host/", "--max-tokens", "100")
MASKED = (
    """sh -c 'API_KEY=*** printenv API_KEY; echo "$@"; cat' sh """
    "--password=*** --token *** ftp://ann:***@host/ --max-tokens 100"
)


def test_secrets_reach_only_the_command(tracer):
    recording = tracer.start("--", "sh", "-c", SCRIPT, "sh", *WORDS, stdin=PIPE).wait_for_output(
        "--max-tokens"
    )
    wait_for_checkpoints(recording.output)
    recording.process.send_signal(signal.SIGKILL)
    assert recording.wait().stdout.split() == ["hunter1", *WORDS]
    journal = b"".join(journals.blocks(recording.output / "journal"))
    assert MASKED.encode() in journal and b"hunter" not in journal

    assert tracer.run("recover", recording.output).status == 0
    assert MASKED.encode() in (recording.output / "traces.otf2").read_bytes()
    assert not [path for path in recording.output.rglob("*.*") if b"hunter" in path.read_bytes()]


def test_secrets_in_an_older_archive_are_not_passed_on(tracer):
    archive = tracer.record("--", "true", "--tokem", "hunter").trace.directory
    anchor = archive / "traces.otf2"
    anchor.write_bytes(anchor.read_bytes().replace(b"--tokem", b"--token"))
    assert tracer.run("merge", archive, "-o", "merged").status == 0
    assert b"--token ***" in (tracer.folder / "merged/traces.otf2").read_bytes()
    for command, kind in (("report", "html"), ("export", "chrome")):
        assert tracer.run(command, archive, "--format", kind, "-o", kind).status == 0
        text = (tracer.folder / kind).read_text()
        assert "--token ***" in text and "hunter" not in text
