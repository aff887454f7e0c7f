package usage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/crd"
	"belay/internal/crd/shape"
	"belay/internal/kube"
	"belay/internal/record"
)

// Scanner visits every object of a CRD, perhaps from several goroutines.
type Scanner func(ctx context.Context, def *crd.CRD, visit func(*unstructured.Unstructured) error) error

// Survey is what a release's custom resources, values and workloads use.
type Survey struct {
	// Found holds the uses of each term that was looked for. Uses reads it.
	Found map[string][]Use
	Kinds []Kind
	// Unread says why some kinds could not be counted.
	Unread []string
}

// Uses returns how a term is used, the commonest way first.
func (s Survey) Uses(term Term) []Use { return s.Found[term.key()] }

func (t Term) key() string { return t.Name + "\n" + t.Value }

// Kind is one CRD's objects.
type Kind struct {
	Name     string
	Count    int
	Examples []string
	// Leaving lists the API versions in which the objects are stored or written, and which the target does not store.
	Leaving []string
}

// Take looks for the terms in all that a plan's release consists of and manages.
func Take(ctx context.Context, plan *record.Plan, scan Scanner, terms []Term) Survey {
	s, c := Survey{Found: map[string][]Use{}}, newCensus(terms)
	for i := range plan.From.CRDs {
		def, target := &plan.From.CRDs[i], &plan.From.CRDs[i]
		if at := slices.IndexFunc(plan.To.CRDs, func(other crd.CRD) bool { return other.Name == def.Name }); at >= 0 {
			target = &plan.To.CRDs[at]
		}
		if kind, err := c.countKind(ctx, def, target, scan); err != nil {
			s.Unread = append(s.Unread, fmt.Sprintf("%s: %v", def.Name, err))
		} else {
			s.Kinds = append(s.Kinds, kind)
		}
	}
	if values := plan.To.Revision.Values; plan.To.Revision.Name != "" {
		c.add(Values, Values, values)
	} else {
		c.add(Values, Values, plan.From.Revision.Values)
	}
	c.countWorkloads(plan)
	for term := range c.uses {
		s.Found[term.key()] = c.usesOf(term)
	}
	return s
}

func (c *census) countKind(ctx context.Context, def, target *crd.CRD, scan Scanner) (Kind, error) {
	kind := Kind{Name: def.Spec.Names.Kind}
	if spec, declared := crd.SchemaOf(target, crd.Storage(target)).Properties["spec"]; declared {
		c.declareSchema(kind.Name, "spec", &spec)
	}
	var mu sync.Mutex
	versions := map[string]bool{}
	err := scan(ctx, def, func(object *unstructured.Unstructured) error {
		name, writers := crd.ObjectRef(def, object), object.GetManagedFields()
		c.add(kind.Name, name, chosen(object))
		mu.Lock()
		defer mu.Unlock()
		kind.Count, kind.Examples = kind.Count+1, Sample(kind.Examples, name)
		for _, writer := range writers {
			versions[writer.APIVersion[strings.Index(writer.APIVersion, "/")+1:]] = true
		}
		return nil
	})
	for _, version := range def.Status.StoredVersions {
		versions[version] = true
	}
	delete(versions, crd.Storage(target))
	if kind.Count > 0 {
		kind.Leaving = slices.Sorted(maps.Keys(versions))
	}
	return kind, err
}

func (c *census) declareSchema(kind, path string, schema *shape.Schema) {
	for name, field := range schema.Properties {
		c.declare(kind, path+"."+name)
		c.declareSchema(kind, path+"."+name, &field)
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		c.declareSchema(kind, path+"[*]", schema.Items.Schema)
	}
}

// chosen is the part of an object that its users decide.
func chosen(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	metadata, _ := content["metadata"].(map[string]any)
	content["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	for _, key := range []string{"apiVersion", "kind", "status"} {
		delete(content, key)
	}
	return content
}

// countWorkloads counts the flags and variables that both versions get. One that the target's chart drops or adds is the chart's affair.
func (c *census) countWorkloads(plan *record.Plan) {
	installed := map[string]map[string]any{}
	for _, object := range plan.From.Objects {
		installed[kube.RefOf(object).Identity()] = switches(object)
	}
	for _, object := range plan.To.Objects {
		before, kept := installed[kube.RefOf(object).Identity()], switches(object)
		maps.DeleteFunc(kept, func(name string, _ any) bool { return before[name] == nil })
		if len(kept) > 0 {
			c.add(object.GetKind(), kube.RefOf(object).String(), kept)
		}
	}
}

// switches returns a workload's flags and environment variables, each with the words of its value.
func switches(object *unstructured.Unstructured) map[string]any {
	found := map[string]any{}
	add := func(name, value string) {
		words := []any{}
		for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(",=+ ", r) }) {
			words = append(words, word)
		}
		found[name] = words
	}
	pod, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "template", "spec")
	Walk("", "", pod, func(_, key string, value any) {
		switch value := value.(type) {
		case string:
			if name, setting, _ := strings.Cut(value, "="); (key == "args" || key == "command") && strings.HasPrefix(name, "-") {
				add(name, setting)
			}
		case map[string]any:
			if name, named := value["name"].(string); named && key == "env" {
				setting, _ := value["value"].(string)
				add(name, setting)
			}
		}
	})
	return found
}
