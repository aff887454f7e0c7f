{{- if .Values.webhooks }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: widget-{{ .Release.Namespace }}
webhooks:
  - name: widgets.{{ .Values.group }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    rules:
      - apiGroups: [{{ .Values.group }}]
        apiVersions: ["*"]
        resources: [widgets]
        operations: [CREATE, UPDATE]
    clientConfig:
      caBundle: {{ include "widget.caBundle" . }}
      service:
        namespace: {{ .Release.Namespace }}
        name: widget
        path: {{ .Values.admissionPath }}
{{- end }}
