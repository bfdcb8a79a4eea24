"""`doctor` under each restriction that a test can put on its own child, and under lockdown in guests."""

import ctypes
import errno
import platform
import struct

from guests import Scenario
from unprivileged import NOBODY, PARANOIA


def verdicts(result):
    """{subject: verdict}, from the fixed columns."""
    listing = result.stdout.split("\n\n")[0]
    return {line[9:29].strip(): line[:8].strip() for line in listing.splitlines() if line[0] != " "}


def refuse_bpf_by_seccomp():
    bpf = {"x86_64": 321, "aarch64": 280}[platform.machine()]
    load_number, skip_unless_bpf = (0x20, 0, 0, 0), (0x15, 0, 1, bpf)
    refuse, allow = (0x06, 0, 0, 0x50000 | errno.EPERM), (0x06, 0, 0, 0x7FFF0000)
    code = b"".join(struct.pack("HBBI", *step) for step in (load_number, skip_unless_bpf, refuse, allow))
    buffer = ctypes.create_string_buffer(code)
    set_seccomp, filter_mode = 22, 2
    assert (
        ctypes.CDLL(None).prctl(set_seccomp, filter_mode, struct.pack("HP", 4, ctypes.addressof(buffer))) == 0
    )


def assert_without_bpf(result):
    if PARANOIA > 2:
        assert (result.status, verdicts(result)["perf events"]) == (1, "BLOCKED")
    else:
        assert result.status == 0 and "Recording is possible, without BPF" in result.stdout


def test_root_can_record(tracer):
    result = tracer.run("doctor")
    assert (result.status, result.stderr) == (0, "")
    assert "Recording is possible, with BPF" in result.stdout
    assert {verdicts(result)[name] for name in ("BTF", "lockdown", "bpf_loop", "cpu-clock")} == {"ok"}


def test_a_plain_user_is_told_what_is_missing(tracer, public_folder):
    result = tracer.run("doctor", prefix=NOBODY, program=public_folder / "bpftrace-otf2")
    assert verdicts(result)["privileges"] == "limited"
    assert "CAP_BPF and CAP_PERFMON" in result.stdout and "sudo" in result.stdout
    assert_without_bpf(result)


def test_two_capabilities_suffice(tracer, public_folder):
    prefix = [*NOBODY, "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"]
    result = tracer.run("doctor", prefix=prefix, program=public_folder / "bpftrace-otf2")
    assert result.status == 0, result.stdout
    assert verdicts(result)["other users"] == "limited"


def test_root_of_a_user_namespace_is_not_enough(tracer):
    result = tracer.run("doctor", prefix=["unshare", "--map-root-user"])
    assert "user namespace" in result.stdout
    assert_without_bpf(result)


def test_a_pid_namespace_limits_what_is_seen(tracer):
    result = tracer.run("doctor", prefix=["unshare", "--pid", "--fork", "--mount-proc"])
    assert (result.status, verdicts(result)["PID namespace"]) == (0, "limited")


def test_missing_btf_blocks(tracer):
    hide_btf = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]
    result = tracer.run("doctor", prefix=hide_btf)
    assert (result.status, verdicts(result)["BTF"]) == (1, "BLOCKED")


def test_a_seccomp_filter_is_named(tracer):
    result = tracer.run("doctor", preexec_fn=refuse_bpf_by_seccomp)
    assert "seccomp filter refuses bpf()" in result.stdout and "possible, without BPF" in result.stdout


LOCKDOWN = Scenario(
    """
    mountpoint -q /sys/kernel/security || mount -t securityfs none /sys/kernel/security
    echo integrity >/sys/kernel/security/lockdown
    attempt integrity "$TRACER" doctor
    echo confidentiality >/sys/kernel/security/lockdown
    attempt confidentiality "$TRACER" doctor
    umount /sys/kernel/security
    attempt unmounted "$TRACER" doctor
    """,
    last=8,
)


@LOCKDOWN
def test_only_confidentiality_lockdown_forbids_bpf(guest):
    assert "possible, with BPF" in guest.result("integrity").stdout
    for name in ("confidentiality", "unmounted"):
        assert (guest.result(name).status, verdicts(guest.result(name))["lockdown"]) == (0, "limited")
        assert "possible, without BPF" in guest.result(name).stdout
