package depend

import (
	"context"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/stage"
)

const (
	nameLabel    = "app.kubernetes.io/name"
	partOfLabel  = "app.kubernetes.io/part-of"
	versionLabel = "app.kubernetes.io/version"
)

// installation is an operator as a cluster shows it.
type installation struct {
	// where names what showed it, and release the release that it belongs to, if any.
	where, release string
	// version is empty if the cluster does not say.
	version string
}

// finder looks for operators in the cluster that a session upgrades.
type finder struct {
	session  *stage.Session
	profiles map[string]*profile.Profile
}

// releaseOf returns the release that a profile names in this cluster.
func (f finder) releaseOf(p *profile.Profile) release.ID {
	settings := f.session.Settings
	var environment string
	for _, e := range p.Environments {
		if slices.Contains(slices.Concat(e.Clusters()...), settings.KubeconfigSecret) && (environment == "" || e.Name == settings.Environment) {
			environment = e.Name
		}
	}
	local, _ := p.In(environment) // The name is one of its own.
	return release.ID{Name: local.Release, Namespace: local.Namespace, Manifests: local.Manifests != ""}
}

// find recognises an operator however it was installed, surest sign first. It returns nil if there is none.
func (f finder) find(ctx context.Context, need profile.Dependency) (*installation, error) {
	names := []string{need.Operator}
	if p := f.profiles[need.Operator]; p != nil {
		if found, err := f.own(ctx, p); found != nil || err != nil {
			return found, err
		}
		if p.Chart != "" {
			names = append(names, path.Base(strings.TrimRight(p.Chart, "/")))
		}
	}
	if found, err := f.anyRelease(ctx, names); found != nil || err != nil {
		return found, err
	}
	if found, err := f.deployment(ctx, "", need.Operator); found != nil || err != nil || need.CRD == "" {
		return found, err
	}
	crd, err := kube.For[metav1.PartialObjectMetadata](f.session.Cluster, kube.CRDs, "").Find(ctx, need.CRD)
	if crd == nil || err != nil {
		return nil, err
	}
	return &installation{where: "CRD " + crd.Name, release: release.Owner(crd), version: crd.Labels[versionLabel]}, nil
}

// own finds the very release that a profile names.
func (f finder) own(ctx context.Context, p *profile.Profile) (*installation, error) {
	id := f.releaseOf(p)
	if id.Validate() != nil {
		return nil, nil
	}
	found, _, err := f.deployed(ctx, id)
	if found == nil && err == nil && id.Manifests {
		// Plain manifests have no inventory until Belay has upgraded them once.
		return f.deployment(ctx, id.Namespace, id.Name)
	}
	return found, err
}

func (f finder) deployed(ctx context.Context, id release.ID) (found *installation, chart string, err error) {
	ledger := release.OpenLedger(f.session.Cluster, id, f.session.Settings.InventoryNamespace())
	history, err := ledger.History(ctx)
	entry, deployed := history.Deployed()
	if err != nil || !deployed {
		return nil, "", err
	}
	revision, err := ledger.Load(ctx, entry.Number)
	if err != nil {
		return nil, "", err
	}
	metadata, err := revision.Metadata()
	if err != nil {
		return nil, "", err
	}
	// A version that is still being verified may yet be rolled back, so nothing can rest on it.
	unfinished, err := record.Store{Client: f.session.Cluster, Namespace: f.session.Settings.InventoryNamespace()}.Reserving(ctx, id)
	if len(unfinished) > 0 {
		metadata.Version = unfinished[0].Installed.Version
	}
	return &installation{where: "release " + id.String(), release: id.String(), version: metadata.Version}, metadata.Name, err
}

// anyRelease finds a Helm release by its own name or its chart's. Only loading a release tells its chart.
func (f finder) anyRelease(ctx context.Context, names []string) (*installation, error) {
	secrets, err := kube.For[metav1.PartialObjectMetadata](f.session.Cluster, kube.Secrets, "").List(ctx, kube.Selection{Labels: "owner=helm,status=deployed"})
	if err != nil {
		return nil, err
	}
	var named, others []release.ID
	for _, secret := range secrets {
		if id := (release.ID{Name: secret.Labels["name"], Namespace: secret.Namespace}); id.Name == names[0] {
			named = append(named, id)
		} else if id.String() != f.session.Record.Release.String() {
			others = append(others, id)
		}
	}
	for i, id := range slices.Concat(named, others) {
		found, chart, err := f.deployed(ctx, id)
		if kube.Unreachable(err) || ctx.Err() != nil {
			return nil, err
		}
		// A stranger's release that cannot be read is no reason to stop.
		if err == nil && found != nil && (i < len(named) || slices.Contains(names, chart)) {
			return found, nil
		}
	}
	return nil, nil
}

// deployment finds what kubectl, OLM or another release's subchart installed.
func (f finder) deployment(ctx context.Context, namespace, name string) (*installation, error) {
	selections := []kube.Selection{kube.Named(name)}
	if len(validation.IsValidLabelValue(name)) == 0 {
		selections = append([]kube.Selection{{Labels: nameLabel + "=" + name}, {Labels: partOfLabel + "=" + name}}, selections...)
	}
	for _, selection := range selections {
		all, err := kube.For[metav1.PartialObjectMetadata](f.session.Cluster, kube.Deployments, namespace).List(ctx, selection)
		if err != nil {
			return nil, err
		}
		if len(all) > 0 {
			d := all[0]
			return &installation{where: "Deployment " + d.Namespace + "/" + d.Name, release: release.Owner(d), version: d.Labels[versionLabel]}, nil
		}
	}
	return nil, nil
}
