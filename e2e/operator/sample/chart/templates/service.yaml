{{- include "widget.tls" . -}}
apiVersion: v1
kind: Secret
metadata:
  name: widget-tls
type: kubernetes.io/tls
data: {{ toJson .Values.tls }}
---
apiVersion: v1
kind: Service
metadata:
  name: widget
spec:
  selector:
    app.kubernetes.io/name: widget
  ports:
    - name: webhooks
      port: 443
      targetPort: 8443
    - name: probes
      port: 8080
