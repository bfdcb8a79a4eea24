"""The systemd unit."""

from building import make, run
from expectations import assert_whole
from guests import Scenario
from recording import BUILD, STARTED, parse_facts
from traces import leaves

UNIT = "lib/systemd/system/bpftrace-otf2.service"
PREFIX = BUILD / "prefix"


def install():
    make("install", f"PREFIX={PREFIX}")


# A guest has no system manager, and -a needs its first PID namespace. Root's user manager applies the same
# sandbox, but keeps state folders in XDG_CONFIG_HOME.
SERVICE = Scenario(
    f"""
    export XDG_RUNTIME_DIR=/run/user/0 XDG_CONFIG_HOME=/var/lib
    units=$XDG_RUNTIME_DIR/systemd/user
    mkdir -p /run/systemd/system $units/service.d /sys/fs/cgroup/own
    cp '{PREFIX / UNIT}' $units
    printf '[Service]\\nStandardError=append:%s\\n' "$PWD/service.err" >$units/service.d/log.conf
    mount -t tmpfs state /var/lib
    sh -c 'echo 0 >/sys/fs/cgroup/own/cgroup.procs; exec /lib/systemd/systemd --user --unit=paths.target' &
    trap "kill $!; wait; umount /var/lib; rm -r /run/systemd /run/user" EXIT
    until systemctl --user is-active paths.target; do sleep 0.5; done

    systemctl --user start bpftrace-otf2
    until grep -qs '{STARTED}' service.err; do
        systemctl --user is-active bpftrace-otf2
        sleep 0.5
    done
    cp /proc/$(systemctl --user show --value -p MainPID bpftrace-otf2)/{{status,mounts}} .
    install -m 755 "$WORKLOADS/service" /tmp/served
    setpriv --reuid 4321 /tmp/served 1 >served
    systemctl --user stop bpftrace-otf2
    systemctl --user show --value -p Result bpftrace-otf2 >result
    cp -r /var/lib/bpftrace-otf2 state
    """,
    slow=True,
    prepare=install,
)


def test_systemd_accepts_the_unit(tmp_path):
    make("install", f"PREFIX={tmp_path}")
    assert run("systemd-analyze", "verify", "--man=no", tmp_path / UNIT) == ""
    rating = run("systemd-analyze", "security", "--offline=yes", "--threshold=40", tmp_path / UNIT)
    assert "OK" in rating.splitlines()[-1]


@SERVICE
def test_it_records_from_inside_its_sandbox(guest):
    assert guest.text("result") == "success\n"
    assert "\nSeccomp:\t2\n" in guest.text("status") and "\nNoNewPrivs:\t1\n" in guest.text("status")
    assert " /dev tmpfs ro," in guest.text("mounts")
    pid = parse_facts(guest.text("served"))["service"]["pid"]
    traces = [guest.trace(f"state/{path.name}") for path in guest.folder.glob("state/[!.]*/")]
    for trace in traces:
        assert_whole(trace)
    samples = [s for trace in traces for thread in trace.threads if thread.pid == pid for s in thread.samples]
    assert leaves(samples).keys() >= {"native_handler", "generated_handler"}
    assert any(frame.name == "vfs_read" for sample in samples for frame in sample.frames)
