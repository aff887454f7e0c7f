//go:build e2e

package failures

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
	"belay/e2e/operator/sample"
)

// Most cases upgrade from the installed version to the target. A few need the one before, or a fix.
const (
	earlier   = "0.9.0"
	installed = "1.0.0"
	target    = "1.1.0"
	fixed     = "1.1.1"
)

// Every chart has this ConfigMap, which shows the version in force without a pod.
const (
	settingsRef = "ConfigMap/settings"
	settings    = `apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels: {app.kubernetes.io/version: "{{ .Chart.AppVersion }}"}
data:
  version: "{{ .Chart.Version }}"
`
)

// bare is a chart without pods. Each of the templates becomes a file.
func bare(version string, templates ...string) chart.Chart {
	c := withSettings(chart.New(version), "")
	for i, template := range templates {
		c = c.With(fmt.Sprintf("templates/%d.yaml", i), template)
	}
	return c
}

// withSettings gives the settings one more line of data.
func withSettings(c chart.Chart, line string) chart.Chart {
	return c.With("templates/settings.yaml", settings+"  "+line)
}

// withCRD puts a CRD in crds/, where a chart needs it in order to bundle a custom resource.
func withCRD(c chart.Chart, crd chart.CRD) chart.Chart {
	return c.With("crds/widgets.yaml", crd.YAML())
}

func operator(version string, values ...string) chart.Chart {
	return withSettings(harness.Operator(version, values...), "")
}

// Values of the sample operator.
const (
	alphaOnly   = "crd: {versions: [v1alpha1], storage: v1alpha1}"
	alphaStored = "crd: {storage: v1alpha1}"
	stableOnly  = "crd: {versions: [v1]}"
	recreate    = "strategy: {type: Recreate}"
)

// canary gives up soon enough for a test of an operator that never answers.
// It queues behind the Widgets that exist, so the new operator has been through those when the short soak begins.
var canary = sample.Profile + "    timeout: 90s\n"

var (
	widgets = chart.CRD{}.YAML()
	gadgets = chart.CRD{Kind: "Gadget"}.YAML()
)

const gadgetCRD = "CustomResourceDefinition/gadgets.${GROUP}"

// versioned is a CRD with the same schema in each version. A star marks the storage version, and a dash one that is not served.
func versioned(names ...string) chart.CRD {
	var crd chart.CRD
	for _, name := range names {
		crd.Versions = append(crd.Versions, chart.Version{
			Name: strings.Trim(name, "*-"), Storage: strings.HasSuffix(name, "*"), Unserved: strings.HasSuffix(name, "-"),
		})
	}
	return crd
}

func custom(kind, version, name, spec string) string {
	return fmt.Sprintf("apiVersion: ${GROUP}/%s\nkind: %s\nmetadata:\n  name: %s\nspec: { %s }\n", version, kind, name, spec)
}

func widget(version, spec string) string { return custom("Widget", version, "w1", spec) }

func configMap(name, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata: { %s }\n", name, data)
}

func secret(name, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\ndata: { %s }\n", name, data)
}

var credentials = secret("credentials", "password: c2VzYW1l")

// withMetadata adds a line to the metadata of a manifest in block style.
func withMetadata(manifest, line string) string {
	return strings.Replace(manifest, "\nmetadata:\n", "\nmetadata:\n  "+line+"\n", 1)
}

func ownedBy(owner harness.Object, manifest string) string {
	return withMetadata(manifest, fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]",
		owner.Field("apiVersion"), owner.Field("kind"), owner.Field("metadata.name"), owner.UID()))
}

const keep = "annotations: {helm.sh/resource-policy: keep}"

// worker is a Deployment that does nothing.
const (
	workerRef = "Deployment/worker"
	worker    = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 1
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: worker
          image: ${IMAGE}:{{ .Chart.AppVersion }}
          args: [--operand]
`
)

// edited replaces pairs of strings in a manifest.
func edited(manifest string, pairs ...string) string {
	return strings.NewReplacer(pairs...).Replace(manifest)
}

var (
	unreadyWorker  = worker + "          readinessProbe: {tcpSocket: {port: 8080}}\n"
	crashingWorker = edited(unreadyWorker, "--operand", "--flaw=crash")
)

// broken adds a pod that never starts.
func broken(c chart.Chart) chart.Chart { return c.With("templates/broken.yaml", crashingWorker) }

// hookJob runs the sample operator's binary: with --help it succeeds.
func hookJob(event, argument string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: %s}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: "${IMAGE}:operand", args: [%s]}]
`, event, argument)
}

// inertWebhook has no rules, so nothing ever calls it.
const (
	inertWebhookRef = "ValidatingWebhookConfiguration/${NS}"
	inertWebhook    = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: ${NS}
webhooks:
  - name: widgets.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      url: https://webhook.example.test
`
)

// policy denies the updates, of the resources that rule selects, for which the CEL expression is false.
func policy(rule, expression string) (policy, binding string) {
	head := "apiVersion: admissionregistration.k8s.io/v1\nmetadata: {name: '${NS}'}\n"
	return head + fmt.Sprintf(`kind: ValidatingAdmissionPolicy
spec:
  matchConstraints:
    resourceRules: [{apiVersions: ["*"], operations: [UPDATE], %s}]
  validations: [{expression: %q, message: denied by the policy}]
`, rule, expression), head + "kind: ValidatingAdmissionPolicyBinding\nspec: {policyName: '${NS}', validationActions: [Deny]}\n"
}

const policyBindingRef = "ValidatingAdmissionPolicyBinding/${NS}"

// freeze has the API server deny every update of the rule's resources in the case's namespace, until thaw is called.
// The manifest is of one of them, and shows when that is in force.
func (s *scene) freeze(rule, manifest string) (thaw func()) {
	s.T.Helper()
	denial, binding := policy(rule, "request.namespace != '${NS}'")
	s.Create(denial)
	s.Create(binding)
	await := func(denied bool) {
		s.Await(func() error {
			if _, err := s.TryApply("probe", manifest, metav1.DryRunAll); apierrors.IsInvalid(err) != denied {
				return errors.Join(errors.New("the policy has not caught up"), err)
			}
			return nil
		})
	}
	await(true)
	return func() {
		s.Delete(policyBindingRef)
		await(false)
	}
}

// touch writes an object without changing its meaning, as any controller soon does.
func (s *scene) touch(ref string) {
	s.T.Helper()
	s.Patch(ref, "metadata: {labels: {touched: 'yes'}}")
}

// reconciled creates a Widget, and returns it once the sample operator has finished with it.
func (s *scene) reconciled(manifest string) harness.Object {
	s.T.Helper()
	ref := s.Create(manifest).Ref
	s.Await(func() error { return s.Has(ref, harness.ReadyStatus, "True") })
	return s.Get(ref)
}

// collectGarbage returns once the garbage collector has removed a new child of an owner that is gone.
func (s *scene) collectGarbage(owner harness.Object) {
	s.T.Helper()
	orphan := s.Create(ownedBy(owner, configMap("orphan", "")))
	s.Await(func() error { return s.Gone(orphan.Ref) })
}
