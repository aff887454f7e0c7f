package rollout

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"belay/internal/fault"
	"belay/internal/finding"
	"belay/internal/home"
	"belay/internal/profile"
	"belay/internal/rollout/depend"
	"belay/internal/settings"
	"belay/internal/source"
)

// fleet returns the operators that the settings select, each linked to those among them that it needs.
// One that cannot be carried has its error already, and keeps no other from going.
func (r *rollout) fleet(ctx context.Context) ([]*operator, error) {
	known, names, err := r.profiles(ctx)
	if err != nil {
		return nil, err
	}
	var operators []*operator
	for _, name := range names {
		p, unreadable := known.Profiles[name], known.Unreadable[name]
		if why := passedOver(r.settings, p); why != "" {
			if len(r.settings.Operators) > 0 || unreadable != nil {
				slog.Info(fmt.Sprintf("%s: passed over, since %s", name, why))
			}
			continue
		}
		operators = append(operators, r.newOperator(name, p, unreadable))
	}
	for _, o := range operators {
		needed, cycle := depend.Needs(known.Profiles, o.name)
		if cycle != nil {
			circle := strings.Join(cycle, " → ")
			o.findings = append(o.findings, finding.Block(finding.DependencyCycle, o.name, "profile "+o.name,
				"These operators need each other, so none can go first: "+circle+".", "Remove one of the dependencies from its profile."))
			o.err = fault.Blocked("the dependencies form a cycle: %s", circle)
			continue
		}
		o.needs = slices.DeleteFunc(slices.Clone(operators), func(other *operator) bool { return !slices.Contains(needed, other.name) })
	}
	return operators, nil
}

// profiles returns every profile, and the names of those that are asked for.
func (r *rollout) profiles(ctx context.Context) (home.Fleet, []string, error) {
	if file := r.settings.Profile; file != "" {
		p, err := r.home.Profile(ctx, "", file)
		if err != nil {
			return home.Fleet{}, nil, err
		}
		name := cmp.Or(p.Release, "operator")
		return home.Fleet{Profiles: map[string]*profile.Profile{name: p}}, []string{name}, nil
	}
	known, err := r.home.Fleet(ctx)
	if err != nil {
		return known, nil, err
	}
	if len(r.settings.Operators) == 0 {
		names := slices.AppendSeq(slices.Collect(maps.Keys(known.Profiles)), maps.Keys(known.Unreadable))
		return known, slices.Sorted(slices.Values(names)), nil
	}
	for _, name := range r.settings.Operators {
		// A profile that is named may have any key, and a misspelt name stops the run before anything is upgraded.
		if known.Profiles[name] == nil {
			if known.Profiles[name], err = r.home.Profile(ctx, name, ""); err != nil {
				return known, nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return known, r.settings.Operators, nil
}

// passedOver says why a rollout leaves a profile alone, or returns nothing. A profile that cannot be read is nil.
func passedOver(s settings.Sequence, p *profile.Profile) string {
	switch {
	case p == nil && s.Repository != "":
		return "its profile cannot be read"
	case p == nil:
		return ""
	case s.Repository != "" && !source.PublishedIn(p, s.Repository):
		return "its releases are not published in " + s.Repository
	case p.Manual && s.Trigger != settings.ByPerson:
		return "it is upgraded only when a person asks"
	case p.Chart+p.Manifests == "" && len(s.Operators) == 0 && s.Profile == "":
		return "its profile names no source"
	}
	return ""
}
