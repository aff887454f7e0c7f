package harness

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"
)

// Account makes a user who has only the given RBAC rules, a YAML list, and returns the path of that user's kubeconfig.
func (c *Case) Account(rules string) string {
	c.T.Helper()
	user := c.Namespace + "-" + unique()
	var granted []rbacv1.PolicyRule
	require.NoError(c.T, yaml.UnmarshalStrict([]byte(c.Expand(rules)), &granted))
	// The authorizer learns of a role from a watch. A right that serves nothing else shows when it has.
	marked, err := json.Marshal(append(granted, rbacv1.PolicyRule{NonResourceURLs: []string{"/" + user}, Verbs: []string{"get"}}))
	require.NoError(c.T, err)
	head := "apiVersion: rbac.authorization.k8s.io/v1\nmetadata: {name: " + user + "}\n"
	c.Create(head + "kind: ClusterRole\nrules: " + string(marked))
	c.Create(head + "kind: ClusterRoleBinding\nroleRef: {kind: ClusterRole, name: " + user + "}\nsubjects: [{kind: User, name: " + user + "}]")
	c.Await(func() error { return c.Command("kubectl", "auth", "can-i", "get", "/"+user, "--as", user).Run() })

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
