# `make image` builds the image. Push it to your registry and name that here.
image:
  repository: localhost/cputune
  tag: ""  # the chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The strategy file's text: --set-file strategy=strategy.yaml. A change reaches
# the running pods without a restart, when the kubelet next syncs the ConfigMap.
strategy: |
  version: 1
  protect:
    namespaces: [kube-system]
  rules:
    - name: default
      burst: 100%

# The fleet's off switch: every node restores its originals and stays idle.
disabled: false

# cputune gets no API credentials unless one of these is set.
rbac:
  nodeLabels: false  # get nodes: for `nodes.labels` in the strategy
  eviction: false    # get pods, create evictions and events: for `batch.evict`

metrics:
  port: 9877
  perContainer: false
  # Where to listen. If empty: the pod's address, or loopback with hostNetwork.
  host: ""

hostNetwork: false
nriSocket: /var/run/nri/nri.sock

# Set no CPU limit: the runtime drops a plugin that answers late.
resources:
  requests: {cpu: 10m, memory: 32Mi}
priorityClassName: system-node-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
affinity: {}
maxUnavailable: 10%
podAnnotations: {}
podLabels: {}
env: []
