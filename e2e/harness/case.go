// Package harness drives Belay's binaries and the real Helm and kubectl against a cluster with a node.
//
// It needs KUBECONFIG and REGISTRY, helm3, helm4 and kubectl on PATH, and the steps in bin/. Each Case has a
// namespace and an API group of its own, so that cases run side by side. In all YAML that a Case is given,
// ${NS}, ${GROUP}, ${REGISTRY} and ${IMAGE} (the sample operator's repository) are filled in.
package harness

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"belay/e2e/operator/sample"
)

// Patience bounds each wait. It is long, since many cases share few cores.
const Patience = 4 * time.Minute

// Case is one test's share of the cluster.
type Case struct {
	T         testing.TB
	Namespace string
	Group     string
	Release   string
	Registry  string
	// Image is the sample operator's repository.
	Image string
	// HelmCLI is helm3, which applies on the client, or helm4, the default, which applies on the server.
	HelmCLI string
	// Env is given to every step, under the step's own.
	Env Env

	Config   *rest.Config
	Client   dynamic.Interface
	metadata metadata.Interface
	// home holds the caches of Helm and kubectl.
	home string
}

var image = sync.OnceValues(func() (string, error) {
	return sample.PushImage(context.Background(), os.Getenv("REGISTRY"))
})

// New makes a namespace. After the test it removes that, and everything else whose name contains the namespace's.
func New(t testing.TB) *Case {
	t.Helper()
	kubeconfig, registry := os.Getenv("KUBECONFIG"), os.Getenv("REGISTRY")
	require.True(t, kubeconfig != "" && registry != "", "these tests need KUBECONFIG and REGISTRY: run them with make e2e")
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	repository, err := image()
	require.NoError(t, err)

	name := "case-" + unique()
	c := &Case{
		T: t, Namespace: name, Group: name + "." + sample.Group, Release: "widget", Registry: registry, Image: repository, HelmCLI: "helm4",
		Config: config, Client: dynamic.NewForConfigOrDie(config), metadata: metadata.NewForConfigOrDie(config), home: t.TempDir(),
	}
	c.Env = Env{
		"BELAY_RELEASE":    c.Release,
		"BELAY_NAMESPACE":  name,
		"BELAY_PLAIN_HTTP": "true",
		"BELAY_SOAK":       "2s",
		"BELAY_TIMEOUT":    Patience.String(),
	}
	c.NewRun()
	t.Cleanup(c.cleanUp)
	c.Create("{apiVersion: v1, kind: Namespace, metadata: {name: '${NS}'}}")
	return c
}

func unique() string { return strings.ToLower(rand.Text()[:8]) }

// Expand fills in the placeholders.
func (c *Case) Expand(text string) string {
	return strings.NewReplacer("${NS}", c.Namespace, "${GROUP}", c.Group, "${REGISTRY}", c.Registry, "${IMAGE}", c.Image).Replace(text)
}

// File writes expanded text to a new file, and returns its path.
func (c *Case) File(name, text string) string {
	c.T.Helper()
	path := filepath.Join(c.T.TempDir(), name)
	require.NoError(c.T, os.WriteFile(path, []byte(c.Expand(text)), 0o600))
	return path
}

// Profile writes a profile from pieces of YAML, and returns its path. In sample.Profile it fills in the case's group.
func (c *Case) Profile(pieces ...string) string {
	c.T.Helper()
	text := strings.Join(pieces, "\n")
	return c.File("profile.yaml", strings.ReplaceAll(text, "apiVersion: "+sample.Group+"/", "apiVersion: ${GROUP}/"))
}

// Eventually returns nil as soon as check does, or else check's last error after Patience.
func (c *Case) Eventually(check func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// Await ends the test unless check passes in time.
func (c *Case) Await(check func() error) {
	c.T.Helper()
	require.NoError(c.T, c.Eventually(check))
}

// Full says whether BELAY_E2E_FULL asks for every case, however slow.
func Full() bool { return os.Getenv("BELAY_E2E_FULL") == "1" }

// Sample skips all but a share of the tests that call it, chosen by BELAY_E2E_SEED. BELAY_E2E_FULL=1 runs them all.
func Sample(t testing.TB, share float64) {
	t.Helper()
	sum := sha256.Sum256([]byte(os.Getenv("BELAY_E2E_SEED") + "/" + t.Name()))
	if !Full() && float64(binary.BigEndian.Uint32(sum[:])) >= share*math.MaxUint32 {
		t.Skip("not in this seed's sample; BELAY_E2E_FULL=1 runs every case")
	}
}
