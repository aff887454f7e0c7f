checks:
  - name: reconciles-widgets
    canary:
      object:
        apiVersion: example.test/v1
        kind: Widget
        metadata: {name: canary}
        spec: {replicas: 1}
      until: "self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')"
