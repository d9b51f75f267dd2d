{{- /* Helm waits for a hook that is a Job, but not for one that is a DaemonSet. */}}
{{- $name := printf "%s-restore" .Release.Name -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "cputune.metadata" (list . $name "restore-wait") | nindent 2 }}
  {{- include "cputune.hook" (list "pre-delete" 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "cputune.metadata" (list . $name "restore-wait") | nindent 2 }}
  {{- include "cputune.hook" (list "pre-delete" 0) | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ $name | quote }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "cputune.metadata" (list . $name "restore-wait") | nindent 2 }}
  {{- include "cputune.hook" (list "pre-delete" 0) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "cputune.metadata" (list . $name "restore-wait") | nindent 2 }}
  {{- include "cputune.hook" (list "pre-delete" 1) | nindent 2 }}
spec:
  template:
    metadata:
      labels:
        {{- include "cputune.labels" (list . "restore-wait") | nindent 8 }}
    spec:
      restartPolicy: OnFailure
      serviceAccountName: {{ $name | quote }}
      {{- include "cputune.pod" . | nindent 6 }}
      containers:
        - name: wait
          args: [hook, wait, {{ .Release.Namespace | quote }}, {{ $name | quote }}]
          {{- include "cputune.image" . | nindent 10 }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            {{- include "cputune.confined" . | nindent 12 }}
