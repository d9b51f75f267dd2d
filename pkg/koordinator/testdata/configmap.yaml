apiVersion: v1
kind: ConfigMap
metadata:
  name: slo-controller-config
  namespace: koordinator-system
data:
  colocation-config: |
    {"enable": true, "cpuReclaimThresholdPercent": 60}
  cpu-burst-config: |
    {
      "clusterStrategy": {
        "policy": "auto",
        "cpuBurstPercent": 1000,
        "cfsQuotaBurstPercent": 300,
        "cfsQuotaBurstPeriodSeconds": 30,
        "sharePoolThresholdPercent": 50
      },
      "nodeStrategies": [
        {"name": "db", "nodeSelector": {"matchLabels": {"pool": "db"}}, "policy": "cpuBurstOnly", "cpuBurstPercent": 40},
        {"name": "zone", "nodeSelector": {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a", "b"]}]},
         "cfsQuotaBurstPercent": 200, "sharePoolThresholdPercent": 70}
      ]
    }
  resource-threshold-config: |
    {
      "clusterStrategy": {
        "enable": true,
        "cpuSuppressThresholdPercent": 60,
        "cpuSuppressPolicy": "cfsQuota",
        "memoryEvictThresholdPercent": 70,
        "cpuEvictBESatisfactionLowerPercent": 30,
        "cpuEvictBESatisfactionUpperPercent": 40,
        "cpuEvictTimeWindowSeconds": 300
      },
      "nodeStrategies": [{"name": "db", "nodeSelector": {"matchLabels": {"pool": "db"}}, "enable": false}],
    }
  cpu-normalization-config: |
    {
      "enable": true,
      "defaultRatio": 1.2,
      "ratioModel": {"Intel(R) Xeon(R) Platinum 8369B CPU @ 2.70GHz": {"baseRatio": 1.8, "hyperThreadEnabledRatio": 1.5}},
      "nodeConfigs": [{"name": "db", "nodeSelector": {"matchLabels": {"pool": "db"}}, "enable": false}]
    }
