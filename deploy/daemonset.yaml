# Records every node all the time, with each process's container. docs/containers.md explains each setting.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: bpftrace-otf2
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: bpftrace-otf2
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bpftrace-otf2
    spec:
      hostPID: true
      automountServiceAccountToken: false
      # The last archive is converted after SIGTERM.
      terminationGracePeriodSeconds: 60
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: bpftrace-otf2
          image: bpftrace-otf2:0.1.0
          args: ["-a", "-F", "99", "--rotate", "1m", "--keep", "60", "-o", "/traces"]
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
            # The default profile hides the files of processes under any other profile (Kubernetes 1.30).
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - name: traces
              mountPath: /traces
      volumes:
        - name: traces
          hostPath:
            path: /var/lib/bpftrace-otf2
            type: DirectoryOrCreate
