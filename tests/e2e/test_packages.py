"""`make install`, the Debian package and the compilers that we support."""

import re
import shutil

import pytest

from building import files_under, make, run
from expectations import assert_split, assert_whole
from guests import Scenario
from recording import BUILD, CHECKOUT, WORKLOADS
from traces import leaves

INSTALLED = {
    "bin/bpftrace-otf2",
    "lib/bpftrace-otf2/libbpftrace-otf2-preload.so",
    "lib/systemd/system/bpftrace-otf2.service",
    "libexec/bpftrace-otf2/slurm/common",
    "libexec/bpftrace-otf2/slurm/epilog",
    "libexec/bpftrace-otf2/slurm/prolog",
    "share/bash-completion/completions/bpftrace-otf2",
    "share/doc/bpftrace-otf2/copyright",
    "share/doc/bpftrace-otf2/docs/report.md",
    "share/man/man1/bpftrace-otf2.1",
}
# CC and CLANG
COMPILERS = (("gcc", "clang-19"), ("clang-14", "clang-14"), ("clang-19", "clang-19"))


def build_deb():
    for old in BUILD.glob("*.deb"):
        old.unlink()
    make("deb")


def compiler_folder(host, bpf):
    return BUILD / "compilers" / f"{host}+{bpf}"


def build_with_each_compiler():
    for host, bpf in COMPILERS:
        make(f"CC={host}", f"CLANG={bpf} -Werror", "CFLAGS=-O2 -g -Werror", build=compiler_folder(host, bpf))


# dpkg writes to overlays that end with the mount namespace.
DEB = Scenario(
    """
    build=$(dirname "$TRACER")
    cp "$build"/*.deb "$WORKLOADS/split" .
    unshare --mount bash -eux <<'END'
        for folder in /usr /etc /var; do
            layer=/run/deb$folder
            mkdir -p $layer/{upper,work}
            mount -t overlay overlay -o lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work $folder
        done
        dpkg --no-triggers --install ./*.deb
        find /run/deb/etc/upper -mindepth 1 >changed_in_etc
        mount -t tmpfs hidden "$(dirname "$TRACER")"
        mount -t tmpfs hidden "$CHECKOUT"
        TRACER=bpftrace-otf2 record trace -F 250 -- ./split 1.5
        bpftrace-otf2 report trace >report
        dpkg --no-triggers --purge bpftrace-otf2
        find /run/deb/usr/upper -type f >left_in_usr
END
    """.replace("$CHECKOUT", str(CHECKOUT)),
    slow=True,
    prepare=build_deb,
)
EACH_COMPILER = Scenario(
    """
    for folder in "$(dirname "$TRACER")"/compilers/*; do
        TRACER=$folder/bpftrace-otf2 record "${folder##*/}" -a -F 250 -- "$WORKLOADS/split" 1.5
    done
    """,
    slow=True,
    prepare=build_with_each_compiler,
)


def assert_records_and_reports(tracer, program):
    trace = tracer.record("--", WORKLOADS / "split", 1, program=program).trace
    assert_whole(trace)
    assert_split(trace.samples, tolerance=0.1)
    assert "heavy" in tracer.run("report", trace.directory, program=program).stdout


def test_install_stages_under_destdir_and_uninstall_undoes_it(tmp_path):
    stage = tmp_path / "a stage"
    settings = (f"DESTDIR={stage}", "PREFIX=/opt/tracer")
    make("install", *settings)
    prefix = stage / "opt/tracer"
    assert files_under(prefix) >= INSTALLED
    assert {path.stat().st_mode & 0o777 for path in stage.rglob("*")} == {0o644, 0o755}
    unit = (prefix / "lib/systemd/system/bpftrace-otf2.service").read_text()
    assert "\nExecStart=/opt/tracer/bin/bpftrace-otf2 " in unit
    assert "/opt/tracer/share/doc" in (prefix / "share/man/man1/bpftrace-otf2.1").read_text()
    make("uninstall", *settings)
    assert files_under(stage) == set()


def test_deb_depends_on_every_library_that_it_links():
    build_deb()
    (package,) = BUILD.glob("*.deb")
    depends = {item.split()[0] for item in run("dpkg-deb", "--field", package, "Depends").split(",")}
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", BUILD / "bpftrace-otf2"))
    owners = run("dpkg-query", "--search", *(f"*-linux-gnu/{name}" for name in needed))
    assert depends == {line.partition(":")[0] for line in owners.splitlines()}
    assert {line.split()[1] for line in run("dpkg-deb", "--contents", package).splitlines()} == {"root/root"}


@DEB
def test_deb_installs_records_and_leaves_nothing(guest):
    assert_split(guest.trace().samples, tolerance=0.1)
    assert "heavy" in guest.text("report")
    assert guest.text("changed_in_etc") == "", "the service must not be enabled"
    assert guest.text("left_in_usr") == ""


def test_installed_from_a_clone_it_needs_no_checkout(tracer, tmp_path):
    clone = tmp_path / "clone"
    run("git", "-c", "advice.detachedHead=false", "clone", "--quiet", CHECKOUT.as_uri(), clone)
    make("install", f"PREFIX={tmp_path}/prefix", checkout=clone, build=clone / "build")
    shutil.rmtree(clone)
    assert_records_and_reports(tracer, tmp_path / "prefix/bin/bpftrace-otf2")


def test_each_compiler_builds_without_warnings_and_records(tracer):
    build_with_each_compiler()
    for pair in COMPILERS:
        assert_records_and_reports(tracer, compiler_folder(*pair) / "bpftrace-otf2")


@EACH_COMPILER
@pytest.mark.parametrize("pair", COMPILERS, ids="+".join)
def test_each_compilers_bpf_passes_the_verifier(guest, pair):
    samples = guest.trace("+".join(pair)).process("split").samples
    assert leaves(samples)["heavy"] > leaves(samples)["light"] > 0
