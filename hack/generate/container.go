package main

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"belay/images"
	"belay/internal/settings"
)

// A pod's request is the sum of its containers', and only one step works at a time, so they share these.
// There are no limits: killing an upgrade for its memory does more harm than the memory.
const (
	podMilliCPU  = 70
	podMebibytes = 280
)

// podFields are the settings that a pod knows of itself. The other engine's label reads as empty.
var podFields = map[string]string{
	"BELAY_HOME_NAMESPACE": "metadata.namespace",
	"BELAY_POD":            "metadata.name",
	"BELAY_PIPELINERUN":    "metadata.labels['tekton.dev/pipelineRun']",
	"BELAY_WORKFLOW":       "metadata.labels['workflows.argoproj.io/workflow']",
}

func podField(path string) *corev1.EnvVarSource {
	return &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}
}

// containers returns one for each step. The function spells a reference to a parameter in the engine's way.
func (t task) containers(reference func(parameter string) string, resultsFolder string) []corev1.Container {
	share := int64(len(t.steps))
	var containers []corev1.Container
	for _, step := range t.steps {
		containers = append(containers, corev1.Container{
			Name:    step.Name,
			Image:   images.Placeholder(step.Name),
			Command: []string{images.Command(step.Name)},
			Env:     t.environment(step, reference, resultsFolder),
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU:    *resource.NewMilliQuantity(podMilliCPU/share, resource.DecimalSI),
				corev1.ResourceMemory: *resource.NewQuantity(podMebibytes/share<<20, resource.BinarySI),
			}},
			VolumeMounts:    []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}},
			SecurityContext: restricted(),
		})
	}
	return containers
}

// environment gives each parameter a variable to itself, so that its text never reaches a command line or another setting.
// Kubernetes expands $(NAME) in a value from the variables before it: never put a Secret here.
func (t task) environment(step settings.Step, reference func(parameter string) string, resultsFolder string) []corev1.EnvVar {
	var env []corev1.EnvVar
	for _, setting := range step.List() {
		variable := corev1.EnvVar{Name: setting.Variable}
		value, fixed := t.fixed[setting.Parameter]
		switch {
		case setting.Variable == "BELAY_POD" && len(t.steps) == 1:
			continue
		case podFields[setting.Variable] != "":
			variable.ValueFrom = podField(podFields[setting.Variable])
		case setting.Variable == "BELAY_RESULTS":
			variable.Value = resultsFolder
		case setting.Parameter == "", fixed && value == "":
			continue
		case fixed:
			variable.Value = value
		default:
			variable.Value = reference(setting.Parameter)
		}
		env = append(env, variable)
	}
	return env
}

// restricted meets the Pod Security level of that name, and makes the root read-only too.
func restricted() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		RunAsUser:                new(int64(images.User)),
		RunAsGroup:               new(int64(images.User)),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}
