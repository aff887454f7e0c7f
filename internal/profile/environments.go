package profile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay/internal/fault"
)

// Environment is a set of clusters that get a version after those of the environment before it.
type Environment struct {
	// Name identifies the environment: lower-case letters, digits and dashes.
	Name string `json:"name"`
	// KubeconfigSecret names the Secret whose kubeconfig leads to the cluster. Empty means the cluster that Belay runs in.
	KubeconfigSecret string `json:"kubeconfigSecret,omitempty"`
	// Waves takes the place of KubeconfigSecret for many clusters. Each wave lists Secrets, and begins once the one before has succeeded.
	Waves [][]string `json:"waves,omitempty"`
	// Release replaces the profile's own in this environment.
	Release string `json:"release,omitempty"`
	// Namespace replaces the profile's own in this environment.
	Namespace string `json:"namespace,omitempty"`
	// Values lie over the profile's own.
	Values map[string]any `json:"values,omitempty"`
	// Checks are added to the profile's own. One with the same name replaces it.
	Checks []Check `json:"checks,omitempty"`
	// Accept lists the IDs of findings that are accepted in this environment alone.
	Accept []string `json:"accept,omitempty"`
	// Soak is how long the upgraded operator is watched here, such as 30m.
	Soak *Duration `json:"soak,omitempty"`
	// Timeout is the longest single wait in a stage here, soak excluded.
	Timeout *Duration `json:"timeout,omitempty"`
	// Approval is when-needed (the default), or always, to have a person approve routine upgrades too.
	Approval string `json:"approval,omitempty" enum:"when-needed,always"`
	// ApprovalTimeout is how long a request for approval stays open before it counts as refused. It defaults to 3d.
	ApprovalTimeout Duration `json:"approvalTimeout,omitzero"`
	// Windows are the times at which an upgrade may begin. With none, it may begin at any time.
	Windows []Window `json:"windows,omitempty"`
	// GitOps makes the upgrade a pull request, where Flux or Argo CD owns the release. Only the last environment may have it.
	GitOps GitOps `json:"gitops,omitzero"`
}

// AlwaysApproved reports whether routine upgrades wait for a person too.
func (e Environment) AlwaysApproved() bool { return e.Approval == "always" }

// Proposed reports whether upgrades go by pull request.
func (e Environment) Proposed() bool { return e.GitOps != GitOps{} }

// Clusters returns the kubeconfig Secrets, wave by wave. An empty name is the cluster that Belay runs in.
func (e Environment) Clusters() [][]string {
	if len(e.Waves) > 0 {
		return e.Waves
	}
	return [][]string{{e.KubeconfigSecret}}
}

// Validate checks the names, and that the keys go together.
func (e Environment) Validate() error {
	switch {
	case e.KubeconfigSecret != "" && len(e.Waves) > 0:
		return errors.New("kubeconfigSecret and waves are both set: keep one")
	case e.KubeconfigSecret != "" && !objectName.MatchString(e.KubeconfigSecret):
		return errors.New("kubeconfigSecret: expected the name of a Secret")
	case e.Timeout != nil && e.Timeout.Duration == 0:
		return errors.New("timeout must be longer than zero")
	}
	for _, wave := range e.Waves {
		if len(wave) == 0 || slices.ContainsFunc(wave, func(secret string) bool { return !objectName.MatchString(secret) }) {
			return errors.New("waves: each wave is a list of one or more names of Secrets")
		}
	}
	return errors.Join(validateLabel(e.Name), ValidateNames(e.Release, e.Namespace))
}

// Route returns the environments in order. A profile that lists none has one, without a name: the cluster that Belay runs in.
func (p *Profile) Route() []Environment {
	route := slices.Clone(p.Environments)
	if len(route) == 0 {
		route = []Environment{{}}
	}
	last := &route[len(route)-1]
	last.GitOps = cmp.Or(last.GitOps, p.GitOps)
	return route
}

// In returns the profile as it applies in one environment, without the others. With no name it adds nothing.
func (p *Profile) In(environment string) (*Profile, error) {
	local := *p
	local.Environments = nil
	if environment == "" {
		return &local, nil
	}
	e, err := p.Environment(environment)
	if err != nil {
		return nil, err
	}
	local.Release, local.Namespace = cmp.Or(e.Release, p.Release), cmp.Or(e.Namespace, p.Namespace)
	local.Values, local.Accept = Layered(p.Values, e.Values), slices.Concat(p.Accept, e.Accept)
	local.Checks = append(slices.DeleteFunc(slices.Clone(p.Checks), func(shared Check) bool {
		return slices.ContainsFunc(e.Checks, func(own Check) bool { return own.Name == shared.Name })
	}), e.Checks...)
	return &local, nil
}

// Environment finds an environment by name.
func (p *Profile) Environment(name string) (Environment, error) {
	var names []string
	for _, e := range p.Environments {
		if e.Name == name {
			return e, nil
		}
		names = append(names, e.Name)
	}
	return Environment{}, fault.BadInput("the profile has no environment %q; it has [%s]", name, strings.Join(names, " "))
}

func (p *Profile) validateEnvironments() error {
	names, places := map[string]bool{}, map[[3]string]string{}
	route := p.Route()
	for i, e := range route {
		switch {
		case names[e.Name]:
			return fmt.Errorf("environments: two are named %s", e.Name)
		case p.Manifests != "" && len(e.Values) > 0:
			return fmt.Errorf("environments: %s has values, which apply to a chart, and manifests are set", e.Name)
		case e.Proposed() && i < len(route)-1:
			return fmt.Errorf("environments: %s has gitops, and is not the last: a pull request gives no evidence to go on from", e.Name)
		case e.Proposed() && (len(e.Waves) > 0 || len(e.Windows) > 0):
			return fmt.Errorf("environments: %s goes by pull request, so waves and windows would have no effect", e.Name)
		case e.Proposed() && i > 0 && e.KubeconfigSecret == "":
			continue // Belay has no access to its cluster.
		}
		names[e.Name] = true
		for _, secret := range slices.Concat(e.Clusters()...) {
			place := [3]string{secret, cmp.Or(e.Namespace, p.Namespace), cmp.Or(e.Release, p.Release)}
			if other, taken := places[place]; taken {
				return fmt.Errorf("environments: %s names a cluster that %s has already: give each its own kubeconfigSecret", e.Name, other)
			}
			places[place] = e.Name
		}
	}
	return nil
}
