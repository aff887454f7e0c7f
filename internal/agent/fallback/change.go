package fallback

import (
	"fmt"

	"sigs.k8s.io/yaml"

	"belay/internal/agent/evidence"
	"belay/internal/finding"
	"belay/internal/profile"
)

// Instruction says how a person carries out a fallback that has passed Check, with the lines to add to the profile if there are any.
func Instruction(c *evidence.Case, f Fallback) (text, lines string) {
	target := c.Record.Target.Version
	switch f.Kind {
	case Retry:
		return "Start the upgrade again.", ""
	case Intermediate:
		return "Add this to the profile, and start the rollout again.", fmt.Sprintf("stops: [%q]", f.Version)
	case OtherPatch:
		return fmt.Sprintf("Add this to the profile, and start the rollout again with the version %s.", f.Version), fmt.Sprintf("skip: [%q]", target)
	case Dependency:
		if Need(c, f.Operator) == nil {
			return "Add this to the profile, and start a rollout of both operators.", fmt.Sprintf("dependencies: [{operator: %q}]", f.Operator)
		}
		return fmt.Sprintf("Upgrade %s, and start the upgrade again. A rollout of both operators takes them in that order.", f.Operator), ""
	case MoveValues:
		return "Add this to the profile, with the values filled in, and start the upgrade again.", movedValues(c, f.Moves)
	case AddHook:
		return "Write the Job that the evidence asks for, add it to the profile, and start the upgrade again.",
			"hooks:\n  " + f.Phase + ":\n    - name: migrate\n      job:\n        spec:\n          template:\n            spec:\n" +
				"              containers: [{name: migrate, image: <an image that you trust>, command: [<the command>]}]"
	case Hold:
	}
	if !Settled(c.Record) {
		return "Mend what stopped the rollback, and run belay-rollback for run " + c.Record.Run + ".", ""
	}
	if c.Record.Verdict == finding.Blocked {
		return "Do what each blocking finding's fix says, or accept its ID, and start the upgrade again.", ""
	}
	return "Take the evidence to the operator's maintainers or its issue tracker. Once the cause is mended, start the upgrade again. To pass this version over, add this to the profile.",
		fmt.Sprintf("skip: [%q]", target)
}

// movedValues shows no value, since any may be secret.
func movedValues(c *evidence.Case, moves map[string]string) string {
	stranded, offered := Stranded(c), leaves(nil, c.TargetDefaults)
	var values map[string]any
	for from, to := range moves {
		values = profile.Layered(profile.Layered(values, nested(stranded[from], nil)), nested(offered[to], "<the value of "+from+">"))
	}
	// Maps of strings always encode.
	text, _ := yaml.Marshal(map[string]any{"values": values})
	return string(text)
}
