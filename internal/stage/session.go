// Package stage is what the steps of a stage share: the profile, the record, the turn on the release and the ladder.
// Each step's own logic is a package below this one, so that a binary links only what it uses.
package stage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"belay/internal/fault"
	"belay/internal/home"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/settings"
	"belay/internal/snapshot"
)

const longestPatience = 3 * time.Minute

// Session is one step at work on one run.
type Session struct {
	Settings settings.Stage
	Profile  *profile.Profile
	// Home is where profiles and credentials are. Cluster is the one to upgrade, often the same.
	Home    home.Home
	Cluster *kube.Client
	Records record.Store
	Record  *record.Record
	Result  *Result
}

// Connect checks the settings and reaches the clusters. It reads no profile.
func Connect(ctx context.Context, values settings.Stage, result *Result) (*Session, error) {
	values, err := values.Tidy()
	if err != nil {
		return nil, err
	}
	client, err := kube.Connect()
	if err != nil {
		return nil, err
	}
	client.Patience = min(values.Timeout, longestPatience)
	s := &Session{Settings: values, Result: result, Home: home.Home{Client: client.Unfenced(), Namespace: values.HomeNamespace, Secrets: result.Secrets}}
	if s.Cluster, err = s.Home.Cluster(ctx, values.KubeconfigSecret); err != nil {
		return nil, err
	}
	s.Cluster = s.Cluster.WithCeiling(values.Concurrency)
	s.Records = record.Store{Client: s.Cluster, Namespace: values.RecordNamespace}
	return s, nil
}

// Open is Connect, then LoadProfile.
func Open(ctx context.Context, values settings.Stage, result *Result) (*Session, error) {
	s, err := Connect(ctx, values, result)
	if err != nil {
		return nil, err
	}
	return s, s.LoadProfile(ctx)
}

// LoadProfile reads the profile, if there is one, and lays the settings over it.
func (s *Session) LoadProfile(ctx context.Context) error {
	p, err := s.Home.Profile(ctx, s.Settings.Operator, s.Settings.Profile)
	if err != nil {
		return err
	}
	err = s.UseProfile(ctx, p)
	// The environment may have a timeout of its own.
	s.Cluster.Patience = min(s.Settings.Timeout, longestPatience)
	return err
}

// NamedRelease returns the release that the settings and the profile name.
func (s *Session) NamedRelease() (release.ID, error) {
	id := release.ID{Name: s.Profile.Release, Namespace: s.Profile.Namespace, Manifests: s.Profile.Manifests != ""}
	return id, id.Validate()
}

// FindRecord returns the record of a run, or nil. The release need be named only if the run has several.
func (s *Session) FindRecord(ctx context.Context, run string) (*record.Record, error) {
	if run == "" {
		return nil, fault.BadInput("BELAY_RUN is not set: give every step of a run the same ID")
	}
	name, namespace := s.Settings.Release, s.Settings.Namespace
	if s.Profile != nil {
		name, namespace = s.Profile.Release, s.Profile.Namespace
	}
	if name != "" && namespace != "" {
		return s.Records.Find(ctx, run, release.ID{Name: name, Namespace: namespace})
	}
	records, err := s.Records.OfRun(ctx, run)
	if err != nil {
		return nil, err
	}
	records = slices.DeleteFunc(records, func(r *record.Record) bool {
		return name != "" && name != r.Release.Name || namespace != "" && namespace != r.Release.Namespace
	})
	switch len(records) {
	case 0:
		return nil, nil
	case 1:
		return records[0], nil
	default:
		return nil, fault.BadInput("run %s covers %d releases: set BELAY_RELEASE and BELAY_NAMESPACE", run, len(records))
	}
}

// Resume returns a session on another run's record, with the profile that it was begun with.
func (s *Session) Resume(ctx context.Context, other *record.Record) (*Session, error) {
	resumed := *s
	resumed.Record = other
	var err error
	if resumed.Profile, err = record.UsedProfile.Get(ctx, s.Records, other); err != nil {
		return nil, err
	}
	s.Result.Secrets.AddValues(resumed.Profile.Values)
	return &resumed, nil
}

// Ledger returns the history of the run's release.
func (s *Session) Ledger() release.Ledger {
	return release.OpenLedger(s.Cluster, s.Record.Release, s.Settings.InventoryNamespace())
}

// FailRevision marks the run's revision as failed. Where the outcome is open it stays pending, until a retry or a rollback has looked.
func (s *Session) FailRevision(ctx context.Context, number int, action string, cause error) {
	if ctx.Err() != nil || errors.Is(cause, kube.ErrOutcomeUnknown) || kube.Unreachable(cause) {
		return
	}
	if err := s.Ledger().SetStatus(ctx, number, release.Failed, action+" failed in Belay run "+s.Record.Run, kube.Write{}); err != nil {
		slog.Warn("The revision could not be marked failed: " + err.Error())
	}
}

// Plan reads what the run is to write.
func (s *Session) Plan(ctx context.Context) (*record.Plan, error) {
	plan, err := record.Planned.Get(ctx, s.Records, s.Record)
	if err == nil {
		plan.Conceal(s.Result.Secrets)
	}
	return plan, err
}

// BackupStore opens the place where the profile keeps backups.
func (s *Session) BackupStore(ctx context.Context) (snapshot.Store, error) {
	return snapshot.OpenStore(ctx, s.Cluster, s.Records.Namespace, s.Profile.Backup, s.Home.Secret)
}

// Describe names a run's change in a line.
func Describe(r *record.Record) string {
	return strings.TrimSpace(fmt.Sprintf("%s from %s to %s", r.Release, r.Installed.Version, r.Target.Version))
}
