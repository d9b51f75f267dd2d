{{- /* Takes (list $ COMPONENT). */}}
{{- define "cputune.labels" -}}
app.kubernetes.io/name: cputune
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- /* Takes (list $ NAME COMPONENT). */}}
{{- define "cputune.metadata" -}}
name: {{ index . 1 | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "cputune.labels" . | nindent 2 }}
{{- end }}

{{- define "cputune.usesAPI" -}}
{{ if or .Values.rbac.nodeLabels .Values.rbac.eviction }}true{{ end }}
{{- end }}

{{- /* What every pod of the chart has. */}}
{{- define "cputune.pod" -}}
enableServiceLinks: false
hostNetwork: {{ .Values.hostNetwork }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with index $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "cputune.image" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "cputune.confined" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
readOnlyRootFilesystem: true
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- /* A container that acts on the node. It ends with its list of mounts. */}}
{{- define "cputune.nodeContainer" -}}
{{ include "cputune.image" . }}
# Root owns the cgroup files and the NRI socket, so uid 0 needs no capability.
securityContext:
  runAsUser: 0
  seLinuxOptions: {type: spc_t}
  {{- include "cputune.confined" . | nindent 2 }}
volumeMounts:
  - {name: nri, mountPath: /var/run/nri, readOnly: true}
  - {name: cgroup, mountPath: /sys/fs/cgroup}
  - {name: run, mountPath: /run/cputune}
  - {name: state, mountPath: /var/lib/cputune}
{{- end }}

{{- define "cputune.socketFlag" -}}
--nri-socket=/var/run/nri/{{ base .Values.nriSocket }}
{{- end }}

{{- define "cputune.nodeVolumes" -}}
# The folder, since the runtime makes a new socket at each start.
- {name: nri, hostPath: {path: {{ dir .Values.nriSocket | quote }}, type: DirectoryOrCreate}}
- {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
# The originals, the last good strategy and the node's switch outlive the pod.
- {name: run, hostPath: {path: /run/cputune, type: DirectoryOrCreate}}
- {name: state, hostPath: {path: /var/lib/cputune, type: DirectoryOrCreate}}
{{- end }}

{{- /* Takes (list EVENT WEIGHT). */}}
{{- define "cputune.hook" -}}
annotations:
  helm.sh/hook: {{ first . }}
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
