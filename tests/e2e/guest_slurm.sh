# shellcheck shell=bash
# Debian's Slurm in a guest: a controller and the nodes n1 and n2, with our prolog and epilog.

# start_slurm UNPACKED_PACKAGES CHECKOUT
start_slurm() {
    site=/run/site
    # Users must reach all of it, wherever it is on the host.
    mount --mkdir -t tmpfs -o mode=755 site $site
    chmod 1777 .
    mkdir -p $site/{slurm,bin,scripts,state} /sys/fs/cgroup/system.slice
    mount --bind "$1" $site/slurm
    cp "$TRACER" "${TRACER%/*}"/libbpftrace-otf2-preload.so "$WORKLOADS"/{repeat,split} $site/bin
    cp "$2"/deploy/slurm/{prolog,epilog} $site/scripts
    sed "s|@BINDIR@|$site/bin|" "$2/deploy/slurm/common.in" >$site/scripts/common
    chmod -R a+rX $site/{bin,scripts}
    # Each daemon learns from its name which one it is.
    for daemon in slurmctld slurmd slurmstepd; do
        ln -s $site/slurm/usr/sbin/$daemon-wlm $site/bin/$daemon
    done
    # Slurm starts its helpers with an environment of its own.
    local libraries=lib/x86_64-linux-gnu
    mount -t overlay overlay -o "lowerdir=$1/usr/$libraries:$1/$libraries:/usr/$libraries" /usr/$libraries
    printf '127.0.0.1 localhost guest\n127.0.1.1 n1\n127.0.1.2 n2\n' >$site/hosts
    mount --bind $site/hosts /etc/hosts
    # With 127.0.0.1 alone, the resolver takes IPv4 to be absent.
    ip link set lo up
    ip address add 127.0.1.1/8 dev lo
    export SLURM_CONF=$site/slurm.conf PATH=$site/bin:$site/slurm/usr/bin:$PATH

    cat >$SLURM_CONF <<CONF
ClusterName=test
SlurmctldHost=guest(127.0.0.1)
AuthType=auth/none
CredType=cred/none
MailProg=/bin/true
StateSaveLocation=$site/state
SlurmdSpoolDir=$site/%n
TmpFS=$site/%n
SlurmctldPidFile=$site/slurmctld.pid
SlurmdPidFile=$site/%n.pid
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/%n.log
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MessageTimeout=100
BatchStartTimeout=100
PrologFlags=Alloc
Prolog=$site/scripts/prolog
Epilog=$site/scripts/epilog
NodeName=n[1-2] Port=[7001-7002] CPUs=4
PartitionName=all Nodes=ALL Default=YES
CONF
    printf 'CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\n' >$site/cgroup.conf
    echo "SPOOL=$site/spool START_SECONDS=200 MPI_LIBRARIES=($site/mpi/*)" >$site/bpftrace-otf2.conf
    echo '+cpu +cpuset +memory' | tee /sys/fs/cgroup/{,system.slice/}cgroup.subtree_control
    trap stop_slurm EXIT
    start_daemon slurmctld slurmctld -D
    # Each node has its own name and clock.
    for node in n1 n2; do
        mkdir $site/$node
        # shellcheck disable=SC2016
        start_daemon $node unshare --uts --time --monotonic "${node#n}000" --fork \
            sh -c 'hostname "$0" && exec slurmd -D -N "$0" -d "$1"' $node $site/bin/slurmstepd
    done
    until [[ $(sinfo --noheader --format '%D %t') == '2 idle' ]]; do
        (($(jobs -pr | wc -l) == 3))
        sleep 0.5
    done
}

# start_daemon NAME COMMAND...: in a cgroup of its own, as under systemd.
start_daemon() {
    local cgroup=/sys/fs/cgroup/system.slice/$1.service
    mkdir "$cgroup"
    (echo $BASHPID >"$cgroup/cgroup.procs" && INVOCATION_ID=1 exec "${@:2}" 2>/dev/null) &
}

stop_slurm() {
    echo 1 >/sys/fs/cgroup/system.slice/cgroup.kill
    until grep -q 'populated 0' /sys/fs/cgroup/system.slice/cgroup.events; do
        sleep 0.2
    done
    find /sys/fs/cgroup/system.slice -depth -type d -delete
}

# as_user USER COMMAND...
as_user() {
    setpriv --reuid "$1" --regid "$(id -g "$1")" --init-groups "${@:2}"
}

# await FILE
await() {
    until [[ -s $1 ]]; do
        sleep 0.2
    done
}

# Until every job's epilog has ended.
drain() {
    while [[ $(squeue --noheader) ]]; do
        sleep 0.5
    done
}
