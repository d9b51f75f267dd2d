# A database on cores of its own, away from the system and from all other pods.
version: 1
protect: {namespaces: [kube-system]}
node:
  reserved: auto
rules:
  - name: db
    match: {namespaces: [data], labels: "app=db", containers: [postgres]}
    # As many whole cores as its CPU request. Its quota is lifted; its sidecars keep theirs.
    cpuset: {exclusive: true, memory: local}
