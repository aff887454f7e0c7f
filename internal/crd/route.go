package crd

import (
	"encoding/json"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"belay/internal/crd/shape"
	"belay/internal/fault"
)

// Route is one CRD's way through a transition. Both ends are in the form in which the API server returns them.
type Route struct {
	// From is nil for a new CRD.
	From, To *CRD
}

// Routes pairs each target with the CRD that it replaces.
func (t Transition) Routes() ([]Route, error) {
	routes := make([]Route, len(t.Target))
	for i := range t.Target {
		to, err := asServed(&t.Target[i])
		if err != nil {
			return nil, fmt.Errorf("CRD %s: %w", t.Target[i].Name, err)
		}
		if Storage(to) == "" {
			return nil, fault.BadInput("CRD %s has no storage version", to.Name)
		}
		if twin := slices.IndexFunc(routes[:i], func(r Route) bool { return r.To.Name == to.Name }); twin >= 0 {
			return nil, fault.BadInput("the release has CRD %s twice", to.Name)
		}
		routes[i] = Route{From: t.before(to.Name), To: to}
	}
	return routes, nil
}

// asServed applies the API server's defaults and spelling of JSON, so that an unchanged CRD compares equal.
func asServed(def *CRD) (*CRD, error) {
	var generic map[string]any
	if err := recode(def.Spec, &generic); err != nil {
		return nil, err
	}
	served := &CRD{ObjectMeta: *def.ObjectMeta.DeepCopy()}
	served.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	if err := recode(generic, &served.Spec); err != nil {
		return nil, err
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(served)
	return served, nil
}

func recode[From, To any](from From, to *To) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return kjson.Unmarshal(data, to)
}

// Converted reports whether either release needs a conversion webhook.
func (r Route) Converted() bool { return Webhook(r.From) != nil || Webhook(r.To) != nil }

// Interim returns the storage version from Expand until Contract. It is the old one, unless the new release could
// not read that: then it is one that both serve, reached while the old release's conversion still works.
func (r Route) Interim() string {
	old, next := Storage(r.From), Storage(r.To)
	var readable bool
	switch {
	case old == next || !r.Converted():
		readable = true
	case Webhook(r.To) == nil:
		readable = shape.Covers(SchemaOf(r.To, next), SchemaOf(r.From, old)) && Serves(r.To, old)
	case Webhook(r.From) == nil:
		readable = Version(r.To, old) != nil
	default:
		readable = Serves(r.To, old)
	}
	if readable {
		return old
	}
	for _, shared := range slices.Concat([]string{next, old}, Served(r.To)) {
		if Serves(r.From, shared) && Serves(r.To, shared) {
			return shared
		}
	}
	return old
}

// Rewrites reports whether the transition stores every object again.
func (r Route) Rewrites() bool {
	return r.From != nil && (r.rewritesEarly(r.From) || mustRewrite(r.From, r.To))
}

// rewritesEarly reports whether objects must be brought to the interim version before the old conversion goes away.
func (r Route) rewritesEarly(live *CRD) bool {
	interim := r.Interim()
	if !r.Converted() || Storage(live) != Storage(r.From) && Storage(live) != interim {
		return false
	}
	return interim != Storage(r.From) && !storedOnlyIn(live, interim) ||
		slices.ContainsFunc(retiring(live, r.To), func(version string) bool { return version != interim }) ||
		Webhook(live) != nil && Webhook(r.To) == nil && len(live.Spec.Versions) > 1
}

// mustRewrite reports whether a stored object might be unreadable or pruned under the goal.
// Objects may be stored in a version that storedVersions does not list, since people edit it by hand.
func mustRewrite(live, goal *CRD) bool {
	return strandsStored(live, goal) ||
		slices.ContainsFunc(live.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return Version(goal, v.Name) == nil })
}

// strandsStored is mustRewrite for a storedVersions that can be trusted.
func strandsStored(live, goal *CRD) bool {
	return Storage(live) != Storage(goal) || slices.ContainsFunc(live.Status.StoredVersions, func(version string) bool {
		return version != Storage(goal) &&
			(slices.Contains(retiring(live, goal), version) || !shape.Covers(SchemaOf(goal, version), SchemaOf(live, version)))
	})
}
