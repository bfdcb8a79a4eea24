"""--sysstat where the kernel's state must change: disks, interfaces, cgroups, NFS, CIFS and soft-RoCE."""

import json
import re

import pytest
from pytest import approx

from guest_servers import WITH_NFS, WITH_SERVERS, unpack_servers
from guests import Scenario
from statistics_checks import ONLY_STATISTICS, row_of, totals, view

QUIET = " ".join(ONLY_STATISTICS)
MIB = 1 << 20

# Each device is made, used and removed twice during the recording, and the second has counted less.
MACHINE = Scenario(
    f"""
    modprobe dummy numdummies=0
    echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
    job=/sys/fs/cgroup/sysstat-job
    mkdir -p $job/step
    echo +cpu +memory >$job/cgroup.subtree_control
    echo 50000 100000 >$job/cpu.max
    echo 200M >$job/memory.max
    attach trace --sysstat {QUIET} -i 200 --cgroup $job/step
    for count in 48 16; do
        modprobe null_blk
        (echo 0 >$job/step/cgroup.procs
         exec dd if=/dev/zero of=/dev/nullb0 bs=1M count=$count oflag=direct) 2>/dev/null
        ip link add sysstat0 type dummy
        sysctl -qw net.ipv6.conf.sysstat0.disable_ipv6=1
        ip address add 192.0.2.1/24 dev sysstat0
        ip link set sysstat0 up
        sleep 1
        for ((i = 0; i < count; i++)); do echo 1234567 >/dev/udp/192.0.2.2/9; done
        sleep 1
        ip link del sysstat0
        rmmod null_blk
        sleep 0.3
    done
    (echo 0 >$job/step/cgroup.procs; exec dd if=/dev/zero of=/dev/null bs=32M count=8) 2>/dev/null
    stop trace
    cat $job/cpu.stat >cpu.stat
    rmdir $job/step $job
    """,
    slow=True,
)


@MACHINE
def test_a_disk_that_comes_and_goes_is_counted_exactly(guest):
    # Loading the module may read the start of the disk, but writes nothing.
    assert totals(guest.trace(), "disk::write_bytes")["nullb0"] == 64 * MIB
    assert row_of(view(guest.folder / "trace", "disk"), device="nullb0")["write_bytes"] == 64 * MIB


@MACHINE
def test_an_interface_that_comes_and_goes_is_counted_exactly(guest):
    row = row_of(view(guest.folder / "trace", "net"), iface="sysstat0")
    assert (row["tx_packets"], row["tx_bytes"]) == (64, 64 * (14 + 20 + 8 + 8))


@MACHINE
def test_the_limits_above_a_cgroup_are_found(guest):
    truth = {name: int(value) for name, value in map(str.split, guest.text("cpu.stat").splitlines())}
    job = row_of(view(guest.folder / "trace", "cpu", "--by", "cgroup"), cgroup="/sysstat-job")
    assert job["limit_pct"] == approx(50)
    assert truth["nr_throttled"] > 0
    assert job["throttled_periods"] == approx(truth["nr_throttled"], abs=1)
    assert job["throttled_s"] == approx(truth["throttled_usec"] / 1e6, rel=0.02, abs=0.1)
    assert job["cpu_s"] == approx(truth["usage_usec"] / 1e6, rel=0.02)
    memory = view(guest.folder / "trace", "memory", "--by", "cgroup")
    assert row_of(memory, cgroup="/sysstat-job")["max_kb"] == 200 * 1024
    assert row_of(memory, cgroup="/sysstat-job/step")["peak_memused_kb"] > 16 * 1024


@MACHINE
def test_processes_that_join_a_cgroup_are_accounted(guest):
    rows = [row for row in view(guest.folder / "trace", "processes") if row["command"] == "dd"]
    assert sorted(round(row["wchar_bytes"] / MIB) for row in rows) == [16, 48, 256]
    assert 32 * 1024 < max(row["peak_rss_kb"] for row in rows) < 40 * 1024
    assert max(row["rss_kb"] or 0 for row in rows) > 8 * 1024


CONTAINER = f"/docker-{'5a' * 32}.scope"
ALWAYS_ON = Scenario(
    f"""
    mkdir /sys/fs/cgroup{CONTAINER}
    (echo 0 >/sys/fs/cgroup{CONTAINER}/cgroup.procs; exec sleep 200) &
    member=$!
    attach system -a --sysstat {QUIET} -i 1s --rotate 10
    for i in 1 2; do head -c 1000 /dev/zero >/dev/null; sleep 5; done
    head -c 1000 /dev/zero >/dev/null
    stop system
    record container --container 5a5a --sysstat=cgroup {QUIET} -d 0.3
    kill $member
    wait $member || rmdir /sys/fs/cgroup{CONTAINER}
    """,
    slow=True,
)


@ALWAYS_ON
def test_the_whole_system_is_accounted_across_rotations(guest):
    traces = [guest.trace(anchor.parent) for anchor in guest.folder.glob("system/*/traces.otf2")]
    rows = [row for trace in traces for row in view(trace.directory, "processes")]
    assert len(traces) >= 2
    assert sum(row["wchar_bytes"] or 0 for row in rows if row["command"] == "head") == 3 * 1000
    assert {row["rss_kb"] for row in rows if row["command"] == "kthreadd"} == {None}


@ALWAYS_ON
def test_a_container_s_cgroup_is_found(guest):
    assert [row["cgroup"] for row in view(guest.folder / "container", "cpu", "--by", "cgroup")] == [CONTAINER]


