package detect

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"belay/internal/fault"
	"belay/internal/helm"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/source"
	"belay/internal/stage"
)

// Sighting is what is installed, and what the profile's source offers in its place.
type Sighting struct {
	Installed, Target record.Version
	Choice            source.Choice
	UpToDate          bool
	Pin               record.Pin

	history release.History
	// deployed is nil for plain manifests that have no inventory yet.
	deployed *release.Revision
}

func (f *Sighting) sawTheSame(history release.History) bool {
	return history.Head().Number == f.history.Head().Number && history.Head().Status == f.history.Head().Status
}

// Look compares the release with its source, and fetches the target unless there is nothing to do. It writes nothing.
func Look(ctx context.Context, s *stage.Session, id release.ID, origin source.Source) (*Sighting, error) {
	found, err := installed(ctx, s, id)
	if err != nil {
		return nil, err
	}
	available, err := origin.Versions(ctx)
	if err != nil {
		return nil, err
	}
	fetcher := &fetcher{origin: origin}
	if found.deployed == nil {
		if err := found.adopt(ctx, s, id, fetcher, available); err != nil {
			return nil, err
		}
	}
	if found.Choice, err = source.Choose(found.Installed.Version, available, source.PolicyOf(s.Profile, time.Now())); err != nil {
		return nil, err
	}
	settled := found.history.Head().Number == found.Installed.Revision && (found.deployed == nil || found.deployed.Info.Status == release.Deployed)
	namedAsInstalled := id.Manifests || path.Base(strings.TrimRight(s.Profile.Chart, "/")) == found.Installed.Name
	// Without the chart, every null in the profile is taken to have a default to remove.
	if found.Choice.UpToDate && settled && namedAsInstalled && !found.valuesChange(s.Profile.Values, s.Profile.Values) {
		found.Target, found.UpToDate = found.Installed, true
		return found, nil
	}

	artifact, err := fetcher.fetch(ctx, found.Choice.Next)
	if err != nil {
		return nil, err
	}
	found.Pin.Target = artifact.Bytes
	found.Pin.Findings = slices.Concat(found.Choice.Findings, source.CheckApp(found.Installed.AppVersion, artifact.Version))
	found.Target = record.Version{Digest: artifact.Digest, Source: s.Result.Secrets.Text(s.Profile.Chart + s.Profile.Manifests)}
	if id.Manifests {
		found.Target.Metadata = release.Metadata{Name: id.Name, Version: artifact.Version.Number, AppVersion: artifact.Version.Number}
		found.UpToDate = settled && found.deployed != nil && found.deployed.Manifest == string(artifact.Bytes)
		return found, nil
	}
	chart, err := helm.Load(artifact.Bytes)
	if err != nil {
		return nil, err
	}
	defaults, err := chart.Defaults()
	found.Target.Metadata = chart.Metadata()
	found.UpToDate = settled && found.Target.Name == found.Installed.Name &&
		source.Same(found.Target.Version, found.Installed.Version) && !found.valuesChange(defaults, s.Profile.Values)
	return found, err
}

func (f *Sighting) valuesChange(defaults, values map[string]any) bool {
	return f.deployed != nil && !release.SameValues(f.deployed.Values, release.Overlay(defaults, f.deployed.Values, values))
}

func installed(ctx context.Context, s *stage.Session, id release.ID) (*Sighting, error) {
	helmID := release.ID{Name: id.Name, Namespace: id.Namespace}
	ledger := release.OpenLedger(s.Cluster, helmID, "")
	history, err := ledger.History(ctx)
	if err == nil && id.Manifests {
		if len(history) > 0 {
			return nil, fault.BadInput("%s is a Helm release: name its chart, not manifests", id)
		}
		ledger = release.OpenLedger(s.Cluster, id, s.Settings.InventoryNamespace())
		history, err = ledger.History(ctx)
	}
	found := &Sighting{history: history}
	if err != nil || id.Manifests && len(history) == 0 {
		return found, err
	}
	entry, deployed := history.Deployed()
	if !deployed {
		entry = history.Head()
	}
	if len(history) == 0 || entry.Status == release.Uninstalled {
		return nil, fault.BadInput("there is no Helm release %s in namespace %s. Belay upgrades what is installed, and installs nothing", id.Name, id.Namespace)
	}
	if found.deployed, err = ledger.Load(ctx, entry.Number); err != nil {
		return nil, err
	}
	s.Result.Secrets.AddValues(found.deployed.Values)
	found.Installed.Revision = entry.Number
	found.Installed.Metadata, err = found.deployed.Metadata()
	return found, err
}

// fetcher downloads each version once.
type fetcher struct {
	origin  source.Source
	fetched []source.Artifact
}

func (f *fetcher) fetch(ctx context.Context, version source.Version) (source.Artifact, error) {
	if at := slices.IndexFunc(f.fetched, func(a source.Artifact) bool { return source.Same(a.Version.Number, version.Number) }); at >= 0 {
		return f.fetched[at], nil
	}
	artifact, err := f.origin.Fetch(ctx, version)
	if err == nil {
		f.fetched = append(f.fetched, artifact)
	}
	return artifact, err
}
