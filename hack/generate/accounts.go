package main

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/rollout/launch"
	"belay/internal/settings"
)

const (
	homeNamespace   = "belay"
	readerNamespace = settings.ReadOnlyNamespace
	upgraderAccount = "belay"
	readerAccount   = "belay-reader"
)

func accountManifests() []manifest {
	accounts := slices.Concat(upgrader(), reader(), advisor())
	executor := func(account string) []object {
		return role(homeNamespace, account+"-executor", account, rule("argoproj.io", []string{"workflowtaskresults"}, "create", "patch"))
	}
	return []manifest{
		file("pipelines", "tekton", "accounts", accounts...),
		file("pipelines", "argo", "accounts", slices.Concat(accounts, executor(readerAccount), executor(launch.AdvisorAccount))...),
	}
}

// upgrader may do anything: a chart can hold any kind of object, ClusterRoles included.
func upgrader() []object {
	return []object{
		namespace(homeNamespace),
		serviceAccount(upgraderAccount),
		clusterRole(upgraderAccount, rule("*", []string{"*"}, "*")),
		clusterRoleBinding(upgraderAccount),
	}
}

// reader lists everything, but may not get everything: that verb on every resource would open pods/exec and nodes/proxy.
func reader() []object {
	reads := clusterRole("belay-reader-built-in",
		rule("*", []string{"*"}, "list", "watch"),
		rule("", []string{
			"configmaps", "endpoints", "events", "limitranges", "namespaces", "nodes", "persistentvolumeclaims", "persistentvolumes",
			"pods", "pods/log", "podtemplates", "replicationcontrollers", "resourcequotas", "secrets", "serviceaccounts", "services",
		}, "get"),
		rbacv1.PolicyRule{Resources: []string{"*"}, Verbs: []string{"get"}, APIGroups: []string{
			"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "apps", "autoscaling", "batch",
			"certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io",
			"networking.k8s.io", "node.k8s.io", "policy", "rbac.authorization.k8s.io", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io",
		}},
	)
	reads.Labels["belay/aggregate-to-reader"] = "true"
	aggregate := clusterRole(readerAccount)
	aggregate.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{
		{MatchLabels: map[string]string{"belay/aggregate-to-reader": "true"}},
		{MatchLabels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
	}}
	writes := []string{"create", "update", "patch", "delete"}
	return append(
		[]object{namespace(readerNamespace), serviceAccount(readerAccount), reads, aggregate, clusterRoleBinding(readerAccount)},
		role(readerNamespace, readerAccount, readerAccount,
			rule("", []string{"secrets", "events"}, writes...),
			rule("coordination.k8s.io", []string{"leases"}, writes...),
		)...,
	)
}

// advisor has no right outside its own namespace. A rollout hands over there what review and replan need.
func advisor() []object {
	return append(
		[]object{namespace(settings.AdviceNamespace), serviceAccount(launch.AdvisorAccount)},
		role(settings.AdviceNamespace, launch.AdvisorAccount, launch.AdvisorAccount,
			rule("", []string{"secrets"}, "get", "list", "watch", "create", "update", "delete"),
		)...,
	)
}

// namespace leaves enforcement to its owner, since Tekton's own containers pass only when Tekton is set up for it.
func namespace(name string) *corev1.Namespace {
	meta := objectMeta(name)
	meta.Labels["pod-security.kubernetes.io/audit"] = "restricted"
	return &corev1.Namespace{TypeMeta: typeMeta(corev1.SchemeGroupVersion, "Namespace"), ObjectMeta: meta}
}

func serviceAccount(name string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{TypeMeta: typeMeta(corev1.SchemeGroupVersion, "ServiceAccount"), ObjectMeta: objectMeta(name)}
}

func rule(group string, resources []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: verbs}
}

func clusterRole(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{TypeMeta: typeMeta(rbacv1.SchemeGroupVersion, "ClusterRole"), ObjectMeta: objectMeta(name), Rules: rules}
}

// clusterRoleBinding gives an account the ClusterRole of the same name.
func clusterRoleBinding(account string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		TypeMeta:   typeMeta(rbacv1.SchemeGroupVersion, "ClusterRoleBinding"),
		ObjectMeta: objectMeta(account),
		Subjects:   subjects(account),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: account},
	}
}

// role returns a Role and its binding to the account.
func role(namespace, name, account string, rules ...rbacv1.PolicyRule) []object {
	meta := objectMeta(name)
	meta.Namespace = namespace
	return []object{
		&rbacv1.Role{TypeMeta: typeMeta(rbacv1.SchemeGroupVersion, "Role"), ObjectMeta: meta, Rules: rules},
		&rbacv1.RoleBinding{
			TypeMeta:   typeMeta(rbacv1.SchemeGroupVersion, "RoleBinding"),
			ObjectMeta: meta,
			Subjects:   subjects(account),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		},
	}
}

func subjects(account string) []rbacv1.Subject {
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: account, Namespace: homeNamespace}}
}
