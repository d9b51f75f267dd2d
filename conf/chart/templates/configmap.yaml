apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cputune.metadata" (list . .Release.Name "daemon") | nindent 2 }}
data:
  {{- dict "strategy.yaml" .Values.strategy | toYaml | nindent 2 }}
  {{- if .Values.disabled }}
  disabled: ""
  {{- end }}
