# The tag defaults to the chart's appVersion. Every tag is the same binary.
image:
  repository: registry.example/widget-operator
  tag: ""
group: example.test

# What is wrong with this version:
#   crash              exits at start
#   crash-once         exits at its first start only
#   unready            never passes its probe
#   idle               is ready and leads, but reconciles nothing
#   dies-later         exits after leading for dieAfter
#   ready-when-leader  passes its probe only while it leads
#   lossy-conversion   drops the size when it converts
#   no-lease-rights    is ready, but may not touch Leases
flaw: ""
dieAfter: 10s
startDelay: 0s

crd:
  # v1alpha1 has spec.count, and later versions spec.replicas. The operator watches the last.
  versions: [v1alpha1, v1]
  storage: v1
  # The default of spec.mode.
  defaultMode: ""
  # Where the CRD looks for the conversion webhook, if not in the release's namespace.
  webhookNamespace: ""

# Without webhooks there is no admission, and the CRD has no conversion.
webhooks: true
admissionPath: /admit
# Stands in for the real bundle, as in charts that count on an injector.
caBundle: ""

replicas: 1
strategy:
  type: RollingUpdate
drain: 5s
lease: widget
finalizer: cleanup
maxReplicas: 100

# A change restarts every operand. Their image has this tag, whatever the operator's version.
operandRevision: "1"
operandTag: operand

# Names of ConfigMaps: one that this version leaves at start, one that it needs, and one that stops it.
marker:
  writes: ""
  requires: ""
  refuses: ""
