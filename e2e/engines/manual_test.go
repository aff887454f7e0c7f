//go:build e2e

package engines

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"belay/e2e/harness"
	"belay/e2e/operator/sample"
)

var codeBlock = regexp.MustCompile("(?s)```(sh|yaml)\n(.*?)```")

// reader follows an engine's getting-started page, with the sample operator in place of the example.
type reader struct {
	installed
	engine Engine
	// unread holds the page's remaining commands. The folder has the files that they name.
	unread []string
	folder string
	// variables are the page's assignments so far, and runs are what it has started.
	variables string
	runs      []*Run
}

func newReader(o installed, engine Engine) *reader {
	t := o.T
	page, err := os.ReadFile("../../docs/" + engine.Name + ".md")
	require.NoError(t, err)
	profile := o.Profile("release: "+o.Release, "namespace: ${NS}", "chart: "+o.upgrade["chart"], "plainHTTP: true", sample.Profile)
	r := &reader{installed: o, engine: engine, folder: filepath.Dir(profile)}
	names := strings.NewReplacer(
		"\\\n", "",
		"oci://registry.example/charts/cert-manager", o.upgrade["chart"]+" -p plain-http=true",
		"release=cert-manager", "release="+o.Release,
		"cert-manager", o.Namespace,
	)
	// The default soak alone is longer than the whole test.
	brief := regexp.MustCompile(`belay-upgrade .*`)
	for _, block := range codeBlock.FindAllStringSubmatch(names.Replace(string(page)), -1) {
		if block[1] == "yaml" {
			require.NoError(t, os.WriteFile(filepath.Join(r.folder, "upgrade.yaml"), []byte(block[2]), 0o600))
			continue
		}
		r.unread = slices.AppendSeq(r.unread, strings.Lines(brief.ReplaceAllString(block[2], "$0 -p soak=1s")))
	}
	// The installation is make e2e's, and the annotation would reach other tests' runs.
	r.unread = slices.DeleteFunc(r.unread, func(line string) bool {
		return strings.HasPrefix(line, "make install ") || strings.Contains(line, " annotate ")
	})
	// The page makes the profile's ConfigMap itself.
	remove(t, "configmap/"+o.Namespace)
	t.Cleanup(func() {
		remove(t, map[string]string{Tekton.Name: "pipeline", Argo.Name: "workflowtemplate"}[engine.Name]+"/upgrade-"+o.Namespace)
	})
	return r
}

func startsRun(line string) bool {
	return strings.HasPrefix(line, "tkn pipeline start ") || strings.HasPrefix(line, "argo submit ")
}

// follow runs the commands up to the next one that starts a run, which must be of that pipeline, and then those that read its logs.
// It returns the run's outcome and all that they printed.
func (r *reader) follow(pipeline string) (outcome Outcome, printed string) {
	t := r.T
	t.Helper()
	at := slices.IndexFunc(r.unread, startsRun)
	require.GreaterOrEqual(t, at, 0, "the page does not start %s", pipeline)
	require.Contains(t, r.unread[at], pipeline+" ")
	for range at {
		r.mustRunNext()
	}
	printed, err := r.runNext()
	outcome = r.adoptNewRun(printed).Wait()
	// Argo's --watch ends with 0 however the workflow does.
	assert.Equal(t, outcome.Succeeded || r.engine.Name == Argo.Name, err == nil, "%v\n%s", err, printed)
	for len(r.unread) > 0 && strings.HasPrefix(r.unread[0], "argo logs ") {
		printed += r.mustRunNext()
	}
	return outcome, printed
}

func (r *reader) mustRunNext() string {
	r.T.Helper()
	printed, err := r.runNext()
	require.NoError(r.T, err, printed)
	return printed
}

func (r *reader) runNext() (string, error) {
	line := r.unread[0]
	r.unread = r.unread[1:]
	if len(r.runs) > 0 {
		// The namespace's latest run may be another test's.
		line = strings.ReplaceAll(line, "@latest", r.runs[len(r.runs)-1].Name)
	}
	r.T.Log("$", strings.TrimSpace(line))
	shell := exec.CommandContext(r.T.Context(), "bash", "-euc", r.variables+line)
	shell.Dir = r.folder
	if strings.HasPrefix(line, "run=") {
		r.variables += line
	}
	printed, err := shell.CombinedOutput()
	return string(printed), err
}

func (r *reader) adoptNewRun(printed string) *Run {
	r.T.Helper()
	all := gjson.Get(command(r.Case, "kubectl", "get", r.engine.kind, "--output=json"), "items").Array()
	at := slices.IndexFunc(all, func(item gjson.Result) bool {
		known := slices.ContainsFunc(r.runs, func(run *Run) bool { return run.UID == item.Get("metadata.uid").String() })
		return !known && strings.Contains(item.Get("spec").Raw, r.Namespace)
	})
	require.GreaterOrEqual(r.T, at, 0, "no run was started: %s", printed)
	r.runs = append(r.runs, Adopt(r.Case, r.engine, all[at].Raw))
	return r.runs[len(r.runs)-1]
}

func TestTheGettingStartedPagesWork(t *testing.T) {
	t.Parallel()
	Each(t, func(t *testing.T, engine Engine) {
		r := newReader(install(t, harness.Operator("1.1.0"), harness.Operator("1.2.0")), engine)

		before := r.Fingerprint()
		plan, printed := r.follow("belay-plan")
		require.True(t, plan.Succeeded)
		assert.Equal(t, "1.1.0", plan.Results["version"])
		assert.Contains(t, []string{"routine", "risky"}, plan.Results["verdict"])
		assert.Contains(t, printed, `"verdict":"`+plan.Results["verdict"])
		assert.NoError(t, r.Unchanged(before))

		plain, _ := r.follow("belay-upgrade")
		require.True(t, plain.Succeeded)
		assert.Equal(t, "converged", plain.Results["state"])
		assert.Equal(t, plan.Results["digest"], plain.Results["digest"])
		r.AssertDeployed("1.1.0")

		checked, printed := r.follow("belay-upgrade")
		require.True(t, checked.Succeeded)
		assert.Equal(t, "service-verified", checked.Results["state"])
		assert.Contains(t, printed, `"step":"apply"`)
		r.AssertDeployed("1.2.0")

		undo, _ := r.follow("belay-rollback")
		require.True(t, undo.Succeeded)
		assert.Equal(t, "rolled-back", undo.Results["rollback-state"])
		r.AssertDeployed("1.1.0")

		// A broken version takes the user's own pipeline through both of its halves.
		r.Push(harness.Operator("1.2.1", "{flaw: crash}"))
		own, _ := r.follow("upgrade-" + r.Namespace)
		require.False(t, own.Succeeded)
		assert.Contains(t, r.runs[len(r.runs)-1].Log(), `"state":"rolled-back"`)
		assert.True(t, slices.ContainsFunc(r.History(), func(revision harness.Revision) bool { return revision.Chart.Metadata.Version == "1.2.1" }))
		r.assertRuns("1.1.0")

		assert.Empty(t, r.unread, "the page has commands that this test did not run")
	})
}
