apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget
  labels:
    app.kubernetes.io/name: widget
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
spec:
  replicas: {{ .Values.replicas }}
  strategy: {{ toJson .Values.strategy }}
  selector:
    matchLabels:
      app.kubernetes.io/name: widget
  template:
    metadata:
      labels:
        app.kubernetes.io/name: widget
        app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
    spec:
      serviceAccountName: widget
      containers:
        - name: operator
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args:
            - --version={{ .Values.image.tag | default .Chart.AppVersion }}
            - --namespace={{ .Release.Namespace }}
            - --group={{ .Values.group }}
            - --api-version={{ last .Values.crd.versions }}
            - --converts={{ gt (len .Values.crd.versions) 1 }}
            - --flaw={{ .Values.flaw }}
            - --die-after={{ .Values.dieAfter }}
            - --start-delay={{ .Values.startDelay }}
            - --drain={{ .Values.drain }}
            - --lease={{ .Values.lease }}
            - --finalizer={{ .Values.finalizer }}
            - --admission-path={{ .Values.admissionPath }}
            - --max-replicas={{ .Values.maxReplicas }}
            - --operand-image={{ .Values.image.repository }}:{{ .Values.operandTag }}
            - --operand-revision={{ .Values.operandRevision }}
            - --marker-writes={{ .Values.marker.writes }}
            - --marker-requires={{ .Values.marker.requires }}
            - --marker-refuses={{ .Values.marker.refuses }}
          readinessProbe:
            httpGet: {path: /ready, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 10
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - {name: tls, secret: {secretName: widget-tls}}
        - {name: scratch, emptyDir: {}}
