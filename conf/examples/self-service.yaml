# Teams tune their own pods, up to twice their limit, with annotations such as
#   cputune.nri.io/pod: "{burst: 50%}"
#   cputune.nri.io/container.app: "{elastic: {ceiling: 200%}}"
version: 1
protect: {namespaces: [kube-system]}
rules:
  - name: teams
    match: {namespaces: ["team-*"]}
    burst: 100%
    overrides: {maxQuota: 200%}
