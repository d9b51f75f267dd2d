# A service whose spikes are throttled although its average is under its limit.
version: 1
protect: {namespaces: [kube-system]}
rules:
  - name: default
    burst: 100%
  - name: web
    match: {namespaces: ["shop-*"], labels: "tier in (web, api)"}
    # Up to three times the limit at once, and the limit as an average.
    elastic: {ceiling: 300%, credit: 10s}
    # Go and the JVM would otherwise size their threads for the ceiling.
    threadHints: true
