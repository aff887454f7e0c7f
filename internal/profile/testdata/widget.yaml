release: widget
namespace: widgets
chart: oci://registry.example/charts/widget
version: "~1.19"
stops: ["1.18"]
minimumAge: 3d
plainHTTP: true
values:
  replicas: 2
  image:
    tag: "1.20"
  script: |
    first
    second
checks:
  - name: reconciles
    timeout: 90s
    canary:
      object:
        apiVersion: example.test/v1
        kind: Widget
        metadata:
          name: canary
      until: self.status.ready
