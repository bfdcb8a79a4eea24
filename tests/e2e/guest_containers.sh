# shellcheck shell=bash
# Containers under crun, for the scenarios that containers.py writes. $IMAGES holds a folder per image.

bundles=/run/bundles.$$
paranoid=/proc/sys/kernel/perf_event_paranoid
declare -A runtimes

clean_up() {
    local name
    echo "$1" >$paranoid
    for name in "${!runtimes[@]}"; do
        crun delete --force "$$.$name" || true
    done
    umount --lazy --quiet "$bundles"/*/rootfs || true
    rm -rf $bundles
}
# shellcheck disable=SC2064
trap "clean_up $(<$paranoid)" EXIT
echo 2 >$paranoid

# Under emulation, starting sleep(1) costs more than it sleeps.
mkdir $bundles
mkfifo $bundles/silence
nap() {
    read -rt 0.2 <>$bundles/silence || true
}

# start NAME IMAGE <CONFIGURATION: runs it on an overlay, with the folder NAME as its volume.
# It leaves NAME.pid, its pid in the guest, and the files of `attempt`.
start() {
    local bundle=$bundles/$1
    mkdir -p "$bundle"/{upper,work,rootfs} "$1"
    cat >"$bundle/config.json"
    mount -t overlay overlay -o "lowerdir=$IMAGES/$2,upperdir=$bundle/upper,workdir=$bundle/work" "$bundle/rootfs"
    mkfifo "$bundle/gate"
    attempt "$1" crun run --no-new-keyring --bundle "$bundle" --pid-file "$PWD/$1.pid" "$$.$1" <>"$bundle/gate" &
    runtimes[$1]=$!
    until [[ -s $1.pid || -s $1.status ]]; do
        nap
    done
}

# await NAME TEXT: until the container has printed that.
await() {
    until [[ $(<"$1.out")$(<"$1.err") == *"$2"* ]]; do
        [[ ! -s $1.status ]]
        nap
    done
}

# release NAME: opens its workload's gate.
release() {
    echo >"$bundles/$1/gate"
}

# remove NAME: waits for its end, and deletes its files as a runtime would.
remove() {
    wait "${runtimes[$1]}"
    unset "runtimes[$1]"
    umount "$bundles/$1/rootfs"
    rm -rf "${bundles:?}/$1"
}

# terminate NAME
terminate() {
    crun kill "$$.$1" TERM
    remove "$1"
}
