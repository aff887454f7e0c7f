package chartcheck

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/release"
)

// regenerated finds Secret data that the installed release already has, and that each render makes afresh.
func (c *Check) regenerated(target *probe, rendered output) []finding.Finding {
	stored := c.Installed.Manifest
	for _, hook := range c.Installed.Hooks {
		stored += "\n---\n" + hook.Manifest
	}
	// The plan has parsed this manifest already.
	installed, _ := flatten(stored, func(release.Document) bool { return true })
	fresh := slices.DeleteFunc(slices.Collect(maps.Keys(target.volatile)), func(f field) bool {
		return f.object.Kind != "Secret" || !strings.HasPrefix(f.path, "data.") || installed[f] == nil || !c.written(f.object)
	})
	var findings []finding.Finding
	for object, paths := range byObject(fresh) {
		name := c.nameOf(object)
		message := fmt.Sprintf("The chart generates %s of %s afresh at each upgrade", strings.Join(paths, ", "), name)
		certified := slices.ContainsFunc(paths, func(path string) bool { return holds(rendered[field{object, path}], "-----BEGIN CERTIFICATE") })
		if certified && !slices.ContainsFunc(paths, func(path string) bool { return !holds(rendered[field{object, path}], "-----BEGIN ") }) {
			findings = append(findings, finding.Warn(finding.SecretRegenerated, name, name,
				message+". Until the pods load the new certificate, their clients may refuse the old one.",
				"Let the chart use an existing Secret or a certificate issuer."))
			continue
		}
		findings = append(findings, finding.Block(finding.SecretRegenerated, name, name, message+", so whatever relies on the present value would be locked out.",
			"Put the present value into the values, or point the chart at an existing Secret. Accept this finding to rotate it."))
	}
	return findings
}

// written is false for a hook that an upgrade does not run, which is how some charts generate a Secret only once.
func (c *Check) written(object kube.Ref) bool {
	return !slices.ContainsFunc(c.Plan.To.Hooks, func(hook release.Hook) bool {
		return hook.Kind == object.Kind && hook.Name == object.Name &&
			!slices.Contains(hook.Events, release.PreUpgrade) && !slices.Contains(hook.Events, release.PostUpgrade)
	})
}

func holds(encoded any, text string) bool {
	plain, _ := base64.StdEncoding.DecodeString(fmt.Sprint(encoded))
	return bytes.Contains(plain, []byte(text))
}

// postRendered finds what the stored manifest has that neither the installed chart nor the target renders.
func (c *Check) postRendered(installed *probe, target output) ([]finding.Finding, error) {
	if installed == nil {
		return nil, nil
	}
	hadSubcharts := strings.Contains(c.Installed.Manifest, "/charts/") || len(c.Target.Subcharts()) > 0
	stored, err := flatten(c.Installed.Manifest, func(d release.Document) bool {
		return !strings.Contains(d.Source(), "/charts/") && (d.Source() != "" || !hadSubcharts)
	})
	if err != nil {
		return nil, err
	}
	again, err := outputOf(installed.files, nil)
	if err != nil {
		slog.Info("The installed chart does not render as it was stored, so patches over its output are not looked for: " + err.Error())
		return nil, nil
	}
	circumstantial := installed.chart.Circumstantial()
	// An object with a generated name is another one at each render.
	renamed := map[string]bool{}
	for f := range installed.volatile {
		renamed[f.object.Kind] = renamed[f.object.Kind] || f.path == ""
	}
	var patches []field
	for f, value := range stored {
		plain, rendered := again[f]
		same := reflect.DeepEqual(value, plain) || reflect.DeepEqual(value, target[f])
		// Where the output depends on the moment, a changed value proves nothing, and an added field still suggests a patch.
		if !same && !installed.volatile[f] && (!rendered || !circumstantial) && !renamed[f.object.Kind] && f.object.Kind != "CustomResourceDefinition" {
			patches = append(patches, f)
		}
	}
	var findings []finding.Finding
	for object, paths := range byObject(patches) {
		name, what := c.nameOf(object), strings.Join(paths[:min(len(paths), finding.MaxExamples)], ", ")
		if paths[0] == "" {
			what = "the whole object"
		}
		f := finding.Block(finding.PostRendered, name, name,
			fmt.Sprintf("The installed %s has what its chart does not render, as a post-renderer would leave it, and the upgrade would drop that: %s.", name, what),
			"Express the patch through the values. Accept this finding to drop it.")
		if circumstantial {
			f.Severity = finding.SeverityWarn
		}
		findings = append(findings, f)
	}
	return findings, nil
}

// nameOf fills in the namespace that a template left out.
func (c *Check) nameOf(object kube.Ref) string {
	for _, known := range slices.Concat(c.Plan.To.Objects, c.Plan.From.Objects) {
		if object.Namespace == "" && known.GetKind() == object.Kind && known.GetName() == object.Name {
			object.Namespace = known.GetNamespace()
		}
	}
	return object.String()
}
