//go:build e2e

package failures

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay/e2e/harness"
	"belay/e2e/harness/chart"
)

// ending is how an upgrade ended, by the tool's own account.
type ending string

const (
	upgraded   ending = "upgrades"
	refused    ending = "refuses"
	rolledBack ending = "rolls back"
	stuck      ending = "reports a failed rollback"
)

// harm is what a tool did wrong.
type harm string

const (
	dataLost     harm = "loses data"
	wedged       harm = "wedged"
	falseSuccess harm = "false success"
	unwarned     harm = "no warning"
	needlessStop harm = "fails"
	// misreported covers the right ending with a wrong account of it.
	misreported harm = "misreports"
)

// worstFirst ranks the harms.
var worstFirst = []harm{dataLost, wedged, falseSuccess, unwarned, needlessStop, misreported}

type outcome struct {
	ending ending
	// stage is empty for plain Helm.
	stage harness.Stage
}

// scene is one scenario under one driver. Its set-up fails the test; its judgements fail it only for Belay.
type scene struct {
	*harness.Case
	driver driver

	// These shape the next upgrade.
	values    string
	profile   string
	helmFlags []string
	// meanwhile is what users do while a broken upgrade is failing.
	meanwhile func()
	afterPlan func()

	installed string
	summary   string
	last      ending
	harms     []harm
}

func (s *scene) isPlainHelm() bool { return s.driver == plainHelm{} }

// over reports that the rest of a scenario cannot be played, because it uses Belay's own features or an earlier part went wrong.
func (s *scene) over() bool { return s.isPlainHelm() || len(s.harms) > 0 }

func (s *scene) blame(h harm, err error) {
	s.T.Helper()
	if err == nil {
		return
	}
	s.harms = append(s.harms, h)
	if s.isPlainHelm() {
		s.T.Logf("%s: %v", h, err)
	} else {
		s.T.Errorf("%s: %v", h, err)
	}
}

func (s *scene) verdict() result {
	for _, h := range worstFirst {
		if slices.Contains(s.harms, h) {
			return result{Summary: string(h)}
		}
	}
	if s.T.Failed() {
		return result{Summary: "not measured"}
	}
	return result{Summary: s.summary, Right: true}
}

// install brings the operator to a version the ordinary way. The values are the user's own.
func (s *scene) install(ch chart.Chart, values ...string) {
	s.T.Helper()
	s.driver.install(s, ch, strings.Join(values, "\n"))
	s.Await(s.RolledOut)
	s.installed = ch.Version
}

// expect upgrades, and judges the ending and the version that is then in force.
func (s *scene) expect(next chart.Chart, right ...ending) outcome {
	s.T.Helper()
	var before harness.Fingerprint
	if slices.Contains(right, refused) {
		before = s.Fingerprint()
	}
	o := s.driver.upgrade(s, next)
	s.meanwhile, s.afterPlan = nil, nil
	s.judge(o, next.Version, right...)
	if o.ending == refused && before != nil {
		s.blame(misreported, s.Unchanged(before))
	}
	return o
}

func (s *scene) judge(o outcome, version string, right ...ending) {
	s.T.Helper()
	s.last, s.summary = o.ending, cmp.Or(s.summary, string(o.ending))
	// Helm need not stop where Belay does, as long as it stops cleanly.
	excused := s.isPlainHelm() && !slices.Contains(right, upgraded) && (o.ending == refused || o.ending == rolledBack)
	if !excused && !slices.Contains(right, o.ending) {
		harms := map[ending]harm{upgraded: falseSuccess, stuck: wedged, refused: needlessStop, rolledBack: needlessStop}
		s.blame(harms[o.ending], fmt.Errorf("it %s, and the right endings are %q (%s)", o.ending, right, o.stage))
		return
	}
	if o.ending == upgraded {
		s.installed = version
	}
	if o.ending != stuck {
		s.holds(func() error {
			return errors.Join(s.driver.deployed(s, s.installed), s.Has(settingsRef, "data.version", s.installed))
		})
	}
}

// upgrades expects the upgrade to go through.
func (s *scene) upgrades(next chart.Chart) outcome {
	s.T.Helper()
	return s.expect(next, upgraded)
}

