package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	tekton "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"belay/images"
)

// maxBundled is the most objects that Tekton's resolver takes from one bundle.
const maxBundled = 20

type bundled interface {
	metav1.Object
	GetObjectKind() schema.ObjectKind
}

func (r release) storeBundle(manifests string) error {
	objects, err := selfContained(manifests)
	if err != nil {
		return err
	}
	if len(objects) > maxBundled {
		return fmt.Errorf("a Tekton bundle holds at most %d Tasks and Pipelines, and there are %d", maxBundled, len(objects))
	}
	bundle := images.Empty()
	for _, object := range objects {
		object.SetNamespace("")
		content, err := json.Marshal(object)
		if err != nil {
			return err
		}
		layer, err := images.Layer(images.File{Path: object.GetName(), Mode: 0o644, Content: content})
		if err != nil {
			return err
		}
		kind := object.GetObjectKind().GroupVersionKind()
		bundle, err = mutate.Append(bundle, mutate.Addendum{Layer: layer, Annotations: map[string]string{
			"dev.tekton.image.apiVersion": kind.Version,
			"dev.tekton.image.kind":       strings.ToLower(kind.Kind),
			"dev.tekton.image.name":       object.GetName(),
		}})
		if err != nil {
			return err
		}
	}
	return r.writeLayout(r.path("tekton-bundle"), bundle)
}

// selfContained returns the Tasks and Pipelines in kustomize's output. Each Pipeline gets its Tasks embedded,
// since a reference by name would look in the cluster, and a bundle cannot name its own digest.
func selfContained(manifests string) ([]bundled, error) {
	tasks, err := decode[tekton.Task](manifests, "Task")
	if err != nil {
		return nil, err
	}
	pipelines, err := decode[tekton.Pipeline](manifests, "Pipeline")
	if err != nil {
		return nil, err
	}
	var objects []bundled
	for _, task := range tasks {
		objects = append(objects, task)
	}
	for _, pipeline := range pipelines {
		for _, calls := range [][]tekton.PipelineTask{pipeline.Spec.Tasks, pipeline.Spec.Finally} {
			for i, call := range calls {
				if call.TaskRef == nil {
					continue
				}
				at := slices.IndexFunc(tasks, func(task *tekton.Task) bool { return task.Name == call.TaskRef.Name })
				if at < 0 {
					return nil, fmt.Errorf("the Pipeline %s needs the Task %s, which is not in the release", pipeline.Name, call.TaskRef.Name)
				}
				calls[i].TaskRef, calls[i].TaskSpec = nil, embedded(tasks[at])
			}
		}
		objects = append(objects, pipeline)
	}
	return objects, nil
}

// embedded keeps the Task's annotations, which its pod inherits.
func embedded(task *tekton.Task) *tekton.EmbeddedTask {
	return &tekton.EmbeddedTask{Metadata: tekton.PipelineTaskMetadata{Annotations: task.Annotations}, TaskSpec: task.Spec}
}

func decode[T any](manifests, kind string) ([]*T, error) {
	var objects []*T
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		var meta metav1.TypeMeta
		if err := yaml.Unmarshal([]byte(document), &meta); err != nil {
			return nil, err
		}
		if meta.Kind != kind {
			continue
		}
		object := new(T)
		if err := yaml.UnmarshalStrict([]byte(document), object); err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}
