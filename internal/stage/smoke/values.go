package smoke

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/crd"
	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/snapshot"
	"belay/internal/stage"
)

// keptValues fails if the new conversion webhook has already damaged objects. Any write through another version, even of the
// status, stores what the webhook makes of the whole object, so only the backup still shows what was there.
func keptValues(ctx context.Context, s *stage.Session, plan *record.Plan) error {
	converted := map[string]*crd.CRD{}
	for i := range plan.To.CRDs {
		if def := &plan.To.CRDs[i]; crd.Webhook(def) != nil {
			converted[def.Name] = def
		}
	}
	if len(converted) == 0 {
		return nil
	}
	store, err := s.BackupStore(ctx)
	if err != nil {
		return err
	}
	var losses crd.Tally
	err = snapshot.SilentChanges(ctx, s.Cluster, store, *s.Record.Backup, slices.Collect(maps.Keys(converted)), func(name string, before, now *unstructured.Unstructured) error {
		found, err := crd.Mangled(converted[name], before, now)
		losses.Add(crd.ObjectRef(converted[name], before), found...)
		return err
	})
	if err != nil {
		return fmt.Errorf("comparing the custom resources with the backup: %w", err)
	}
	found := losses.Findings()
	finding.Accept(found, s.Transition(plan).Accept)
	s.Note(found...)
	if at := slices.IndexFunc(found, func(f finding.Finding) bool { return !f.Accepted }); at >= 0 {
		return fmt.Errorf("the new conversion webhook has damaged %d objects, such as %s (finding %s)", found[at].Count, found[at].Examples[0], found[at].ID)
	}
	return nil
}
