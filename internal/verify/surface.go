package verify

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"belay/internal/finding"
	"belay/internal/kube"
	"belay/internal/workload"
)

const (
	hastyTimeout = 3 * time.Second
	// probeTimeout is a little over the longest that the API server waits for a webhook.
	probeTimeout = 35 * time.Second
)

// surface is what the operator adds to the cluster's API.
type surface struct {
	client      *kube.Client
	subject     Subject
	crds        []crd
	webhooks    []workload.Webhook
	apiServices []*apiService
}

type apiService struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Group   string                  `json:"group"`
		Version string                  `json:"version"`
		Service *corev1.ObjectReference `json:"service"`
	} `json:"spec"`
}

// outcome is what one probe saw: evidence, or a fault.
type outcome struct {
	evidence string
	fault    *finding.Finding
}

type outcomes []outcome

func failure(kind finding.Kind, object string, err error, fix string) outcome {
	return outcome{fault: new(finding.Block(kind, object, object, err.Error(), fix))}
}

func (all outcomes) failed() (faults []finding.Finding) {
	for _, o := range all {
		if o.fault != nil {
			faults = append(faults, *o.fault)
		}
	}
	return faults
}

func (all outcomes) evidence() (lines []string) {
	for _, o := range all {
		if o.evidence != "" {
			lines = append(lines, o.evidence)
		}
	}
	return lines
}

// mapSurface finds the webhooks and APIServices that the release holds, or that call one of its Services, now or earlier.
func mapSurface(ctx context.Context, c *kube.Client, s Subject, crds []crd, earlier []kube.Ref) (surface, error) {
	mapped := surface{client: c.WithPatience(0), subject: s, crds: crds}
	ours, err := belongings(ctx, c, s, earlier)
	if err != nil {
		return mapped, err
	}
	if mapped.webhooks, err = workload.Webhooks(ctx, c); err != nil {
		return mapped, err
	}
	mapped.webhooks = slices.DeleteFunc(mapped.webhooks, func(w workload.Webhook) bool {
		return len(w.Rules) == 0 || !ours[w.Configuration.Identity()] && !ours[w.Service().Identity()]
	})
	if mapped.apiServices, err = kube.For[apiService](c, kube.APIServices, "").List(ctx, kube.Selection{Labels: "!kube-aggregator.kubernetes.io/automanaged"}); err != nil {
		return mapped, fmt.Errorf("listing APIServices: %w", err)
	}
	mapped.apiServices = slices.DeleteFunc(mapped.apiServices, func(api *apiService) bool {
		return api.Spec.Service == nil || !ours[api.ref().Identity()] && !ours[api.service().Identity()]
	})
	return mapped, nil
}

// belongings returns the identities of the release's objects, and of the Services that its operator made for itself.
func belongings(ctx context.Context, c *kube.Client, s Subject, earlier []kube.Ref) (map[string]bool, error) {
	ours := map[string]bool{}
	for _, object := range s.Objects {
		ours[kube.RefOf(object).Identity()] = true
	}
	for _, ref := range earlier {
		ours[ref.Identity()] = true
	}
	states, err := workload.Observe(ctx, c, s.Objects)
	if err != nil {
		return nil, err
	}
	listed := map[string]bool{}
	for _, state := range states {
		namespace := state.Ref.Namespace
		if listed[namespace] {
			continue
		}
		listed[namespace] = true
		err := kube.For[corev1.Service](c, kube.Services, namespace).Each(ctx, kube.Selection{}, func(service *corev1.Service) error {
			if slices.ContainsFunc(states, func(s workload.State) bool { return s.Serves(service) }) {
				ours[workload.ServiceRef(namespace, service.Name).Identity()] = true
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("listing Services: %w", err)
		}
	}
	return ours, nil
}

func (api *apiService) ref() kube.Ref {
	return kube.Ref{APIVersion: kube.APIServices.GroupVersion().String(), Kind: "APIService", Name: api.Name}
}

func (api *apiService) service() kube.Ref {
	return workload.ServiceRef(api.Spec.Service.Namespace, api.Spec.Service.Name)
}

func (s surface) services() []kube.Ref {
	var refs []kube.Ref
	for _, webhook := range s.webhooks {
		refs = append(refs, webhook.Service())
	}
	for _, api := range s.apiServices {
		refs = append(refs, api.service())
	}
	slices.SortFunc(refs, func(a, b kube.Ref) int { return cmp.Compare(a.String(), b.String()) })
	return slices.DeleteFunc(slices.Compact(refs), func(ref kube.Ref) bool { return ref.Name == "" })
}

// probe tries everything once.
func (s surface) probe(ctx context.Context) outcomes {
	var probes []func(context.Context) outcome
	for _, definition := range s.crds {
		for _, version := range definition.served() {
			probes = append(probes, func(ctx context.Context) outcome { return s.lists(ctx, definition.resource(version)) })
		}
	}
	versions := len(probes)
	for _, api := range s.apiServices {
		probes = append(probes, func(ctx context.Context) outcome { return s.answers(ctx, api) })
	}
	for _, webhook := range s.webhooks {
		probes = append(probes, func(ctx context.Context) outcome { return s.admits(ctx, webhook) })
	}
	seen := make(outcomes, len(probes))
	var running errgroup.Group
	running.SetLimit(concurrency)
	for i, probe := range probes {
		running.Go(func() error {
			seen[i] = hastyThenPatient(ctx, probe)
			return nil
		})
	}
	_ = running.Wait() // The probes return outcomes, never errors.
	if versions > 0 {
		seen = append(seen, outcome{evidence: fmt.Sprintf("%d of the CRDs' %d served versions list", versions-len(seen[:versions].failed()), versions)})
	}
	return seen
}

// hastyThenPatient does not wait out a first request that went to a pod which has just gone, and will never be answered.
func hastyThenPatient(ctx context.Context, probe func(context.Context) outcome) outcome {
	hasty, cancel := context.WithTimeout(ctx, hastyTimeout)
	defer cancel()
	if seen := probe(hasty); hasty.Err() == nil {
		return seen
	}
	patient, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return probe(patient)
}

// lists asks for one page, which passes real objects through the conversion.
func (s surface) lists(ctx context.Context, resource schema.GroupVersionResource) outcome {
	_, err := s.client.Do(ctx, kube.Request{
		Path:   kube.For[metav1.PartialObjectMetadata](s.client, resource, "").Path(),
		Query:  url.Values{"limit": {"50"}},
		Accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
	})
	if err != nil {
		return failure(finding.VersionUnlisted, resource.GroupResource().String()+"/"+resource.Version,
			fmt.Errorf("it cannot be listed: %w", err), "Check the CRD's conversion webhook: its Service, its caBundle and its log.")
	}
	return outcome{}
}

func (s surface) answers(ctx context.Context, api *apiService) outcome {
	if _, err := s.client.Do(ctx, kube.Request{Path: path.Join("/apis", api.Spec.Group, api.Spec.Version)}); err != nil {
		return failure(finding.APIServiceDown, api.ref().String(),
			fmt.Errorf("it does not answer: %w", err), "Check the APIService's conditions, and the pods behind "+api.service().String()+".")
	}
	return outcome{evidence: api.ref().String() + " answers"}
}
