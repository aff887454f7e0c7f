package testcluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"

	// patience is generous, since tests share their machine with compilers.
	patience     = 5 * time.Minute
	pollInterval = 100 * time.Millisecond
)

// Server is a cluster that this process started, and that ends with it at the latest.
type Server struct {
	*Cluster

	dir, tools string
	apiPort    string
	running    map[string]*process
	janitor    *process
}

// Start starts a cluster, and returns once its controllers are at work. Tests use Shared or Private instead.
func Start(ctx context.Context) (*Server, error) {
	tools, err := Tools(ctx, apiServer, controllerManager, etcd)
	if err != nil {
		return nil, err
	}
	s := &Server{tools: tools, running: map[string]*process{}}
	if s.dir, err = os.MkdirTemp("", "belay-testcluster-"); err != nil {
		return nil, err
	}
	if s.janitor, err = spawn(nil, removeWhenOrphaned, s.dir); err != nil {
		return nil, err
	}
	if err := s.boot(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Stop ends the cluster and removes its files.
func (s *Server) Stop() {
	for name := range s.running {
		s.kill(name)
	}
	s.janitor.stop()
}

// StopAPIServer kills the API server without warning. Its data stays.
func (s *Server) StopAPIServer() { s.kill(apiServer) }

// StartAPIServer starts the API server, always at the same address, and waits until it is ready.
func (s *Server) StartAPIServer(ctx context.Context) error {
	err := s.launch(apiServer,
		"--etcd-servers="+s.Etcd, "--bind-address=127.0.0.1", "--secure-port="+s.apiPort,
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file="+s.path("api.crt"), "--tls-private-key-file="+s.path("api.key"),
		"--token-auth-file="+s.path("tokens.csv"), "--authorization-mode=RBAC", "--allow-privileged",
		"--service-account-key-file="+s.path("accounts.key"), "--service-account-signing-key-file="+s.path("accounts.key"),
		"--service-account-issuer=https://kubernetes.default.svc")
	if err != nil {
		return err
	}
	return s.await(ctx, apiServer, "/readyz")
}

// RestartAPIServer kills the API server, which drops every connection and watch, and starts it again.
func (s *Server) RestartAPIServer(ctx context.Context) error {
	s.StopAPIServer()
	return s.StartAPIServer(ctx)
}

func (s *Server) boot(ctx context.Context) error {
	ports, err := FreePorts(3)
	if err != nil {
		return err
	}
	s.apiPort = ports[0]
	clients, peers := "http://127.0.0.1:"+ports[1], "http://127.0.0.1:"+ports[2]
	if err := s.writeCredentials(clients); err != nil {
		return err
	}
	if s.Cluster, err = connect(s.path("kubeconfig")); err != nil {
		return err
	}
	err = s.launch(etcd, "--data-dir="+s.path("data"), "--unsafe-no-fsync", "--quota-backend-bytes=8000000000", "--log-level=warn",
		"--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers)
	if err != nil {
		return err
	}
	if err := s.StartAPIServer(ctx); err != nil {
		return err
	}
	err = s.launch(controllerManager, "--kubeconfig="+s.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--service-account-private-key-file="+s.path("accounts.key"), "--root-ca-file="+s.path("api.crt"),
		"--kube-api-qps=500", "--kube-api-burst=1000")
	if err != nil {
		return err
	}
	return s.await(ctx, controllerManager, "/api/v1/namespaces/default/serviceaccounts/default")
}

func (s *Server) writeCredentials(etcdURL string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return err
	}
	accountsKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	return errors.Join(
		os.WriteFile(s.path("api.crt"), certificate, 0o600),
		os.WriteFile(s.path("api.key"), key, 0o600),
		os.WriteFile(s.path("accounts.key"), accountsKey, 0o600),
		os.WriteFile(s.path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters: map[string]*clientcmdapi.Cluster{
				"test": {Server: "https://127.0.0.1:" + s.apiPort, CertificateAuthorityData: certificate},
				etcd:   {Server: etcdURL},
			},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "admin"}},
			CurrentContext: "test",
		}, s.path("kubeconfig")))
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) launch(name string, args ...string) error {
	log, err := os.Create(s.path(name + ".log"))
	if err != nil {
		return err
	}
	p, err := spawn(log, serveUntilOrphaned, slices.Insert(args, 0, filepath.Join(s.tools, name))...)
	if err == nil {
		s.running[name] = p
	}
	return errors.Join(err, log.Close())
}

func (s *Server) kill(name string) {
	if p := s.running[name]; p != nil {
		p.stop()
		delete(s.running, name)
	}
}

// await waits until the API server answers path with 200, and fails with the end of the program's log.
func (s *Server) await(ctx context.Context, program, path string) error {
	client, err := rest.HTTPClientFor(s.Config())
	if err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(ctx context.Context) (bool, error) {
		select {
		case <-s.running[program].exited:
			return false, errors.New("it exited")
		default:
			return answers(ctx, client, s.config.Host+path), nil
		}
	})
	if err != nil {
		log, _ := os.ReadFile(s.path(program + ".log"))
		return fmt.Errorf("%s did not become ready: %w\n%s", program, err, log[max(0, len(log)-2000):])
	}
	return nil
}

func answers(ctx context.Context, client *http.Client, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	_, err = io.Copy(io.Discard, response.Body)
	return errors.Join(err, response.Body.Close()) == nil && response.StatusCode == http.StatusOK
}
