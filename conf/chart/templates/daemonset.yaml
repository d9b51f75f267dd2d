{{- $host := .Values.metrics.host | default (ternary "127.0.0.1" "" .Values.hostNetwork) -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "cputune.metadata" (list . .Release.Name "daemon") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "cputune.labels" (list . "daemon") | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # One instance acts on a node: a surge pod would wait for the old one's lock for ever.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ .Values.maxUnavailable }}}
  template:
    metadata:
      labels:
        {{- merge (include "cputune.labels" (list . "daemon") | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- if include "cputune.usesAPI" . }}
      serviceAccountName: {{ .Release.Name | quote }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      {{- include "cputune.pod" . | nindent 6 }}
      containers:
        - name: cputune
          args:
            - run
            - {{ include "cputune.socketFlag" . }}
            - --metrics-address={{ contains ":" $host | ternary (printf "[%s]" $host) $host }}:{{ .Values.metrics.port }}
            {{- if .Values.metrics.perContainer }}
            - --metrics-per-container
            {{- end }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          {{- $probeHost := has $host (list "" "0.0.0.0" "::") | ternary "" (printf ", host: %q" $host) }}
          # Ready means connected to the runtime and synchronized.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics{{ $probeHost }}}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics{{ $probeHost }}}
            periodSeconds: 30
            timeoutSeconds: 5
          {{- include "cputune.nodeContainer" . | nindent 10 }}
            - {name: strategy, mountPath: /etc/cputune, readOnly: true}
      volumes:
        - {name: strategy, configMap: {name: {{ .Release.Name | quote }}}}
        {{- include "cputune.nodeVolumes" . | nindent 8 }}
