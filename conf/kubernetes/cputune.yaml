# Made from conf/chart by `make manifests`.
---
# Source: cputune/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "cputune"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: cputune
    app.kubernetes.io/instance: "cputune"
    app.kubernetes.io/component: daemon
data:
  strategy.yaml: |
    version: 1
    protect:
      namespaces: [kube-system]
    rules:
      - name: default
        burst: 100%

---
# Source: cputune/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "cputune"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: cputune
    app.kubernetes.io/instance: "cputune"
    app.kubernetes.io/component: daemon
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cputune
      app.kubernetes.io/instance: "cputune"
      app.kubernetes.io/component: daemon
  updateStrategy:
    type: RollingUpdate
    # One instance acts on a node: a surge pod would wait for the old one's lock for ever.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: daemon
        app.kubernetes.io/instance: cputune
        app.kubernetes.io/name: cputune
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostNetwork: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      containers:
        - name: cputune
          args:
            - run
            - --nri-socket=/var/run/nri/nri.sock
            - --metrics-address=:9877
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          ports:
            - {name: metrics, containerPort: 9877}
          # Ready means connected to the runtime and synchronized.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 5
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
            - {name: strategy, mountPath: /etc/cputune, readOnly: true}
      volumes:
        - {name: strategy, configMap: {name: "cputune"}}
        # The folder, since the runtime makes a new socket at each start.
        - {name: nri, hostPath: {path: "/var/run/nri", type: DirectoryOrCreate}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        # The originals, the last good strategy and the node's switch outlive the pod.
        - {name: run, hostPath: {path: /run/cputune, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/cputune, type: DirectoryOrCreate}}
