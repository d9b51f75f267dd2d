# cputune's strategy. Edits reach running containers at once, and a file with a
# mistake changes nothing. Check it first with: cputune validate FILE
version: 1

protect:
  namespaces: [kube-system]

rules:
  # A container with a CPU limit may save up one period's unused quota for a spike.
  - name: default
    burst: 100%
