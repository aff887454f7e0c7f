package crdcheck

import (
	"slices"

	"belay/internal/crd"
	"belay/internal/crd/shape"
)

// concern says which objects a probe is about, and what it looks for.
type concern int

const (
	// everything judges every object in full.
	everything concern = iota
	// writers judges the objects that someone writes through the version, which is not the one that they are stored in.
	writers
	// stragglers looks for values that only an older stored version shows, and that a rewrite would drop.
	stragglers
	// mapping looks for values that only the new operator's webhook could carry into the new version.
	mapping
)

// probe reads objects through a version of the live CRD, and judges them under a version of the target.
type probe struct {
	read, judge string
	concern     concern
}

// probesOf returns the ways in which objects reach the target's schemas. The one that sees every object comes last.
func probesOf(r crd.Route) []probe {
	if crd.Readable(r.From) == "" {
		return nil
	}
	main := mainProbe(r)
	var probes []probe
	for _, version := range crd.Served(r.From) {
		if crd.Webhook(r.From) == nil && version != main.read && main.concern == everything && r.Rewrites() &&
			!shape.Covers(crd.SchemaOf(r.From, main.read), crd.SchemaOf(r.From, version)) {
			probes = append(probes, probe{version, main.judge, stragglers})
		}
		if crd.Serves(r.To, version) && version != main.judge {
			probes = append(probes, probe{version, version, writers})
		}
	}
	return slices.DeleteFunc(append(probes, main), func(p probe) bool {
		return len(schemaChanges(nil, crd.SchemaOf(r.From, p.read), crd.SchemaOf(r.To, p.judge))) == 0 &&
			asJSON(scaleOf(crd.Version(r.From, p.read))) == asJSON(scaleOf(crd.Version(r.To, p.judge)))
	})
}

// mainProbe follows the stored objects as far as conversion can be foreseen: the live webhook can be asked, and None is pruning.
func mainProbe(r crd.Route) probe {
	read, interim, next := crd.Readable(r.From), r.Interim(), crd.Storage(r.To)
	liveWebhook := crd.Webhook(r.From) != nil
	if liveWebhook && crd.Serves(r.From, interim) {
		read = interim
	}
	switch {
	case crd.Webhook(r.To) == nil:
		return probe{read, next, everything}
	case liveWebhook && crd.Serves(r.From, next):
		return probe{next, next, everything}
	case crd.Version(r.To, interim) != nil:
		return probe{read, interim, everything}
	default:
		return probe{read, next, mapping}
	}
}
