// Package overview tells where each operator stands in each of its clusters. It writes nothing.
package overview

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"belay/internal/finding"
	"belay/internal/home"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/release"
	"belay/internal/settings"
	"belay/internal/source"
)

const concurrency = 8

var errNoRevision = errors.New("no revision is deployed; plain manifests have none until their first upgrade")

// Row is one operator in one cluster.
type Row struct {
	Operator    string `json:"operator"`
	Environment string `json:"environment,omitempty"`
	Cluster     string `json:"cluster,omitempty"`
	Release     string `json:"release,omitempty"`
	Installed   string `json:"installed,omitempty"`
	// Available is the newest version that the profile allows.
	Available string `json:"available,omitempty"`
	// Verified is the latest version that was service-verified and promoted here, and not undone.
	Verified string `json:"verified,omitempty"`
	Runs     []Run  `json:"runs"`
	// Problem says what could not be seen.
	Problem string `json:"problem,omitempty"`
}

// Run is one past run.
type Run struct {
	ID      string          `json:"id"`
	Started time.Time       `json:"started"`
	From    string          `json:"from"`
	To      string          `json:"to"`
	Verdict finding.Verdict `json:"verdict,omitempty"`
	State   record.State    `json:"state"`
}

// Gather looks at the named operators, or at all. Without names, releases that were upgraded with no profile are listed too.
func Gather(ctx context.Context, h home.Home, recordNamespace string, operators []string) ([]*Row, error) {
	fleet, err := h.Fleet(ctx)
	if err != nil {
		return nil, err
	}
	var rows []*Row
	var looks errgroup.Group
	looks.SetLimit(concurrency)
	look := func(row *Row, p *profile.Profile, err error) {
		rows = append(rows, row)
		looks.Go(func() error {
			if err == nil {
				err = row.fill(ctx, h, recordNamespace, p)
			}
			if err != nil {
				row.Problem = h.Secrets.Text(err.Error())
			}
			return nil
		})
	}
	names := operators
	if len(names) == 0 {
		names = slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(fleet.Profiles)), maps.Keys(fleet.Unreadable))))
	}
	for _, name := range names {
		p := fleet.Profiles[name]
		if p == nil {
			named, err := h.Profile(ctx, name, "")
			if p = named; err != nil {
				look(&Row{Operator: name}, nil, err)
				continue
			}
		}
		for _, environment := range p.Route() {
			local, err := p.In(environment.Name)
			for _, cluster := range slices.Concat(environment.Clusters()...) {
				if cluster != "" || !environment.Proposed() || len(p.Environments) < 2 {
					look(&Row{Operator: name, Environment: environment.Name, Cluster: cluster}, local, err)
				}
			}
		}
	}
	_ = looks.Wait()
	if len(operators) > 0 {
		return rows, nil
	}

	store := record.Store{Client: h.Client, Namespace: recordNamespace}
	records, err := store.All(ctx)
	listed := map[string]bool{}
	for _, row := range rows {
		listed[row.Cluster+row.Release] = true
	}
	for _, r := range records {
		if !listed[r.Release.String()] && record.UsedProfile.In(r) {
			listed[r.Release.String()] = true
			used, err := record.UsedProfile.Get(ctx, store, r)
			if err == nil {
				used.Version = ""
			}
			look(&Row{Operator: r.Release.Name}, used, err)
		}
	}
	_ = looks.Wait()
	return rows, err
}

func (row *Row) fill(ctx context.Context, h home.Home, recordNamespace string, p *profile.Profile) error {
	id := release.ID{Name: p.Release, Namespace: p.Namespace, Manifests: p.Manifests != ""}
	if err := id.Validate(); err != nil {
		return err
	}
	row.Release = id.String()
	cluster, err := h.Cluster(ctx, row.Cluster)
	if err != nil {
		return err
	}
	records, err := record.Store{Client: cluster, Namespace: recordNamespace}.OfRelease(ctx, id)
	if err != nil {
		return err
	}
	for _, r := range records {
		row.Runs = append(row.Runs, Run{r.Run, r.Started, r.Installed.Version, r.Target.Version, r.Verdict, r.State})
		if row.Verified == "" && r.State == record.ServiceVerified && r.Done(settings.Promote.Name) {
			row.Verified = r.Target.Version
		}
	}
	if row.Installed, err = installed(ctx, release.OpenLedger(cluster, id, recordNamespace)); err != nil || p.Chart+p.Manifests == "" {
		return err
	}
	origin, err := source.Open(ctx, p, h.Secret)
	if err != nil {
		return err
	}
	offered, err := origin.Versions(ctx)
	if err != nil {
		return err
	}
	choice, err := source.Choose(row.Installed, offered, source.PolicyOf(p, time.Now()))
	if row.Available = choice.Next.Number; len(choice.Path) > 0 {
		row.Available = choice.Path[len(choice.Path)-1].Number
	}
	return err
}

func installed(ctx context.Context, ledger release.Ledger) (string, error) {
	history, err := ledger.History(ctx)
	entry, deployed := history.Deployed()
	if !deployed {
		return "", cmp.Or(err, errNoRevision)
	}
	revision, err := ledger.Load(ctx, entry.Number)
	if err != nil {
		return "", err
	}
	metadata, err := revision.Metadata()
	return metadata.Version, err
}
