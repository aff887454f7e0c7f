apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.{{ .Values.group }}
spec:
  group: {{ .Values.group }}
  scope: Namespaced
  names: {kind: Widget, listKind: WidgetList, plural: widgets, singular: widget}
  {{- if and .Values.webhooks (gt (len .Values.crd.versions) 1) }}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        caBundle: {{ include "widget.caBundle" . }}
        service:
          namespace: {{ .Values.crd.webhookNamespace | default .Release.Namespace }}
          name: widget
          path: /convert
  {{- end }}
  versions:
    {{- range .Values.crd.versions }}
    - name: {{ . }}
      served: true
      storage: {{ eq . $.Values.crd.storage }}
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Operator, type: string, jsonPath: .status.operatorVersion}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                {{ eq . "v1alpha1" | ternary "count" "replicas" }}: {type: integer}
                operand: {type: boolean}
                mode:
                  type: string
                  {{- with $.Values.crd.defaultMode }}
                  default: {{ . }}
                  {{- end }}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                operatorVersion: {type: string}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
    {{- end }}
