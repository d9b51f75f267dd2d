# Restores the originals on every node before cputune is removed. A pod is ready
# once its node is restored. When it is deleted along with the daemon's, it clears
# cputune's files from the node. It requests nothing, so as not to preempt a workload.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "cputune.metadata" (list . (printf "%s-restore" .Release.Name) "restore") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  selector:
    matchLabels:
      {{- include "cputune.labels" (list . "restore") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cputune.labels" (list . "restore") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      {{- include "cputune.pod" . | nindent 6 }}
      initContainers:
        - name: restore
          args: [disable, {{ include "cputune.socketFlag" . }}]
          {{- include "cputune.nodeContainer" . | nindent 10 }}
      containers:
        - name: clear
          args: [hook, clear]
          {{- include "cputune.nodeContainer" . | nindent 10 }}
      volumes:
        {{- include "cputune.nodeVolumes" . | nindent 8 }}
