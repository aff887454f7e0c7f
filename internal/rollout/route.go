package rollout

import (
	"fmt"
	"slices"

	"github.com/Masterminds/semver/v3"

	"belay/internal/source"
)

// lead is how far the previous environment has come, and by which runs. The first environment has none.
type lead struct {
	version   string
	histories []history
}

// route returns the hops that are left. A later environment goes no further than the one before it,
// and by the very versions that went through there, though newer patches of them may have appeared since.
func route(installed string, offered []source.Version, policy source.Policy, ahead lead) ([]source.Version, error) {
	own, err := source.Choose(installed, offered, policy)
	if err != nil || len(own.Path) == 0 || ahead.version == "" {
		return own.Path, err
	}
	target := own.Path[len(own.Path)-1]
	if source.Newer(target.Number, ahead.version) {
		if target.Only || !source.Newer(ahead.version, installed) {
			return nil, nil
		}
		policy.Version, target = "<="+ahead.version, source.Version{Number: ahead.version}
	}
	trodden := ahead.trodden()
	kept := slices.DeleteFunc(slices.Clone(offered), func(v source.Version) bool {
		same := func(other string) bool { return source.Same(other, v.Number) }
		sibling := func(other string) bool { return minorOf(other) == minorOf(v.Number) }
		return source.Newer(v.Number, target.Number) || !same(target.Number) && !slices.ContainsFunc(trodden, same) && slices.ContainsFunc(trodden, sibling)
	})
	if !slices.ContainsFunc(kept, func(v source.Version) bool {
		return source.Same(v.Number, target.Number) || source.Newer(v.Number, installed)
	}) {
		return nil, nil
	}
	choice, err := source.Choose(installed, kept, policy)
	return choice.Path, err
}

// trodden returns the versions that were promoted ahead, and have not been undone.
func (l lead) trodden() []string {
	var versions []string
	for _, h := range l.histories {
		for _, r := range h.runs {
			if stands(r) {
				versions = append(versions, r.Target.Version)
			}
		}
	}
	return versions
}

func minorOf(version string) string {
	v, err := semver.NewVersion(version)
	if err != nil {
		return version
	}
	return fmt.Sprintf("%d.%d", v.Major(), v.Minor())
}
