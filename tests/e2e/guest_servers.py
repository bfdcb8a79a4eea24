"""Debian's NFS, SMB and Slurm servers for guests, unpacked into a cache: installing would start them here."""

import os
import subprocess
import tempfile
from pathlib import Path

PACKAGES = (
    *("nfs-common", "nfs-kernel-server", "libnfsidmap1", "libwrap0"),
    *("ksmbd-tools", "libnl-genl-3-200", "ibverbs-utils"),
)
SLURM_PACKAGES = (
    *("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "libmunge2"),
    *("libdbus-1-3", "libjson-c5", "libyaml-0-2"),
)
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bpftrace-otf2"
SERVERS = CACHE / "servers"
SLURM = CACHE / "slurm"
# The first lines of a scenario that uses them.
WITH_SERVERS = f"""
    export PATH=$PATH:{SERVERS}/usr/sbin:{SERVERS}/usr/bin
    export LD_LIBRARY_PATH={SERVERS}/usr/lib/x86_64-linux-gnu:{SERVERS}/lib/x86_64-linux-gnu
"""
# Likewise, for `start_nfs MOUNTED_FOLDER OPTION`, `mount_nfs PLACE` and `stop_nfs PLACE`.
WITH_NFS = (
    WITH_SERVERS
    + """
    start_nfs() {
        modprobe -a nfsd nfsv4
        mountpoint -q /proc/fs/nfsd || mount -t nfsd none /proc/fs/nfsd
        mount -t tmpfs none /var/lib
        mkdir -p /var/lib/nfs/v4recovery
        touch /var/lib/nfs/etab
        echo 10 >/proc/fs/nfsd/nfsv4gracetime
        exportfs -i -o "rw,fsid=0,$2,no_subtree_check" "127.0.0.1:$1"
        rpc.mountd --foreground -N 3 &
        rpc.nfsd -N 3 2
        echo Y >/proc/fs/nfsd/v4_end_grace
    }
    # Not 4.2, whose READ_PLUS nfsiostat leaves out.
    mount_nfs() {
        /run/busybox mount -t nfs4 -o vers=4.1,addr=127.0.0.1,clientaddr=127.0.0.1 127.0.0.1:/ "$1"
    }
    stop_nfs() {
        umount "$1"
        rpc.nfsd 0
        umount -l /var/lib
    }
"""
)


def unpack_servers():
    unpack(PACKAGES, SERVERS)


def unpack_slurm():
    unpack(SLURM_PACKAGES, SLURM)


def unpack(packages, folder):
    if folder.exists():
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        scratch = Path(name)
        # Private lists, as for the guests' kernels.
        (scratch / "lists/partial").mkdir(parents=True)
        settings = (f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "APT::Sandbox::User=root")
        apt = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", *packages], cwd=scratch, check=True)
        for package in scratch.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, scratch / "tree"], check=True)
        (scratch / "tree").rename(folder)
