package harness

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

// Account makes a user who has only the given RBAC rules, a YAML list, and returns the path of that user's kubeconfig.
func (c *Case) Account(rules string) string {
	c.T.Helper()
	user := c.Namespace + "-" + unique()
	head := "apiVersion: rbac.authorization.k8s.io/v1\nmetadata: {name: " + user + "}\n"
	c.Create(head + "kind: ClusterRole\nrules: " + rules)
	c.Create(head + "kind: ClusterRoleBinding\nroleRef: {kind: ClusterRole, name: " + user + "}\nsubjects: [{kind: User, name: " + user + "}]")

	config, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	require.NoError(c.T, err)
	require.NoError(c.T, clientcmd.ResolveLocalPaths(config))
	for _, credentials := range config.AuthInfos {
		credentials.Impersonate = user
	}
	path := filepath.Join(c.T.TempDir(), "kubeconfig")
	require.NoError(c.T, clientcmd.WriteToFile(*config, path))
	return path
}
