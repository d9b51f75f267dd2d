# On machines with many L3 caches, keep each worker inside one, and even out the load.
version: 1
protect: {namespaces: [kube-system]}
---
nodes: {cpuModels: ["*EPYC*"]}
node:
  rebalance: {low: 10%, high: 10%, deviation: true}
pools:
  workers: {size: 75%}
rules:
  - name: workers
    match: {namespaces: [search]}
    cpuset: {within: l3, pool: workers}
