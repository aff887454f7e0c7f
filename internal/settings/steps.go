package settings

import (
	"reflect"
	"slices"
	"strings"
)

// Step describes one binary.
type Step struct {
	Name    string
	Summary string
	// Settings is the struct that the step fills from its environment.
	Settings reflect.Type
}

var stage = reflect.TypeFor[Stage]()

// The steps of a stage.
var (
	Detect     = Step{"detect", "Find the installed version and the target, pin the target by digest, and open the run's record.", stage}
	Plan       = Step{"plan", "Compare the target with the live cluster, dry-run every write, and give findings and a verdict.", stage}
	Backup     = Step{"backup", "Save the release, its live objects, its CRDs and all their custom resources, and read the copy back.", stage}
	CRDMigrate = Step{"crd-migrate", "Bring CRDs and stored objects to a state that both the old and the new operator can work with.", stage}
	Apply      = Step{"apply", "Upgrade the release, and wait until it converges or provably cannot.", stage}
	SmokeTest  = Step{"smoke-test", "Prove that the operator does its job, then watch it through a soak.", stage}
	Promote    = Step{"promote", "Make the verified version permanent by finishing the CRD changes.", stage}
	Rollback   = Step{"rollback", "Return to the recorded state, and prove that the old operator works again.", stage}
)

// Upgrade lists the steps of a stage in order. Rollback follows if one fails.
func Upgrade() []Step { return []Step{Detect, Plan, Backup, CRDMigrate, Apply, SmokeTest, Promote} }

// Steps lists every binary.
func Steps() []Step { return append(Upgrade(), Rollback, Rollout, Review, Replan) }

// Setting is one environment variable of a step.
type Setting struct {
	Variable string
	Help     string
	Default  string
	Enum     []string
	// Parameter is the engines' name for it, or empty if they do not offer it.
	Parameter string
}

// List returns the settings that the step reads, in the order of their declaration.
func (s Step) List() []Setting {
	var list []Setting
	for _, field := range reflect.VisibleFields(s.Settings) {
		env, declared := field.Tag.Lookup("env")
		readers, limited := field.Tag.Lookup("steps")
		if !declared || limited && !slices.Contains(strings.Split(readers, ","), s.Name) {
			continue
		}
		setting := Setting{Help: field.Tag.Get("help")}
		setting.Variable, setting.Default, _ = strings.Cut(strings.TrimSuffix(env, ", noinit"), ", default=")
		if choices, ok := field.Tag.Lookup("enum"); ok {
			setting.Enum = strings.Split(choices, ",")
		}
		if field.Type.Kind() == reflect.Bool {
			setting.Default, setting.Enum = "false", []string{"false", "true"}
		}
		if field.Tag.Get("engine") != "-" {
			setting.Parameter = strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(setting.Variable, "BELAY_")), "_", "-")
		}
		list = append(list, setting)
	}
	return list
}
