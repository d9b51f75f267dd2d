apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  ports:
    - port: 80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  template:
    metadata:
      labels:
        tier: web
    spec:
      initContainers:
        - name: proxy
          restartPolicy: Always
          resources:
            limits:
              cpu: 100m
        - name: migrate
          resources:
            limits:
              cpu: 2
      containers:
        - name: app
          image: shop/web:1.10
          env:
            - name: PORT
              value: "8080"
          resources:
            requests:
              cpu: 250m
            limits:
              cpu: 0.5
              memory: 256Mi
