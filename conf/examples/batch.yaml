# Batch jobs use what the services leave.
version: 1
protect: {namespaces: [kube-system]}
batch:
  suppress: {above: 65%, by: quota}
  # Without permission to evict, status only shows whom it would.
  evict: {satisfactionBelow: 60%, satisfactionTarget: 80%, allowanceUsedAbove: 90%, window: 60s}
rules:
  - name: jobs
    match: {namespaces: [ci, "etl-*"]}
    batch: true
