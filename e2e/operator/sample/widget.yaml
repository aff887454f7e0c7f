apiVersion: example.test/v1
kind: Widget
metadata:
  name: w1
spec:
  replicas: 3
