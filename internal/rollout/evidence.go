package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"belay/internal/finding"
	"belay/internal/record"
	"belay/internal/settings"
	"belay/internal/source"
)

// Proof is what the previous environment's records say about a version.
type Proof struct {
	// Digest is that of the bytes that were promoted there.
	Digest string   `json:"digest,omitempty"`
	Runs   []string `json:"runs,omitempty"`
	// Doubts are the reasons why a person must approve.
	Doubts []string `json:"doubts,omitempty"`
	// Disproof is set if the version failed there or was undone. It then goes no further.
	Disproof string `json:"disproof,omitempty"`
}

// stands reports whether a run was promoted, and has not been undone since.
func stands(r *record.Record) bool {
	return r.Done(settings.Promote.Name) && r.UndoneBy == "" && (r.State == record.ServiceVerified || r.State == record.Converged)
}

// proofOf has no doubts only if each cluster has verified the same bytes, after routine plans, coming from the same minor version.
func proofOf(histories []history, from, version string) Proof {
	var proof Proof
	doubt := func(format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(proof.Doubts, text) {
			proof.Doubts = append(proof.Doubts, text)
		}
	}
	for _, h := range histories {
		// A change of values that was rolled back says nothing against the version, which it left running.
		h.runs = slices.DeleteFunc(slices.Clone(h.runs), func(r *record.Record) bool {
			return r.State == record.RolledBack && source.Same(r.Installed.Version, r.Target.Version)
		})
		r := h.latest(version)
		if r == nil {
			doubt("no run in %s has verified %s", h.place, version)
			continue
		}
		if !stands(r) {
			proof.Disproof = setback(h.place, r)
			continue
		}
		proof.Digest = cmp.Or(proof.Digest, r.Target.Digest)
		if r.Target.Digest != proof.Digest {
			doubt("%s ran other bytes under the name %s", h.place, version)
		}
		runs, arrival := h.since(r)
		switch {
		case source.Same(from, version):
			// The hop itself lies behind this cluster, so only what has changed since is in question.
			if arrival != nil && arrival != r {
				runs = runs[:len(runs)-1]
			}
		case arrival == nil:
			doubt("no run in %s has verified the upgrade to %s, only changes made after it", h.place, version)
		case minorOf(arrival.Installed.Version) != minorOf(from):
			doubt("%s came to it from %s, and not from %s", h.place, arrival.Installed.Version, from)
		}
		for _, each := range runs {
			proof.Runs = append(proof.Runs, each.Run)
			if each.State != record.ServiceVerified {
				doubt("in %s it converged, and no check of the profile's proved that it works", h.place)
			}
			if each.Verdict != finding.Routine {
				doubt("its plan in %s was %s", h.place, each.Verdict)
			}
		}
	}
	return proof
}

// finalDisproof is a Disproof from the runs that have ended. One that is under way may yet be promoted.
func finalDisproof(histories []history, version string) string {
	var ended []history
	for _, h := range histories {
		ended = append(ended, history{h.place, slices.DeleteFunc(slices.Clone(h.runs), func(r *record.Record) bool { return r.Reserved })})
	}
	return proofOf(ended, version, version).Disproof
}

// since returns the standing runs from the newest back to the arrival: the one that brought its version, or nil if none did.
func (h history) since(newest *record.Record) (runs []*record.Record, arrival *record.Record) {
	for _, r := range h.runs[slices.Index(h.runs, newest):] {
		if !stands(r) {
			continue
		}
		if !source.Same(r.Target.Version, newest.Target.Version) {
			break
		}
		if runs = append(runs, r); !source.Same(r.Installed.Version, r.Target.Version) {
			return runs, r
		}
	}
	return runs, nil
}

func setback(place string, r *record.Record) string {
	if r.UndoneBy != "" {
		return fmt.Sprintf("%s was undone in %s, by run %s", r.Target.Version, place, r.UndoneBy)
	}
	return fmt.Sprintf("%s ended as %s in %s, in run %s", r.Target.Version, r.State, place, r.Run)
}

// objections returns the reasons why an attempt needs a person's approval. With none it goes on by itself.
// The first environment is where evidence is made, so there a risky plan is no objection.
func objections(a *Attempt, always bool) []string {
	var reasons []string
	if always {
		reasons = append(reasons, "the environment has every upgrade approved")
	}
	if a.Proof == nil {
		return reasons
	}
	if a.Verdict != finding.Routine {
		reasons = append(reasons, "its plan here is "+string(a.Verdict))
	}
	return append(reasons, a.Proof.Doubts...)
}

// past is what earlier runs have met in one environment.
type past struct {
	// setbacks says, by version, how it failed or that it was refused.
	setbacks map[string]string
	// goals are the versions that were being headed for.
	goals []string
}

func pastOf(environment string, histories []history, journals []*Journal) past {
	p := past{setbacks: map[string]string{}}
	decided := map[[2]string]bool{}
	for _, j := range journals {
		for _, a := range slices.Backward(j.Attempts) {
			if a.Environment != environment {
				continue
			}
			p.goals = append(p.goals, a.Goal)
			if key := [2]string{a.Cluster, a.Version}; !decided[key] && a.decisive() {
				if decided[key] = true; a.State == Refused {
					p.setbacks[a.Version] = fmt.Sprintf("%s was not approved in rollout %s", a.Version, j.Run)
				}
			}
		}
	}
	for _, h := range histories {
		for _, r := range h.runs {
			if h.latest(r.Target.Version) == r && !stands(r) {
				p.setbacks[r.Target.Version] = setback(h.place, r)
			}
		}
	}
	return p
}

// holds says why a trigger does not try a version again, or returns nothing. A goal that nobody has headed for yet lifts the hold.
func (p past) holds(version, goal string) string {
	known := source.Same(version, goal) || slices.ContainsFunc(p.goals, func(seen string) bool { return source.Same(seen, goal) })
	for failed, how := range p.setbacks {
		if known && source.Same(failed, version) {
			return how + ". It waits for a newer version, or for a person to start the rollout"
		}
	}
	return ""
}
