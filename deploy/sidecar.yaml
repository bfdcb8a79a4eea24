# A pod whose other containers are recorded all the time. docs/containers.md explains each setting.
apiVersion: v1
kind: Pod
metadata:
  name: recorded-app
spec:
  shareProcessNamespace: true
  # The last archive is converted after SIGTERM.
  terminationGracePeriodSeconds: 60
  initContainers:
    - name: bpftrace-otf2
      image: bpftrace-otf2:0.1.0
      # Starts before the app and ends after it (Kubernetes 1.29).
      restartPolicy: Always
      args: ["--sidecar", "-F", "99", "--rotate", "1m", "--keep", "10", "-o", "/traces"]
      securityContext:
        runAsUser: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: ["ALL"]
          # Debian and Ubuntu nodes also need the sysctl kernel.perf_event_paranoid=2, or else SYS_ADMIN here.
          add: ["BPF", "PERFMON", "IPC_LOCK", "SYS_PTRACE", "DAC_OVERRIDE", "SYSLOG", "SETUID", "SETGID", "KILL"]
        # With CRI-O, whose default may refuse bpf(), use Unconfined.
        seccompProfile:
          type: RuntimeDefault
      volumeMounts:
        - name: traces
          mountPath: /traces
  containers:
    - name: app
      image: your-app
  volumes:
    - name: traces
      emptyDir: {}
