package preflight

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/change"
	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/release"
)

// handTools are the field managers, by prefix, of tools that people drive.
var handTools = []string{"kubectl", "oc", "k9s", "node-fetch", "Mozilla", "dashboard", "headlamp"}

// judgeLive says what a write does to whatever else has shaped the live object.
func judgeLive(set *change.Set, pair change.Pair, d change.Decision) []finding.Finding {
	name := pair.Ref().String()
	switch {
	case d.Live == nil:
		return nil
	case set.Release.Foreign(d.Live):
		return []finding.Finding{finding.Block(finding.OwnedByAnotherRelease, name, name,
			fmt.Sprintf("%s belongs to release %s, and the target has it too.", name, release.Owner(d.Live)),
			"Turn it off in this release's values, or remove it from the other release first.")}
	case len(pair.Bases) == 0 && release.Owner(d.Live) == "":
		return []finding.Finding{judgeAdoption(name, d)}
	}
	var findings []finding.Finding
	if len(d.Kept) > 0 {
		findings = append(findings, finding.Info(finding.EditKept, name, name, fmt.Sprintf("%s keeps what others set: %s.", name, describe(d.Kept))))
	}
	var byHand, byController []change.Drift
	for _, drift := range d.Overwritten {
		if set.ServerSide && slices.ContainsFunc(drift.Managers, isController) {
			byController = append(byController, drift)
		} else {
			byHand = append(byHand, drift)
		}
	}
	if len(byHand) > 0 {
		findings = append(findings, finding.Warn(finding.EditOverwritten, name, name,
			fmt.Sprintf("The target changes fields of %s that were edited in the cluster: %s. A rollback brings the edits back.", name, describe(byHand)),
			"If the edits still matter, put them into the values."))
	}
	if len(byController) > 0 {
		findings = append(findings, finding.Block(finding.FieldConflict, name, name,
			fmt.Sprintf("The target changes fields of %s that another controller has taken over: %s.", name, describe(byController)),
			"Set the values so that the target agrees with that controller, or accept this finding to overwrite them."))
	}
	return findings
}

func judgeAdoption(name string, d change.Decision) finding.Finding {
	overwritesData := slices.ContainsFunc(d.Overwritten, func(drift change.Drift) bool {
		return change.HoldsData(d.Live) && !strings.HasPrefix(drift.Path, "metadata.") || strings.HasPrefix(drift.Path, "data.")
	})
	if overwritesData {
		return finding.Block(finding.ObjectAdopted, name, name,
			fmt.Sprintf("%s exists outside the release, and the target would overwrite its %s.", name, describe(d.Overwritten)),
			"Give the chart another name for it, or put its content into the values.")
	}
	return finding.Warn(finding.ObjectAdopted, name, name,
		name+" exists outside the release and becomes part of it. A rollback hands it back as it was.",
		"Check that nothing else manages it.")
}

func isController(manager string) bool {
	return manager != change.RestoredEdit && !slices.ContainsFunc(handTools, func(tool string) bool { return manager == tool || strings.HasPrefix(manager, tool+"-") })
}

func describe(drifts []change.Drift) string {
	var fields []string
	for _, drift := range drifts {
		fields = append(fields, fmt.Sprintf("%s (by %s)", drift.Path, strings.Join(drift.Managers, " and ")))
	}
	return listed(fields)
}

func judgeRemovals(removals []change.Removal) []finding.Finding {
	var findings []finding.Finding
	for _, removal := range removals {
		if removal.Live == nil {
			continue
		}
		name := kube.RefOf(removal.Live).String()
		switch removal.Fate {
		case change.Untouched, change.Kept, change.Spared:
			findings = append(findings, finding.Info(finding.LeftInPlace, name, name, name+" is not in the target, and stays in the cluster."))
		case change.Stateful:
			findings = append(findings, finding.Block(finding.DataRemoved, name, name,
				name+" is not in the target, so the upgrade would delete it and what it holds.",
				"Set the values so that the chart keeps it, or annotate it with "+release.PolicyAnnotation+"=keep. Accept this finding to have it deleted."))
		case change.Gatekeeper, change.Runner, change.Passive:
			findings = append(findings, finding.Info(finding.ObjectRemoved, name, name, name+" is not in the target, and will be deleted."))
		}
	}
	return findings
}

// oneWayPolicies names the new admission policies that may be meant to forbid going back.
func oneWayPolicies(decisions []change.Decision) []finding.Finding {
	var findings []finding.Finding
	for _, d := range decisions {
		if name := kube.RefOf(d.Desired).String(); d.Live == nil && guardsCRDs(d.Desired) {
			findings = append(findings, finding.Warn(finding.PolicyGuardsCRDs, name, name,
				name+" is new and rules on changes to CRDs. It may be meant to make this upgrade one-way; a rollback removes it first.",
				"Read the release notes for whether going back is supported."))
		}
	}
	return findings
}

func guardsCRDs(object *unstructured.Unstructured) bool {
	if object.GetKind() != "ValidatingAdmissionPolicy" {
		return false
	}
	for path, value := range change.Leaves(object) {
		if strings.HasPrefix(path, "spec.matchConstraints.resourceRules") && value == kube.CRDs.Resource {
			return true
		}
	}
	return false
}
