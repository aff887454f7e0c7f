package crd

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/kube"
)

const (
	// agreeingAnswers is how many discovery requests in a row must show a change, since a proxy may spread them over API servers.
	agreeingAnswers = 5
	// peerGrace is twice what Kubernetes itself allows for other API servers to learn of a CRD.
	peerGrace = 10 * time.Second
	// longestRequest is the API server's own limit.
	longestRequest = time.Minute
)

func (s *session) within(ctx context.Context, what string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.Timeout, fmt.Errorf("waited %s for %s", s.Timeout, what))
}

func (s *session) awaitEstablished(ctx context.Context, name string) error {
	ctx, cancel := s.within(ctx, "it to be established")
	defer cancel()
	var live *CRD
	err := s.crds.Await(ctx, kube.Named(name), func(found []*CRD) (bool, error) {
		if len(found) == 0 {
			return false, nil
		}
		live = found[0]
		if names := apihelpers.FindCRDCondition(live, apiextensionsv1.NamesAccepted); names != nil && names.Status == apiextensionsv1.ConditionFalse {
			return false, fmt.Errorf("its names are not accepted: %s", names.Message)
		}
		return apihelpers.IsCRDConditionTrue(live, apiextensionsv1.Established), nil
	})
	if err != nil {
		return err
	}
	s.saw(live)
	return s.awaitServed(ctx, live)
}

// awaitServed waits until discovery shows the CRD's served versions and storage version. Discovery cannot be watched.
func (s *session) awaitServed(ctx context.Context, def *CRD) error {
	ctx, cancel := s.within(ctx, "the API server to serve it as written")
	defer cancel()
	for agreed, pause := 0, 10*time.Millisecond; agreed < agreeingAnswers; {
		shown, err := s.discoveryShows(ctx, def)
		if err != nil {
			return err
		}
		if shown {
			agreed++
			continue
		}
		if err := kube.Pause(ctx, pause); err != nil {
			return err
		}
		agreed, pause = 0, min(2*pause, 500*time.Millisecond)
	}
	return nil
}

func (s *session) discoveryShows(ctx context.Context, def *CRD) (bool, error) {
	// This is how discovery names the version that the answering API server stores.
	sum := sha256.Sum256([]byte(path.Join(def.Spec.Group, Storage(def), def.Spec.Names.Kind)))
	hash := base64.StdEncoding.EncodeToString(sum[:8])
	for _, version := range def.Spec.Versions {
		list, err := s.discover(ctx, path.Join("/apis", def.Spec.Group, version.Name))
		if err != nil {
			return false, err
		}
		at := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == def.Spec.Names.Plural })
		if version.Served != (at >= 0) || at >= 0 && !slices.Contains([]string{hash, ""}, list.APIResources[at].StorageVersionHash) {
			return false, nil
		}
	}
	return true, nil
}

// discover returns an empty list for a version that is not served.
func (s *session) discover(ctx context.Context, at string) (metav1.APIResourceList, error) {
	shared, err, _ := s.discovery.Do(at, func() (any, error) {
		var list metav1.APIResourceList
		body, err := s.client.Do(ctx, kube.Request{Path: at})
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		return list, err
	})
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return shared.(metav1.APIResourceList), err
}

// awaitPeers gives API servers that Belay cannot ask the time to learn of a storage version. One that had not
// could store an object in the old version again after it was rewritten.
func (s *session) awaitPeers(ctx context.Context) error {
	leases := kube.For[metav1.PartialObjectMetadata](s.client, kube.Leases, metav1.NamespaceSystem)
	servers, err := leases.List(ctx, kube.Selection{Labels: "apiserver.kubernetes.io/identity=kube-apiserver"})
	if err == nil && len(servers) == 1 {
		return nil
	}
	slog.Info(fmt.Sprintf("Waiting %s, since other API servers may learn of a storage version late", peerGrace))
	return kube.Pause(ctx, peerGrace)
}

func (s *session) awaitEndpoints(ctx context.Context, service *apiextensionsv1.ServiceReference) error {
	ctx, cancel := s.within(ctx, fmt.Sprintf("a ready pod behind the conversion Service %s/%s", service.Namespace, service.Name))
	defer cancel()
	live, err := kube.For[corev1.Service](s.client, kube.Services, service.Namespace).Find(ctx, service.Name)
	if err != nil || live != nil && live.Spec.Type == corev1.ServiceTypeExternalName {
		return err
	}
	endpoints := kube.For[discoveryv1.EndpointSlice](s.client, kube.EndpointSlices, service.Namespace)
	return endpoints.Await(ctx, kube.Selection{Labels: discoveryv1.LabelServiceName + "=" + service.Name}, func(all []*discoveryv1.EndpointSlice) (bool, error) {
		return slices.ContainsFunc(all, func(slice *discoveryv1.EndpointSlice) bool {
			return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready })
		}), nil
	})
}

func awaitClosed(ctx context.Context, closed <-chan struct{}, atMost time.Duration) {
	select {
	case <-ctx.Done():
	case <-closed:
	case <-time.After(atMost):
	}
}
