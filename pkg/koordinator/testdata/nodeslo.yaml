apiVersion: slo.koordinator.sh/v1alpha1
kind: NodeSLO
metadata:
  name: node-1
spec:
  cpuBurstStrategy:
    policy: cfsQuotaBurstOnly
    cfsQuotaBurstPercent: 200
  resourceUsedThresholdWithBE:
    enable: true
    cpuSuppressThresholdPercent: 70
  systemStrategy:
    minFreeKbytesFactor: 100
status: {}
