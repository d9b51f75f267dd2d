# A JVM that needs far more CPU to start than to run.
version: 1
protect: {namespaces: [kube-system]}
rules:
  - name: java
    match: {namespaces: [billing], labels: "runtime=java"}
    # Set startupCredit to today's start-up time. After it, the limit is as before.
    elastic: {ceiling: 400%, credit: 0s, startupCredit: 90s}
    threadHints: true
