package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"belay/internal/fault"
	"belay/internal/kube"
)

// Ledger is a release's history: Helm's own Secrets, or for plain manifests Belay's inventory in the same format.
type Ledger struct {
	client     *kube.Client
	id         ID
	namespace  string
	prefix     string
	secretType corev1.SecretType
	selector   map[string]string
}

// Entry is a revision without its content.
type Entry struct {
	Number   int
	Status   Status
	Modified time.Time
	// Run is the Belay run that wrote it, if one did.
	Run    string
	labels map[string]string
}

// History holds a release's entries, oldest first.
type History []Entry

// Head returns the newest entry, or the zero entry if there is none.
func (h History) Head() Entry {
	if len(h) == 0 {
		return Entry{}
	}
	return h[len(h)-1]
}

// Deployed returns the newest entry that is deployed.
func (h History) Deployed() (Entry, bool) {
	for _, entry := range slices.Backward(h) {
		if entry.Status == Deployed {
			return entry, true
		}
	}
	return Entry{}, false
}

// OpenLedger returns the ledger of a release. An inventory lives in the record namespace.
func OpenLedger(c *kube.Client, id ID, recordNamespace string) Ledger {
	if id.Manifests {
		return Ledger{c, id, recordNamespace, "belay-inventory-" + id.Key(), "belay/inventory", map[string]string{"belay/inventory": id.Key()}}
	}
	return Ledger{c, id, id.Namespace, "sh.helm.release.v1." + id.Name, "helm.sh/release.v1", map[string]string{"owner": "helm", "name": id.Name}}
}

// Ref names the Secret of a revision.
func (l Ledger) Ref(number int) kube.Ref {
	return kube.Ref{APIVersion: "v1", Kind: "Secret", Namespace: l.namespace, Name: l.prefix + ".v" + strconv.Itoa(number)}
}

// History lists the revisions.
func (l Ledger) History(ctx context.Context) (History, error) {
	selection := kube.Selection{Labels: metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: l.selector})}
	secrets, err := kube.For[metav1.PartialObjectMetadata](l.client, kube.Secrets, l.namespace).List(ctx, selection)
	if err != nil {
		return nil, fmt.Errorf("reading the history of release %s: %w", l.id, err)
	}
	var history History
	for _, secret := range secrets {
		number, err := strconv.Atoi(secret.Labels["version"])
		if err != nil {
			return nil, fmt.Errorf("the Secret %s/%s has no revision number: %w", secret.Namespace, secret.Name, err)
		}
		entry := Entry{number, Status(secret.Labels["status"]), secret.CreationTimestamp.Time, secret.Annotations[kube.RunAnnotation], secret.Labels}
		if seconds, err := strconv.ParseInt(secret.Labels["modifiedAt"], 10, 64); err == nil {
			entry.Modified = time.Unix(seconds, 0)
		}
		history = append(history, entry)
	}
	slices.SortFunc(history, func(a, b Entry) int { return a.Number - b.Number })
	return history, nil
}

// Load reads one revision.
func (l Ledger) Load(ctx context.Context, number int) (*Revision, error) {
	secret, err := l.secrets().Get(ctx, l.Ref(number).Name)
	if err != nil {
		return nil, fmt.Errorf("reading revision %d of release %s: %w", number, l.id, err)
	}
	return Decode(secret)
}

// Decode reads the revision that a Secret holds.
func Decode(secret *corev1.Secret) (*Revision, error) {
	revision, err := decode[Revision](secret.Data[dataKey])
	if err != nil {
		return nil, fmt.Errorf("the Secret %s/%s holds no readable revision: %w", secret.Namespace, secret.Name, err)
	}
	return revision, nil
}

// Append stores a revision under its number, once per run. It fails if anyone else has taken that number.
func (l Ledger) Append(ctx context.Context, revision Revision, run string, w kube.Write) error {
	revision.Info.LastDeployed = time.Now().Format(time.RFC3339Nano)
	data, err := encode(revision)
	if err != nil {
		return err
	}
	if len(data) > corev1.MaxSecretSize {
		return fault.BadInput("the release's record would take %d KiB, and a Secret holds %d KiB", len(data)>>10, corev1.MaxSecretSize>>10)
	}
	return l.client.Settle(ctx, func(ctx context.Context) error {
		history, err := l.History(ctx)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(history, func(e Entry) bool { return e.Number == revision.Number && e.Run == run }) {
			return nil
		}
		if head := history.Head(); head.Number >= revision.Number {
			return fmt.Errorf("someone else wrote revision %d of release %s meanwhile", head.Number, l.id)
		}
		// Helm carries the labels that a user gave the release from one revision to the next.
		labels := map[string]string{}
		maps.Copy(labels, history.Head().labels)
		maps.Copy(labels, l.selector)
		delete(labels, "modifiedAt")
		labels["version"], labels["status"], labels["createdAt"] = strconv.Itoa(revision.Number), string(revision.Info.Status), now()
		_, err = l.secrets().Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: l.Ref(revision.Number).Name, Labels: labels, Annotations: map[string]string{kube.RunAnnotation: run}},
			Type:       l.secretType,
			Data:       map[string][]byte{dataKey: data},
		}, w)
		return err
	})
}

// SetStatus changes a revision's status, and its description unless that is empty. All else in it is kept.
func (l Ledger) SetStatus(ctx context.Context, number int, status Status, description string, w kube.Write) error {
	return l.client.Settle(ctx, func(ctx context.Context) error {
		secret, err := l.secrets().Get(ctx, l.Ref(number).Name)
		if err != nil || secret.Labels["status"] == string(status) {
			return err
		}
		document, err := decode[map[string]any](secret.Data[dataKey])
		if err != nil {
			return err
		}
		changes := map[string]string{"status": string(status), "description": description}
		for field, value := range changes {
			if value == "" {
				continue
			}
			if err := unstructured.SetNestedField(*document, value, "info", field); err != nil {
				return err
			}
		}
		if secret.Data[dataKey], err = encode(document); err != nil {
			return err
		}
		secret.Labels["status"], secret.Labels["modifiedAt"] = string(status), now()
		_, err = l.secrets().Update(ctx, secret.Name, secret, w)
		return err
	})
}

// Deploy marks a revision as the deployed one, then retires the earlier ones, so that there is never none.
func (l Ledger) Deploy(ctx context.Context, number int, description string) error {
	if err := l.SetStatus(ctx, number, Deployed, description, kube.Write{}); err != nil {
		return err
	}
	return l.retire(ctx, number, func(s Status) bool { return s == Deployed }, Superseded, "")
}

// Begin marks as failed the earlier revisions that are still pending, now that a run's own revision has succeeded them.
func (l Ledger) Begin(ctx context.Context, number int, run string) error {
	return l.retire(ctx, number, Status.Pending, Failed, "Unfinished, and marked failed by Belay run "+run)
}

func (l Ledger) retire(ctx context.Context, below int, matches func(Status) bool, status Status, description string) error {
	history, err := l.History(ctx)
	for _, entry := range history {
		if err == nil && entry.Number < below && matches(entry.Status) {
			err = l.SetStatus(ctx, entry.Number, status, description, kube.Write{})
		}
	}
	return err
}

func (l Ledger) secrets() kube.API[corev1.Secret] {
	return kube.For[corev1.Secret](l.client, kube.Secrets, l.namespace)
}

func now() string { return strconv.FormatInt(time.Now().Unix(), 10) }
