apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  hostNetwork: true
  terminationGracePeriodSeconds: 1
  containers:
    - name: app
      image: localhost/workload:test
      imagePullPolicy: Never
      resources: {limits: {cpu: 500m}}
