# One file for old and new machines, and a change that is tried on a tenth of them.
version: 1
protect: {namespaces: [kube-system]}
rules:
  - name: default
    burst: 100%
---
# A limit of 1 CPU buys the same work on the faster machines.
nodes: {cpuModels: ["*EPYC 9*"]}
node: {normalization: 1.2}
---
# Raise the share to roll it out: 20% contains the 10%.
nodes: {percent: 10%}
rules:
  - name: elastic-canary
    elastic: {ceiling: 200%, credit: 10s}
