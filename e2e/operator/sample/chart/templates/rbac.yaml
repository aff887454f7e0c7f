apiVersion: v1
kind: ServiceAccount
metadata:
  name: widget
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: widget-{{ .Release.Namespace }}
rules:
  - apiGroups: [{{ .Values.group }}]
    resources: [widgets, widgets/status, widgets/finalizers]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, create, update]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [create, patch]
  {{- if ne .Values.flaw "no-lease-rights" }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: widget-{{ .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: widget-{{ .Release.Namespace }}
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace }}
    name: widget
