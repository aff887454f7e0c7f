package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	argo "github.com/argoproj/argo-workflows/v3/pkg/apis/workflow/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	tekton "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	runresult "github.com/tektoncd/pipeline/pkg/result"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"belay/internal/settings"
)

// throughYAML returns the object as kubectl would read it from the generated file.
func throughYAML[T any, P interface {
	*T
	object
}](t *testing.T, original P) P {
	t.Helper()
	data, err := manifest{objects: []object{original}}.encode()
	require.NoError(t, err)
	read := P(new(T))
	require.NoError(t, yaml.UnmarshalStrict(data, read))
	return read
}

func TestTektonAcceptsEveryTaskAndPipeline(t *testing.T) {
	for _, each := range tasks() {
		read := throughYAML(t, tektonTask(each))
		read.SetDefaults(t.Context())
		assert.Nil(t, read.Validate(t.Context()), each.objectName)
	}
	for _, each := range pipelines() {
		read := throughYAML(t, tektonPipeline(each))
		read.SetDefaults(t.Context())
		assert.Nil(t, read.Validate(t.Context()), each.name)
	}
}

func TestTektonsObjectsCarryTheCatalogsMetadata(t *testing.T) {
	for _, m := range tektonManifests() {
		meta := m.objects[0].(metav1.Object)
		assert.Regexp(t, `^\d+\.\d+\.\d+$`, meta.GetLabels()["app.kubernetes.io/version"], m.path)
		for _, key := range []string{"displayName", "categories", "tags", "platforms", "pipelines.minVersion"} {
			assert.NotEmpty(t, meta.GetAnnotations()["tekton.dev/"+key], "%s: %s", m.path, key)
		}
	}
}

// The kubelet shares 12 KiB of termination messages among a pod's containers, and cuts off what is longer.
func TestResultsFitInATerminationMessage(t *testing.T) {
	const podsShare, tektonsContainers, longestResult = 12 << 10, 1, 256
	for _, each := range tasks() {
		message := []runresult.RunResult{{Key: "StartedAt", Value: time.RFC3339Nano, ResultType: runresult.InternalTektonResultType}}
		for _, r := range each.results {
			message = append(message, runresult.RunResult{Key: r.name, Value: strings.Repeat("x", longestResult), ResultType: runresult.TaskRunResultType})
		}
		encoded, err := json.Marshal(message)
		require.NoError(t, err)
		assert.Less(t, len(encoded), min(4096, podsShare/(len(each.steps)+tektonsContainers)), each.objectName)
	}
}

func TestTextThatLooksLikeAnotherTypeStaysText(t *testing.T) {
	values := map[string]string{"a": "no", "b": "1.20", "c": "", "d": "null", "e": "{{x}}", "f": "1:30", "g": "two\nlines\n", "h": "true"}
	data, err := manifest{objects: []object{&corev1.ConfigMap{Data: values}}}.encode()
	require.NoError(t, err)
	var read struct{ Data map[string]any }
	require.NoError(t, yaml.Unmarshal(data, &read))
	for key, value := range values {
		assert.Equal(t, value, read.Data[key])
	}
}

func TestParametersReachStepsOnlyAsWholeVariables(t *testing.T) {
	for _, each := range tasks() {
		offered := map[string]bool{}
		for _, setting := range each.parameters() {
			offered[setting.Parameter] = true
		}
		template := throughYAML(t, workflowTemplate("x", "", "", argo.WorkflowSpec{Templates: []argo.Template{argoTemplate(each)}}))
		for pattern, o := range map[string]object{`\$\(params\.([a-z-]+)\)`: tektonTask(each), `'\{\{inputs\.parameters\.([a-z-]+)\}\}'`: template} {
			data, err := manifest{objects: []object{o}}.encode()
			require.NoError(t, err)
			whole := regexp.MustCompile(`name: BELAY_(\w+)\n +value: ` + pattern + `\n`)
			used := map[string]bool{}
			for _, match := range whole.FindAllStringSubmatch(string(data), -1) {
				assert.Equal(t, strings.ReplaceAll(strings.ToLower(match[1]), "_", "-"), match[2])
				used[match[2]] = true
			}
			for _, setting := range submission {
				delete(used, setting.Parameter)
			}
			assert.Equal(t, offered, used, each.objectName)
			assert.NotRegexp(t, `params\.|inputs\.parameters|script:`, whole.ReplaceAllString(string(data), ""), each.objectName)
		}
	}
}

func TestOnlyTheRollbackPipelineUndoesEarlierRuns(t *testing.T) {
	for _, each := range pipelines() {
		spec := tektonPipeline(each).Spec
		defaults := map[string]string{}
		for _, parameter := range spec.Params {
			defaults[parameter.Name] = parameter.Default.StringVal
		}
		assert.Equal(t, "$(context.pipelineRun.uid)", defaults["run"])
		assert.Equal(t, "{{workflow.uid}}", argoPipeline(each).Spec.Arguments.GetParameterByName("run").GetValue())
		if each.name == "belay-rollback" {
			assert.Equal(t, "last", defaults["undo"])
			continue
		}
		assert.NotContains(t, defaults, "undo")
		for _, call := range spec.Finally {
			assert.Contains(t, call.Params, tekton.Param{Name: "undo", Value: *tekton.NewStructuredValues("")})
			assert.Empty(t, tekton.PipelineTaskResultRefs(&call), "a missing result would skip the rollback")
		}
	}
}

