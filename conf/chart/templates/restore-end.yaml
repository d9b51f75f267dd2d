{{- /*
Ends the restore DaemonSet after the daemon's: Helm deletes a hook's namesake before
it creates the hook. With hook-succeeded on that DaemonSet itself, Helm would delete
it even when the wait for it fails, and nothing would be left to clear the nodes.
*/ -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "cputune.metadata" (list . (printf "%s-restore" .Release.Name) "restore-end") | nindent 2 }}
  {{- include "cputune.hook" (list "post-delete" 0) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "cputune.labels" (list . "restore-end") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cputune.labels" (list . "restore-end") | nindent 8 }}
    spec:
      nodeSelector: {cputune.nri.io/no-such-node: ""}
      containers:
        - name: none
          args: [version]
          {{- include "cputune.image" . | nindent 10 }}
