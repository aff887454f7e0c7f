package rollout

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/home"
	"belay/internal/kube"
	"belay/internal/rollout/launch"
	"belay/internal/settings"
)

const (
	journalFormat = 1
	journalType   = corev1.SecretType("belay/rollout")
	journalKey    = "journal.json.gz"
	keptJournals  = 20
	longestText   = 2 << 10
)

// Journal is what one rollout has decided about one operator. It is a Secret in Belay's own namespace, made with the first attempt.
type Journal struct {
	Format   int        `json:"format"`
	Run      string     `json:"run"`
	Operator string     `json:"operator"`
	Trigger  string     `json:"trigger"`
	Started  time.Time  `json:"started"`
	Attempts []*Attempt `json:"attempts"`
	Audit    []Entry    `json:"audit"`
	// Edition stands for the profile with which the rollout began.
	Edition string `json:"edition"`
}

// Entry is a line of the audit trail.
type Entry struct {
	Time    time.Time `json:"time"`
	Attempt int       `json:"attempt"`
	Text    string    `json:"text"`
}

func (j *Journal) name() string { return "belay-rollout-" + key(j.Run, j.Operator) }

// Journals returns an operator's journals, newest first.
func Journals(ctx context.Context, h home.Home, operator string) ([]*Journal, error) {
	var journals []*Journal
	selection := kube.Selection{Labels: launch.OperatorLabel + "=" + labelsOf(operator)[launch.OperatorLabel], Fields: "type=" + string(journalType)}
	err := kube.For[corev1.Secret](h.Client, kube.Secrets, h.Namespace).Each(ctx, selection, func(secret *corev1.Secret) error {
		j := &Journal{}
		plain, err := gzip.NewReader(bytes.NewReader(secret.Data[journalKey]))
		if err == nil {
			err = json.NewDecoder(plain).Decode(j)
		}
		switch {
		case j.Format > journalFormat:
			return fmt.Errorf("%s has format %d, and this Belay reads up to %d: use a newer Belay", secret.Name, j.Format, journalFormat)
		case err != nil:
			return fmt.Errorf("%s is damaged: %w", secret.Name, err)
		case j.Operator == operator:
			journals = append(journals, j)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the journals of rollouts: %w", err)
	}
	slices.SortFunc(journals, func(a, b *Journal) int { return b.Started.Compare(a.Started) })
	return journals, nil
}

// journal is the open Journal of this rollout. The clusters of a wave share it, and each changes only its own attempts.
type journal struct {
	*Journal
	home home.Home
	// earlier are those of the operator's other rollouts, newest first.
	earlier []*Journal
	lock    sync.Mutex
}

func openJournal(ctx context.Context, h home.Home, operator, edition string, s settings.Sequence) (*journal, error) {
	all, err := Journals(ctx, h, operator)
	if err != nil {
		return nil, err
	}
	j := &journal{home: h, Journal: &Journal{Format: journalFormat, Run: s.Run, Operator: operator, Trigger: s.Trigger, Started: time.Now(), Edition: edition}}
	for _, each := range all {
		if each.Run == s.Run {
			slog.Info(fmt.Sprintf("%s: going on with rollout %s", operator, s.Run))
			j.Journal = each
		} else {
			j.earlier = append(j.earlier, each)
		}
	}
	return j, nil
}

// add is for the change of a note.
func (j *journal) add(a *Attempt) {
	j.Attempts = append(j.Attempts, a)
	a.Number = len(j.Attempts)
}

// last returns the newest attempt in a cluster, or nil.
func (j *journal) last(environment, cluster string) *Attempt {
	j.lock.Lock()
	defer j.lock.Unlock()
	for _, a := range slices.Backward(j.Attempts) {
		if a.Environment == environment && a.Cluster == cluster {
			return a
		}
	}
	return nil
}

// reference makes the journal an owner, so that what belongs to it is removed with it.
func (j *journal) reference(ctx context.Context) (metav1.OwnerReference, error) {
	secret, err := j.secrets().Get(ctx, j.name())
	if err != nil {
		return metav1.OwnerReference{}, err
	}
	return metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID}, nil
}

// attempts returns copies of the attempts in this rollout and in the earlier ones, newest first.
func (j *journal) attempts() []Attempt {
	j.lock.Lock()
	defer j.lock.Unlock()
	var all []Attempt
	for _, each := range append([]*Journal{j.Journal}, j.earlier...) {
		for _, a := range slices.Backward(each.Attempts) {
			all = append(all, *a)
		}
	}
	return all
}

// upgraded reports whether there is a journal, and a stage has begun in it.
func (j *journal) upgraded() bool {
	return j != nil && slices.ContainsFunc(j.Attempts, func(a *Attempt) bool { return a.Stage != "" })
}

// change alters an attempt, which the next note saves.
func (j *journal) change(change func()) {
	j.lock.Lock()
	defer j.lock.Unlock()
	change()
}

func (j *journal) note(ctx context.Context, a *Attempt, text string, change func()) error {
	j.lock.Lock()
	defer j.lock.Unlock()
	change()
	text = clipped(j.home.Secrets.Text(text))
	slog.Info(text)
	j.Audit = append(j.Audit, Entry{time.Now(), a.Number, text})
	if err := j.save(ctx); err != nil {
		return fmt.Errorf("saving the rollout's journal: %w", err)
	}
	return nil
}

// save may overwrite, since the Lease fences it.
func (j *journal) save(ctx context.Context) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(packer).Encode(j.Journal), packer.Close()); err != nil {
		return err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: j.name(), Labels: labelsOf(j.Operator), Annotations: map[string]string{kube.RunAnnotation: j.Run}},
		Type:       journalType,
		Data:       map[string][]byte{journalKey: packed.Bytes()},
	}
	return home.PutSecret(ctx, j.home.Client, j.home.Namespace, secret)
}

// prune removes the oldest journals. A failure only leaves them for the next rollout.
func (j *journal) prune(ctx context.Context) {
	for _, old := range surplus(j.earlier) {
		err := j.home.Client.Settle(ctx, func(ctx context.Context) error { return j.secrets().Delete(ctx, old.name(), metav1.DeleteOptions{}) })
		if err != nil {
			slog.Warn("Old journals were not removed: " + err.Error())
			return
		}
	}
}

// surplus counts apart the journals that have a stage or a refusal, so that a schedule's plans never push out what later rollouts go by.
func surplus(newestFirst []*Journal) (old []*Journal) {
	seen := map[bool]int{}
	for _, j := range newestFirst {
		decisive := slices.ContainsFunc(j.Attempts, (*Attempt).decisive)
		if seen[decisive]++; seen[decisive] > keptJournals {
			old = append(old, j)
		}
	}
	return old
}

func (j *journal) secrets() kube.API[corev1.Secret] {
	return kube.For[corev1.Secret](j.home.Client, kube.Secrets, j.home.Namespace)
}

func clipped(text string) string {
	if len(text) <= longestText {
		return text
	}
	return strings.ToValidUTF8(text[:longestText], "") + "…"
}