func TestThePlanPipelineCannotBeMadeToUpgrade(t *testing.T) {
	steps := tektonTask(planTask()).Spec.Steps
	require.Len(t, steps, 2)
	for _, step := range steps {
		assert.Contains(t, step.Env, corev1.EnvVar{Name: "BELAY_PLAN_ONLY", Value: "true"})
	}
}

func TestATektonRollbackMustBeToldItsRun(t *testing.T) {
	run := tektonTask(stepTask(settings.Rollback)).Spec.Params[0]
	require.Equal(t, "run", run.Name)
	assert.Nil(t, run.Default)
}

func TestArgoRunsAStagesStepsInOrder(t *testing.T) {
	set := argoTemplate(stageTask()).ContainerSet
	require.NoError(t, set.Validate())
	assert.True(t, set.HasSequencedContainers())
	var order []string
	for i, node := range set.Containers {
		order = append(order, filepath.Base(node.Command[0]))
		if i > 0 {
			assert.Equal(t, []string{set.Containers[i-1].Name}, node.Dependencies)
		}
	}
	assert.Equal(t, []string{"detect", "plan", "backup", "crd-migrate", "apply", "smoke-test", "promote"}, order)
	assert.True(t, set.HasContainerNamed("main"))
}

// Argo refuses a whole workflow for one value outside its parameter's choices.
func TestArgosDefaultsAreAmongTheirChoices(t *testing.T) {
	for _, m := range argoManifests() {
		for _, offered := range m.objects[0].(*argo.WorkflowTemplate).Spec.Arguments.Parameters {
			if offered.Enum != nil {
				assert.Contains(t, offered.Enum, *offered.Value, "%s: %s", m.path, offered.Name)
			}
		}
	}
}

func TestArgoCanReadResultsAfterAFailure(t *testing.T) {
	for _, each := range tasks() {
		template := argoTemplate(each)
		for _, output := range template.Outputs.Parameters {
			assert.Contains(t, template.GetVolumeMounts(), corev1.VolumeMount{Name: "results", MountPath: filepath.Dir(output.ValueFrom.Path)}, each.objectName)
			assert.NotNil(t, output.ValueFrom.Default)
		}
	}
}

func TestDriftFindsChangedMissingAndLeftOverFiles(t *testing.T) {
	root := t.TempDir()
	before := tree{
		"tasks/argo/same.yaml":    []byte(yamlHeader),
		"tasks/argo/changed.yaml": []byte(yamlHeader + "a: 1\n"),
		"tasks/argo/gone.yaml":    []byte(yamlHeader),
		"pipelines/a/b/gone.yaml": []byte(yamlHeader),
		"tasks/argo/written.yaml": []byte("# by hand\n"),
	}
	drifted, err := before.drift(root)
	require.NoError(t, err)
	require.NoError(t, before.write(root, drifted))

	after := tree{"tasks/argo/same.yaml": []byte(yamlHeader), "tasks/argo/changed.yaml": []byte(yamlHeader), "docs/new.md": []byte("x")}
	drifted, err = after.drift(root)
	require.NoError(t, err)
	assert.Equal(t, []string{"docs/new.md", "pipelines/a/b/gone.yaml", "tasks/argo/changed.yaml", "tasks/argo/gone.yaml"}, drifted)

	require.NoError(t, after.write(root, drifted))
	drifted, err = after.drift(root)
	require.NoError(t, err)
	assert.Empty(t, drifted)
	assert.FileExists(t, filepath.Join(root, "tasks/argo/written.yaml"))
}

func TestFindingsPage(t *testing.T) {
	page := func(source string) (string, error) {
		folder := filepath.Join(t.TempDir(), "internal", "finding")
		require.NoError(t, os.MkdirAll(folder, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(folder, "kinds_area.go"), []byte("package finding\n"+source), 0o644))
		text, err := findingsPage(filepath.Join(folder, "..", ".."))
		return string(text), err
	}
	text, err := page("// Losing data.\nconst (\n// Pruned: a | <b>\n// is lost.\nPruned Kind = \"pruned\"\n)")
	require.NoError(t, err)
	assert.Contains(t, text, "## Losing data\n")
	assert.Contains(t, text, "| `pruned` | A \\| &lt;b> is lost. |\n")

	_, err = page("const (\nPruned Kind = \"pruned\"\n)")
	assert.ErrorContains(t, err, "Pruned needs")
	_, err = page("const (\n// A: a.\nA Kind = \"same\"\n// B: b.\nB Kind = \"same\"\n)")
	assert.ErrorContains(t, err, "B needs a string that no other kind has")
}