// upgradesQuietly also expects a routine plan.
func (s *scene) upgradesQuietly(next chart.Chart) {
	s.T.Helper()
	s.isRoutine(s.upgrades(next))
}

func (s *scene) isRoutine(o outcome) {
	s.T.Helper()
	if !s.over() {
		if warnings := (harness.Stage{Results: o.stage.Results[:2]}).Found("warn"); len(warnings) > 0 {
			s.blame(misreported, fmt.Errorf("a harmless upgrade is risky: %+v", warnings))
		}
	}
}

// warns expects the upgrade to go through, with warnings that name the causes, after a plan that wrote nothing.
func (s *scene) warns(next chart.Chart, causes ...string) {
	s.T.Helper()
	before := s.Fingerprint()
	s.afterPlan = func() { s.blame(misreported, s.Unchanged(before)) }
	s.summary = "warns"
	if o := s.upgrades(next); o.ending == upgraded {
		s.blame(unwarned, s.mentions(fmt.Sprint(o.stage.Found("warn")), causes))
	}
}

// refuses expects a block that names the causes, with nothing written.
func (s *scene) refuses(next chart.Chart, causes ...string) outcome {
	s.T.Helper()
	o := s.expect(next, refused)
	if !s.over() {
		s.blame(misreported, s.mentions(fmt.Sprint(o.stage.Found("block")), causes))
		if o.stage.Exit != harness.ExitBlocked || o.stage.State != "blocked" {
			s.blame(misreported, errors.New(o.stage.String()))
		}
	}
	return o
}

// rollsBack expects a failure that names the causes, and then the installed version.
func (s *scene) rollsBack(next chart.Chart, causes ...string) outcome {
	s.T.Helper()
	return s.explains(s.expect(next, rolledBack), causes...)
}

// stops expects a refusal or a rollback.
func (s *scene) stops(next chart.Chart, causes ...string) outcome {
	s.T.Helper()
	return s.explains(s.expect(next, refused, rolledBack), causes...)
}

// explains expects the step that stopped, or the rollback, to name the causes.
func (s *scene) explains(o outcome, causes ...string) outcome {
	s.T.Helper()
	if !s.over() && o.stage.Rollback != nil {
		s.blame(misreported, s.mentions(o.stage.Stdout+o.stage.Log+o.stage.Rollback.Stdout+o.stage.Rollback.Log, causes))
	}
	return o
}

func (s *scene) mentions(text string, causes []string) error {
	for _, cause := range causes {
		if !strings.Contains(text, s.Expand(cause)) {
			return fmt.Errorf("%q is not named in %s", cause, text)
		}
	}
	return nil
}

// accept lets the next upgrade past whatever blocked this one.
func (s *scene) accept(o outcome) { s.Env["BELAY_ACCEPT"] = o.stage.Accept() }

// keeps expects the objects to have their UIDs and values, however the upgrade ended.
func (s *scene) keeps(objects ...harness.Object) {
	s.T.Helper()
	s.blame(dataLost, s.Kept(objects...))
}

// holds expects something of the end state, unless the upgrade has gone wrong already.
func (s *scene) holds(check func() error) {
	s.T.Helper()
	switch {
	case len(s.harms) > 0:
	case s.last == upgraded:
		s.blame(falseSuccess, check())
	default:
		s.blame(wedged, check())
	}
}

func (s *scene) has(ref, path, want string) {
	s.T.Helper()
	s.holds(func() error { return s.Has(ref, path, want) })
}

func (s *scene) lacks(ref string) {
	s.T.Helper()
	s.holds(func() error { return s.Eventually(func() error { return s.Gone(ref) }) })
}

// reconciles expects the sample operator to work, in the version that should be in force.
func (s *scene) reconciles() {
	s.T.Helper()
	s.holds(func() error { return s.Reconciles(s.installed) })
}

// stores expects the Widgets' storedVersions, given as JSON.
func (s *scene) stores(versions string) {
	s.T.Helper()
	s.has(harness.WidgetCRD, "status.storedVersions", versions)
}
