{{/* Leaves the webhooks' certificate in .Values.tls: the live one, or else one that is made once per render. */}}
{{- define "widget.tls" -}}
{{- if not .Values.tls -}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace "widget-tls").data -}}
{{- if not $data -}}
{{- $host := printf "widget.%s.svc" .Release.Namespace -}}
{{- $made := genSelfSignedCertWithKey $host nil (list $host) 365 (genPrivateKey "ecdsa") -}}
{{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) -}}
{{- end -}}
{{- $_ := set .Values "tls" $data -}}
{{- end -}}
{{- end -}}

{{- define "widget.caBundle" -}}
{{- include "widget.tls" . -}}
{{- .Values.caBundle | default (index .Values.tls "tls.crt") -}}
{{- end -}}
