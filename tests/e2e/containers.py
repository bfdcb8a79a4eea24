"""Turns the manifests in deploy/ into OCI containers for crun, as a kubelet and containerd would."""

import dataclasses
import hashlib
import json
import re
import shutil
from pathlib import Path

import yaml

from building import make, run
from guests import Scenario
from recording import BUILD, CHECKOUT, STARTED, WORKLOADS

DEPLOY = CHECKOUT / "deploy"
APP_UID = 4321
SERVICE = "/opt/app/service"
POD = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
POD_SLICE = f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{POD.replace('-', '_')}.slice"
# runtime and cgroup driver -> where a container's processes are
LAYOUTS = {
    "docker-systemd": "/system.slice/docker-{}.scope",
    "docker-cgroupfs": "/docker/{}",
    "containerd-systemd": POD_SLICE + "/cri-containerd-{}.scope",
    "containerd-cgroupfs": f"/kubepods/burstable/pod{POD}/{{}}",
    "crio-systemd": POD_SLICE + "/crio-{}.scope/container",
    "crio-cgroupfs": f"/kubepods/burstable/pod{POD}/crio-{{}}",
    "podman-systemd": "/machine.slice/libpod-{}.scope/container",
    "podman-cgroupfs": "/libpod_parent/libpod-{}",
}
# What a default seccomp profile refuses unless the container has one of these capabilities.
GUARDED_SYSCALLS = {
    "bpf": {"BPF", "SYS_ADMIN"},
    "perf_event_open": {"PERFMON", "SYS_ADMIN"},
    "open_by_handle_at": {"DAC_READ_SEARCH"},
} | {name: {"SYS_ADMIN"} for name in ("mount", "fsopen", "fsmount", "setns", "unshare")}


def container_id(name):
    return hashlib.sha256(name.encode()).hexdigest()


@dataclasses.dataclass(frozen=True)
class Container:
    image: str  # a folder in BUILD
    command: tuple[str, ...]
    uid: int = APP_UID
    capabilities: frozenset[str] = frozenset()
    pid_namespace: str = "own"  # or "host", or "pod" for that of the container `pause`
    read_only: bool = False
    no_new_privileges: bool = True
    volume: str | None = None
    environment: tuple[str, ...] = ()
    mounts: tuple[dict, ...] = ()

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def with_arguments(self, *arguments):
        return self.but(command=(self.command[0], *arguments))

    def start(self, name, layout="containerd-systemd", identity=None):
        """The lines of a scenario that start it. Its id is made from `identity`, or else from its name."""
        cgroup = LAYOUTS.get(layout, layout).format(container_id(identity or name))
        configuration = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs", "readonly": self.read_only},
            "process": self._process(),
            "mounts": self._mounts(name),
            "linux": self._linux(cgroup),
        }
        return f"start {name} {self.image} <<END\n{json.dumps(configuration)}\nEND"

    def record(self, name, **options):
        return f"{self.start(name, **options)}\nawait {name} '{STARTED}'"

    def _process(self):
        names = sorted(f"CAP_{name}" for name in self.capabilities)
        limits = {"RLIMIT_NOFILE": 1024, "RLIMIT_MEMLOCK": 65536}
        return {
            "args": self.command,
            "cwd": "/",
            "env": ["PATH=/usr/bin", *self.environment],
            "user": {"uid": self.uid, "gid": self.uid},
            "capabilities": dict.fromkeys(("bounding", "permitted", "effective"), names),
            "noNewPrivileges": self.no_new_privileges,
            "rlimits": [{"type": kind, "soft": most, "hard": most} for kind, most in limits.items()],
        }

    def _mounts(self, name):
        systems = (("proc", "/proc", "rw"), ("tmpfs", "/dev", "mode=755"), ("sysfs", "/sys", "ro"))
        return [
            *({"type": t, "source": t, "destination": to, "options": [o]} for t, to, o in systems),
            *([bind(f"$PWD/{name}", self.volume)] if self.volume else []),
            *self.mounts,
        ]

    def _linux(self, cgroup):
        pid = {
            "own": [{"type": "pid"}],
            "pod": [{"type": "pid", "path": "/proc/$(<pause.pid)/ns/pid"}],
            "host": [],
        }
        refused = [name for name, keys in GUARDED_SYSCALLS.items() if not keys & self.capabilities]
        return {
            "cgroupsPath": cgroup,
            "namespaces": [{"type": t} for t in ("mount", "ipc", "uts", "network", "cgroup")]
            + pid[self.pid_namespace],
            "maskedPaths": ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"],
            "readonlyPaths": ["/proc/sys", "/proc/irq", "/proc/sysrq-trigger"],
            "seccomp": {
                "defaultAction": "SCMP_ACT_ALLOW",
                "syscalls": [{"names": refused, "action": "SCMP_ACT_ERRNO"}],
            },
        }


def bind(source, destination):
    return {"type": "bind", "source": source, "destination": destination, "options": ["bind"]}


def tracer_from(manifest, without=None):
    """The tracer's container in that manifest, optionally with one setting of its pod left out."""
    specification = yaml.safe_load((DEPLOY / manifest).read_text())["spec"]
    pod = specification["template"]["spec"] if "template" in specification else specification
    if without:
        del pod[without]
    (own,) = (c for c in pod.get("initContainers", []) + pod["containers"] if c["name"] == "bpftrace-otf2")
    security = own["securityContext"]
    assert security["capabilities"]["drop"] == ["ALL"] and "privileged" not in security
    final_stage = (DEPLOY / "Containerfile").read_text().rpartition("\nFROM ")[2]
    image, entry = re.fullmatch(r"scratch\nCOPY \S+ /build/(\S+) /\nENTRYPOINT (.*)\n", final_stage).groups()
    (volume,) = own["volumeMounts"]
    return Container(
        image=image,
        command=(*json.loads(entry), *own["args"]),
        uid=security["runAsUser"],
        capabilities=frozenset(security["capabilities"]["add"]),
        pid_namespace="host" if pod.get("hostPID") else "pod" if pod.get("shareProcessNamespace") else "own",
        read_only=security["readOnlyRootFilesystem"],
        no_new_privileges=not security["allowPrivilegeEscalation"],
        volume=volume["mountPath"],
    )


def app(seconds, gated=False, **options):
    environment = ("WORKLOAD_GATED=1",) if gated else ()
    return Container("app-root", (SERVICE, str(seconds)), environment=environment, **options)


PAUSE = Container("app-root", ("/usr/bin/busybox", "sleep", "600"), uid=65535)


def build_images():
    make("image-root")
    root = BUILD / "app-root"
    shutil.rmtree(root, ignore_errors=True)
    libraries = re.findall(r"(/\S+) \(0x", run("ldd", WORKLOADS / "service"))
    files = {SERVICE: WORKLOADS / "service", "/usr/bin/busybox": shutil.which("busybox")}
    for inside, source in (files | {library: library for library in libraries}).items():
        target = root / inside.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)


def scenario(*lines, slow=True):
    library = Path(__file__).with_name("guest_containers.sh")
    script = "\n".join((f"IMAGES='{BUILD}'", f". '{library}'", *lines))
    return Scenario(script, slow=slow, prepare=build_images)
