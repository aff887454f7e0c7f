package verify

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"belay/internal/kube"
	"belay/internal/workload"
)

const (
	// censusConcurrency is low because each list holds a page of several megabytes.
	censusConcurrency = 4
	listPatience      = 10 * time.Second
	maxOwnersNoted    = 10_000
)

// Census is the health of the custom resources and their operands before the upgrade.
type Census struct {
	// Newest is the latest creation time, by the API server's clock. Later objects were never healthy before.
	Newest time.Time `json:"newest,omitzero"`
	// Watched names the CRDs that had a healthy object, and Unread those that could not be listed.
	Watched []string `json:"watched,omitempty"`
	Unread  []string `json:"unread,omitempty"`
	// Excused holds the watched CRDs' objects that were not healthy, and the operands that were not ready.
	Excused digest `json:"excused,omitempty"`
	// Running counts each custom resource's running operands. Their names are free to change with the version.
	Running map[types.UID]int `json:"running,omitempty"`
	// LastStart is the latest start of an operand's pod. Later ones are restarts.
	LastStart time.Time `json:"lastStart,omitzero"`
	Unhealthy int       `json:"unhealthy,omitempty"`
	Unready   int       `json:"unready,omitempty"`
}

func takeCensus(ctx context.Context, c *kube.Client, crds []crd, overheard *Overheard) (Census, error) {
	census := Census{Running: map[types.UID]int{}}
	rolls, unread := callRolls(ctx, c, crds, overheard)
	for name, err := range unread {
		// Only a fault of the operator's is an old fault. Any other would leave a blind spot.
		if !kube.WebhookDown(err) && !apierrors.IsTooManyRequests(err) {
			return census, fmt.Errorf("listing %s: %w", name, err)
		}
		slog.Warn(fmt.Sprintf("Before the upgrade: %s cannot be listed, so its objects' health will not be compared", name))
		census.Unread = append(census.Unread, name)
	}
	var excused []digestKey
	for _, d := range crds {
		r := rolls[d.name()]
		census.Newest, census.Unhealthy = latest(census.Newest, r.newest), census.Unhealthy+r.unhealthy
		if r.healthy > 0 {
			census.Watched, excused = append(census.Watched, d.name()), append(excused, r.others...)
		}
	}
	operands, err := workload.Operands(ctx, c, kindsOf(crds))
	for ref, operand := range operands {
		if !operand.Ready {
			census.Unready++
			excused = append(excused, keyOf(ref.Identity()))
		}
		if operand.Runs() && (len(census.Running) < maxOwnersNoted || census.Running[operand.Owner] > 0) {
			census.Running[operand.Owner]++
		}
		for _, start := range operand.Starts {
			census.LastStart = latest(census.LastStart, start)
		}
	}
	census.Excused = newDigest(excused)
	return census, err
}

// eachResource visits one object at a time, and returns the errors of the CRDs that could not be listed.
func eachResource(ctx context.Context, c *kube.Client, crds []crd, visit func(crd, *customResource)) map[string]error {
	unread := map[string]error{}
	var mu sync.Mutex
	var running errgroup.Group
	running.SetLimit(censusConcurrency)
	for _, d := range crds {
		running.Go(func() error {
			resources := kube.For[customResource](c.WithPatience(listPatience), d.resource(d.served()[0]), "")
			err := resources.Metered("Reading the health of "+d.name()).Each(ctx, kube.Selection{}, func(r *customResource) error {
				mu.Lock()
				defer mu.Unlock()
				visit(d, r)
				return nil
			})
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				unread[d.name()] = err
			}
			return nil
		})
	}
	_ = running.Wait() // The errors are in unread.
	return unread
}

// nothingAils waits for the custom resources and operands to be as well as they were, since both dip while operands roll.
func (p *prover) nothingAils(ctx context.Context) error {
	if len(p.crds) == 0 {
		return nil
	}
	var seen *recount
	var logged string
	wait := newRecovery(p.subject.Timeout, time.Now())
	err := retryUntil(ctx, wait.deadline, func(ctx context.Context) error {
		latest, err := p.recount(ctx)
		if err != nil {
			return err
		}
		seen = latest
		wait.look(seen.ailing(), time.Now())
		found := seen.findings()
		at := slices.IndexFunc(found, p.counts)
		if at < 0 {
			return nil
		}
		if logged != found[at].Message {
			logged = found[at].Message
			slog.Info("Waiting: " + logged)
		}
		return errorOf(found[at])
	})
	if ctx.Err() != nil || seen == nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if err := cmp.Or(p.blame(seen.findings()...), err); err != nil {
		return err
	}
	p.saw(seen.evidence()...)
	return nil
}

func (p *prover) recount(ctx context.Context) (*recount, error) {
	operands, err := workload.Operands(ctx, p.client, kindsOf(p.crds))
	if err != nil {
		return nil, err
	}
	census := p.baseline.Census
	crds := slices.DeleteFunc(slices.Clone(p.crds), func(d crd) bool {
		return slices.Contains(census.Unread, d.name()) || len(operands)+len(census.Running) == 0 && !slices.Contains(census.Watched, d.name())
	})
	r := newRecount(p.baseline)
	for name, err := range eachResource(ctx, p.client, crds, r.addResource) {
		return nil, fmt.Errorf("listing %s: %w", name, err)
	}
	for _, operand := range operands {
		r.addOperand(operand)
	}
	return r, nil
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
