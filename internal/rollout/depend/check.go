package depend

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/profile"
	"belay/internal/record"
	"belay/internal/stage"
)

// Check returns the findings about what the run's target needs, and about the operators that need it. It writes nothing.
func Check(ctx context.Context, s *stage.Session, plan *record.Plan) ([]finding.Finding, error) {
	fleet, err := s.Home.Fleet(ctx)
	if apierrors.IsForbidden(err) {
		slog.Warn("Other operators' needs are not checked: " + err.Error())
	} else if err != nil {
		return nil, err
	}
	f := finder{session: s, profiles: fleet.Profiles}
	findings, err := f.dependants(ctx)
	if err != nil {
		return nil, err
	}
	for name, cause := range fleet.Unreadable {
		slog.Warn(fmt.Sprintf("The needs of %s are not checked: %v", name, cause))
	}
	// The way back stays open, since the old version ran with what is here.
	if s.Record.Undoes != "" {
		return findings, nil
	}
	for _, need := range s.Profile.Dependencies {
		if !need.Concerns(s.Record.Target.Version) {
			continue
		}
		found, err := f.find(ctx, need)
		if err != nil {
			return nil, fmt.Errorf("looking for the dependency %s: %w", need.Operator, err)
		}
		findings = append(findings, judgeNeed(s.Record, plan, need, found)...)
	}
	return findings, nil
}

func judgeNeed(r *record.Record, plan *record.Plan, need profile.Dependency, found *installation) []finding.Finding {
	object, brought := r.Release.String(), copyOf(need.Operator, plan.To.Objects)
	needs := fmt.Sprintf("Version %s needs %s", r.Target.Version, describe(need))
	switch {
	case found == nil && brought == nil:
		return []finding.Finding{finding.Block(finding.DependencyMissing, need.Operator, object, needs+", which is not installed in this cluster.",
			"Install it: Belay installs nothing. If it is there under another name, give the dependency a crd to be recognised by.")}
	case brought != nil && (found == nil || found.release == object):
		// The release carries the dependency itself, so the version that counts is the one that it will carry.
		found = &installation{where: kube.RefOf(brought).String(), version: brought.GetLabels()[versionLabel]}
	case brought != nil && copyOf(need.Operator, plan.From.Objects) == nil:
		return []finding.Finding{finding.Block(finding.DependencyDuplicated, need.Operator, kube.RefOf(brought).String(),
			fmt.Sprintf("Version %s brings its own copy of %s, which is installed already as %s.", r.Target.Version, need.Operator, found.where),
			"Switch the bundled copy off in the values.")}
	}
	switch met, known := need.MetBy(found.version); {
	case !known:
		return []finding.Finding{finding.Warn(finding.DependencyVersion, need.Operator, found.where,
			fmt.Sprintf("%s, and %s does not say which version it is.", needs, found.where), "Check its version yourself.")}
	case !met:
		return []finding.Finding{finding.Block(finding.DependencyVersion, need.Operator, found.where,
			fmt.Sprintf("%s, and %s has %s.", needs, found.where, found.version), fmt.Sprintf("Bring %s into that range first.", need.Operator))}
	}
	return nil
}

func copyOf(operator string, objects []*unstructured.Unstructured) *unstructured.Unstructured {
	for _, object := range objects {
		if object.GetKind() == "Deployment" && object.GetLabels()[nameLabel] == operator {
			return object
		}
	}
	return nil
}

// dependants finds the installed operators whose need the release meets now, and would not meet after the run.
func (f finder) dependants(ctx context.Context) ([]finding.Finding, error) {
	r := f.session.Record
	var findings []finding.Finding
	for _, name := range slices.Sorted(maps.Keys(f.profiles)) {
		for _, need := range f.profiles[name].Dependencies {
			before, _ := need.MetBy(r.Installed.Version)
			if after, known := need.MetBy(r.Target.Version); !f.isUpgraded(need.Operator) || !before || after || !known {
				continue
			}
			dependant, err := f.own(ctx, f.profiles[name])
			if err != nil {
				return nil, fmt.Errorf("looking for the dependant %s: %w", name, err)
			}
			if dependant != nil && need.Concerns(dependant.version) {
				findings = append(findings, finding.Block(finding.DependantBroken, name, dependant.where,
					fmt.Sprintf("%s %s needs %s, which %s is not.", name, dependant.version, describe(need), r.Target.Version),
					fmt.Sprintf("Upgrade %s first, to a version that works with it, or widen the range in its profile.", name)))
			}
		}
	}
	return findings, nil
}

// isUpgraded reports whether a dependency's name stands for the run's own release.
func (f finder) isUpgraded(operator string) bool {
	r := f.session.Record
	if p := f.profiles[operator]; p != nil {
		return operator == r.Operator || f.releaseOf(p).String() == r.Release.String()
	}
	return slices.Contains([]string{r.Operator, r.Release.Name, r.Installed.Name}, operator)
}

func describe(need profile.Dependency) string {
	if need.Version == "" {
		return need.Operator
	}
	return need.Operator + " " + need.Version
}
