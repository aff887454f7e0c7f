# Model-labelled, from the notes and the example objects, before the rules were written.
#
# A relevant change is a removal, a changed behaviour or default, or a required action, that the notes state and that
# touches an example object as the API server would store it, or that every installation must act on.
# Lines are those of the folder's notes.md, whose SHA-256 begins as given.
cert-manager_1.6.3_1.7.0:
  notes: "753a9eb8ed80"
  changes:
    - {what: issuers that solve HTTP-01 get their ingress class another way, lines: [[9, 10], [39, 68], [185, 185]]}
    - {what: a certificate's secret template is now enforced, lines: [[175, 175]]}
cloudnative-pg_1.24.1_1.25.0:
  notes: "9a175a405976"
flux-helm-controller_1.2.0_1.3.0:
  notes: "26f81fe8b8a4"
gateway-api-standard_1.2.1_1.3.0:
  notes: "5f481ac57e25"
karpenter_0.37.0_1.0.0:
  notes: "ea75a4a7df6e"
  changes:
    - {what: a migration guide must be followed, lines: [[3, 5], [10, 15], [22, 23], [133, 134]]}
    - {what: the newest patch of the old line must come first, lines: [[136, 141], [168, 206], [335, 337]]}
    - {what: the cloud policy must be replaced, lines: [[262, 264], [315, 315]]}
    - {what: expiry no longer waits for a replacement, lines: [[25, 27], [681, 681]]}
    - {what: the metadata hop limit has a lower default, lines: [[56, 61], [704, 704]]}
    - {what: one image family is gone, lines: [[63, 74], [694, 694]]}
    - {what: custom images must register a taint, lines: [[104, 107], [683, 683]]}
    - {what: a consolidation policy has another name, lines: [[679, 679]]}
    - {what: generated node settings win over the user's, lines: [[682, 682]]}
    - {what: discovered images no longer serve accelerators, lines: [[684, 684]]}
    - {what: public addresses are no longer switched off by default, lines: [[688, 688]]}
    - {what: the expiry field has moved, lines: [[690, 690]]}
    - {what: the consolidation delay must be set, lines: [[705, 705]]}
    - {what: the class reference has other required fields, lines: [[639, 644], [706, 706]]}
    - {what: image selectors must be set, lines: [[707, 707]]}
    - {what: manifests and storage must leave the beta version, lines: [[442, 452], [646, 670]]}
keda_2.18.3_2.19.0:
  notes: "73502e0cd083"
metallb_0.13.12_0.14.3:
  notes: "3fac70745bb0"
  changes:
    - {what: the old kind of pool is gone, lines: [[5, 5], [16, 18]]}
metallb_0.14.9_0.15.2:
  notes: "306783952362"
  changes:
    - {what: peers keep address families apart by default, lines: [[20, 20]]}
prometheus-operator_0.88.1_0.89.0:
  notes: "8a9f50e31d09"
strimzi_0.51.0_1.0.0:
  notes: "a258f24419e8"
  changes:
    - {what: the version in which objects are stored is gone, lines: [[3, 5]]}
    - {what: a default rebalancing goal is gone, lines: [[10, 10]]}
    - {what: connector images are built with another tool by default, lines: [[29, 30]]}
    - {what: the bridge serves its metrics on another port, lines: [[31, 33]]}
