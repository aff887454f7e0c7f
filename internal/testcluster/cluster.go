// Package testcluster gives tests a real etcd, API server and controller manager on loopback. It needs no root.
// Garbage collection, namespace deletion, RBAC and the workload controllers are real. There is no node, so pods stay pending.
package testcluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// KubeconfigVariable names the kubeconfig of a running test cluster, which Shared then uses.
const KubeconfigVariable = "BELAY_TEST_KUBECONFIG"

// Cluster is an administrator's access to a test cluster.
type Cluster struct {
	// Kubeconfig is a file's path, for programs that a test starts.
	Kubeconfig string
	// Etcd is the URL of the cluster's store. The kubeconfig carries it as a cluster named "etcd".
	Etcd string

	config *rest.Config
}

// processServer keeps the server's pipes from being collected, which would end it.
var processServer *Server

var shared = sync.OnceValues(func() (cluster *Cluster, err error) {
	if path := os.Getenv(KubeconfigVariable); path != "" {
		return connect(path)
	}
	if processServer, err = Start(context.Background()); err != nil {
		return nil, err
	}
	return processServer.Cluster, nil
})

// Shared returns the cluster that BELAY_TEST_KUBECONFIG names, or else one that lasts as long as this test binary.
// Other tests use it at the same time, so take names from Namespace, Group and Name.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	cluster, err := shared()
	require.NoError(t, err)
	return cluster
}

// Private starts a cluster for this test alone, whose API server it may stop.
func Private(t testing.TB) *Server {
	t.Helper()
	server, err := Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return server
}

// Tool returns the path of a program of hack/tools.sh, such as "helm3", and installs it if it is lacking.
func Tool(t testing.TB, name string) string {
	t.Helper()
	dir, err := Tools(t.Context(), name)
	require.NoError(t, err)
	return filepath.Join(dir, name)
}

// Config returns a copy that the caller may change. It has no client-side rate limit.
func (c *Cluster) Config() *rest.Config { return rest.CopyConfig(c.config) }

func connect(kubeconfig string) (*Cluster, error) {
	file, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading the test cluster's kubeconfig: %w", err)
	}
	store, ok := file.Clusters[etcd]
	if !ok {
		return nil, fmt.Errorf("%s is not a test cluster's kubeconfig: it has no cluster named %q", kubeconfig, etcd)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kubeconfig, err)
	}
	config.QPS = -1
	return &Cluster{Kubeconfig: kubeconfig, Etcd: store.Server, config: config}, nil
}
