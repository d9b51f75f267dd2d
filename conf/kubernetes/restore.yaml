# Made from conf/chart by `make manifests`.
---
# Source: cputune/templates/restore.yaml
# Restores the originals on every node before cputune is removed. A pod is ready
# once its node is restored. When it is deleted along with the daemon's, it clears
# cputune's files from the node. It requests nothing, so as not to preempt a workload.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "cputune-restore"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: cputune
    app.kubernetes.io/instance: "cputune"
    app.kubernetes.io/component: restore
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cputune
      app.kubernetes.io/instance: "cputune"
      app.kubernetes.io/component: restore
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cputune
        app.kubernetes.io/instance: "cputune"
        app.kubernetes.io/component: restore
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      enableServiceLinks: false
      hostNetwork: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      initContainers:
        - name: restore
          args: [disable, --nri-socket=/var/run/nri/nri.sock]
          image: "localhost/cputune:0.1.0"
          imagePullPolicy: IfNotPresent
          # Root owns the cgroup files and the NRI socket, so uid 0 needs no capability.
          securityContext:
            runAsUser: 0
            seLinuxOptions: {type: spc_t}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: nri, mountPath: /var/run/nri, readOnly: true}
            - {name: cgroup, mountPath: /sys/fs/cgroup}
            - {name: run, mountPath: /run/cputune}
            - {name: state, mountPath: /var/lib/cputune}
      containers:
        - name: clear
          args: [hook, clear]
          image: "localhost/cputune:0.1.0"
          imagePullPolicy: IfNotPresent
          # Root owns the cgroup files and the NRI socket, so uid 0 needs no capability.
          securityContext:
            runAsUser: 0
            seLinuxOptions: {type: spc_t}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: nri, mountPath: /var/run/nri, readOnly: true}
            - {name: cgroup, mountPath: /sys/fs/cgroup}
            - {name: run, mountPath: /run/cputune}
            - {name: state, mountPath: /var/lib/cputune}
      volumes:
        # The folder, since the runtime makes a new socket at each start.
        - {name: nri, hostPath: {path: "/var/run/nri", type: DirectoryOrCreate}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        # The originals, the last good strategy and the node's switch outlive the pod.
        - {name: run, hostPath: {path: /run/cputune, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/cputune, type: DirectoryOrCreate}}