NFS = Scenario(
    WITH_NFS
    + f"""
    mkdir -p /tmp/export '/tmp/nfs mount'
    mount -t tmpfs none /tmp/export
    start_nfs /tmp/export no_root_squash
    attach trace --sysstat {QUIET} -i 500 -p $$
    mount_nfs '/tmp/nfs mount'
    dd if=/dev/zero of='/tmp/nfs mount/file' bs=64k count=37 oflag=direct
    dd if='/tmp/nfs mount/file' of=/dev/null bs=32k count=23 iflag=direct
    stop trace
    /usr/bin/python3 -IS "$(command -v nfsiostat)" >nfsiostat
    stop_nfs '/tmp/nfs mount'
    """,
    slow=True,
    prepare=unpack_servers,
)


@NFS
def test_a_new_nfs_mount_agrees_with_nfsiostat(guest):
    row = row_of(view(guest.folder / "trace", "nfs"), mount="/tmp/nfs mount")
    assert (row["writes"], row["write_bytes"], row["server_write_bytes"]) == (37, 37 << 16, 37 << 16)
    assert (row["reads"], row["read_bytes"], row["server_read_bytes"]) == (23, 23 << 15, 23 << 15)
    for kind in ("read", "write"):
        line = re.search(rf"^{kind}:.*\n(.*)", guest.text("nfsiostat"), re.M)[1]
        theirs = [float(word) for word in line.split() if "%" not in word][2:]
        ours = [row[f"{kind}_{name}"] for name in ("kb_per_op", "retrans", "rtt_ms", "exe_ms", "queue_ms")]
        assert ours == approx(theirs[:5], abs=0.002)


# ksmbd of 6.1 crashes at the first open.
CIFS = Scenario(
    WITH_SERVERS
    + f"""
    [[ $(uname -r) != 6.1.* ]] || exit 0
    modprobe -a ksmbd cifs
    mkdir /tmp/share /tmp/smb
    printf '[share]\\npath = /tmp/share\\nread only = no\\n' >ksmbd.conf
    ksmbd.adduser -i users -a root -p guest-only
    ksmbd.mountd -c ksmbd.conf -u users --nodetach &
    until grep -q :01BD /proc/net/tcp /proc/net/tcp6; do sleep 0.5; done
    /run/busybox mount -t cifs -o username=root,password=guest-only,ip=127.0.0.1,vers=3.0,cache=none \\
        //127.0.0.1/share /tmp/smb
    attach trace --sysstat=cifs {QUIET} -p $$
    dd if=/dev/zero of=/tmp/smb/file bs=64k count=37
    dd if=/tmp/smb/file of=/dev/null bs=32k count=23
    stop trace
    cifsiostat -k >cifsiostat
    umount /tmp/smb
    """,
    slow=True,
    prepare=unpack_servers,
)


@CIFS
def test_a_cifs_share_is_counted_exactly(guest):
    if guest.kernel == "6.1":
        pytest.skip("ksmbd of 6.1 crashes")
    row = row_of(view(guest.folder / "trace", "cifs"), share=r"\\127.0.0.1\share")
    assert (row["writes"], row["write_bytes"]) == (37, 37 << 16)
    assert (row["reads"], row["read_bytes"]) == (23, 23 << 15)
    # Its rates are over the guest's uptime.
    share, read, written, *_ = guest.text("cifsiostat").strip().splitlines()[-1].split()
    assert share == row["share"]
    assert row["rkb_per_s"] / row["wkb_per_s"] == approx(float(read) / float(written), rel=0.02)


ROCE = Scenario(
    WITH_SERVERS
    + f"""
    modprobe dummy numdummies=0
    modprobe rdma_rxe
    ip link add roce0 type dummy
    ip address add 198.51.100.1/24 dev roce0
    ip link set roce0 up
    rdma link add rxe0 type rxe netdev roce0
    attach trace --sysstat=ib {QUIET} -p $$
    ibv_rc_pingpong -g 1 -n 100 -s 512 -e &
    until grep -q :4853 /proc/net/tcp /proc/net/tcp6; do sleep 0.5; done
    ibv_rc_pingpong -g 1 -n 100 -s 512 -e 127.0.0.1
    wait $!
    sleep 0.2
    stop trace
    rdma -j statistic show link rxe0/1 >rdma.json
    rdma link delete rxe0
    ip link del roce0
    """,
    slow=True,
    prepare=unpack_servers,
)


@ROCE
def test_a_soft_roce_port_agrees_with_rdma(guest):
    (truth,) = json.loads(guest.text("rdma.json"))
    row = row_of(view(guest.folder / "trace", "ib"), port="rxe0:1")
    assert truth["sent_pkts"] >= 200
    assert (row["tx_packets"], row["rx_packets"]) == (truth["sent_pkts"], truth["rcvd_pkts"])


PEAKS = Scenario(
    """
    echo 1 >/proc/sys/kernel/task_delayacct
    record trace --sysstat=processes --no-instruction-sampling -- bash -c 'printf -v ballast %10000000s
        /bin/true; sleep 0.5; dd if=/dev/zero of=/dev/null bs=100M count=1 status=none; :'
    echo 0 >/proc/sys/kernel/task_delayacct
    """,
    slow=True,
)


@PEAKS
def test_a_peak_is_the_programs_own_or_empty(guest):
    rows = {row["command"]: row for row in view(guest.folder / "trace", "processes")}
    assert rows["bash"]["peak_rss_kb"] > 9000
    assert (rows["true"]["peak_rss_kb"] or 0) < 5000
    assert 100 < rows["sleep"]["peak_rss_kb"] < 5000
    assert 100 * 1024 < rows["dd"]["peak_rss_kb"] < 110 * 1024
    assert rows["dd"]["iodelay_s"] is not None
