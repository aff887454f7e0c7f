package stage

import (
	"context"
	"slices"

	"belay/internal/fault"
	"belay/internal/profile"
)

// UseProfile gives the session a profile as it applies here: under the environment, the extra values and the settings.
func (s *Session) UseProfile(ctx context.Context, whole *profile.Profile) error {
	p, err := whole.In(s.Settings.Environment)
	if err != nil {
		return err
	}
	if e, err := whole.Environment(s.Settings.Environment); err == nil {
		// One environment's values must never reach another's cluster.
		if clusters := slices.Concat(e.Clusters()...); !slices.Contains(clusters, s.Settings.KubeconfigSecret) {
			return fault.BadInput("environment %s needs BELAY_KUBECONFIG_SECRET to be one of %q", e.Name, clusters)
		}
		s.Settings = s.Settings.In(e)
	}
	if name := s.Settings.ValuesSecret; name != "" {
		extra, err := s.Home.Values(ctx, name)
		if err != nil {
			return err
		}
		p.Values = profile.Layered(p.Values, extra)
	}
	s.Profile = s.Settings.Over(p)
	s.Result.Secrets.AddValues(p.Values)
	return nil
}
