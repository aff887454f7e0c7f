package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"belay/internal/agent/evidence"
	"belay/internal/agent/fallback"
	"belay/internal/agent/notes"
	"belay/internal/settings"
	"belay/internal/source"
)

var (
	// passing matches faults of the cluster or the network, which say nothing about the release.
	passing = regexp.MustCompile(`(?i)too ?many ?requests|TLS handshake timeout|i/o timeout|connection reset by peer|temporary failure|` +
		`etcdserver:|the server is currently unable|\bevicted\b|\bpreempt(ed|ing)\b|node ?(is )?not ?ready|node was low on|insufficient (cpu|memory)|` +
		`FailedCreatePodSandBox|has not finished with release`)
	needing   = regexp.MustCompile(`(?i)\b(requires?|required|needs?|at least|too old|or (later|newer)|no matches for kind|could not find the requested resource)\b`)
	migration = regexp.MustCompile(`(?i)not (yet )?(been )?migrated|(missing|pending|required) migration|migration (is )?(missing|pending|required)|(earlier|previous|intermediate) (version|release)|` +
		`(unsupported|cannot|can't) (direct(ly)? )?upgrade|upgrade path|upgrade (to|through|via) \S+ first|skip(ping)? (a )?(minor )?version|(schema|data|storage) version .*(too old|unsupported|expected)`)
	stopover = regexp.MustCompile(`(?i)\bfirst\b|\bbefore (you )?upgrad|\b(through|via)\b`)
	byHand   = regexp.MustCompile(`(?i)\b(run|execute)\b.{0,120}\b(before (you )?(upgrad|start)|first\b|manually)|\bmanual(ly)? migrat|\b(run|execute)\b.{0,40}\bmigrat`)
	number   = regexp.MustCompile(`\d+\.\d+(\.\d+)?`)
)

// symptom returns the last line of the failure that matches, since what ends a process is what it says last.
func symptom(c *evidence.Case, matches func(string) bool) string {
	for _, line := range slices.Backward(c.Symptoms()) {
		if matches(line) {
			return evidence.Clip(line, longestQuote)
		}
	}
	return ""
}

func interrupted(c *evidence.Case) (string, []fallback.Fallback) {
	step, message := c.Failure()
	return fmt.Sprintf("The run was stopped from outside during %s: by a person, a timeout or the loss of its pod.", step),
		[]fallback.Fallback{{Kind: fallback.Retry, Why: "Nothing shows a fault in the release.", Quote: message}}
}

func environment(c *evidence.Case) (string, []fallback.Fallback) {
	line := symptom(c, passing.MatchString)
	if line == "" {
		return "", nil
	}
	return fmt.Sprintf("The cluster or the network got in the way: %q", line), []fallback.Fallback{{Kind: fallback.Retry, Why: "Such faults pass.", Quote: line}}
}

func missingDependency(c *evidence.Case) (cause string, proposals []fallback.Fallback) {
	signs := map[string][]string{}
	operators := slices.Clone(c.Operators)
	for _, need := range c.Profile.Dependencies {
		operators = append([]string{need.Operator}, operators...)
		if _, group, named := strings.Cut(need.CRD, "."); named {
			signs[need.Operator] = []string{group}
		}
	}
	for _, operator := range operators {
		line := symptom(c, func(line string) bool {
			words := strings.FieldsFunc(strings.ToLower(line), func(r rune) bool { return strings.ContainsRune(` "'(),:;/=<>`, r) })
			return needing.MatchString(line) && slices.ContainsFunc(words, func(word string) bool {
				word = strings.TrimRight(word, ".")
				return word == operator || slices.Contains(signs[operator], word)
			})
		})
		if line != "" {
			cause = fmt.Sprintf("The new version asks for more of %s than is installed: %q", operator, line)
			proposals = append(proposals, fallback.Fallback{Kind: fallback.Dependency, Operator: operator, Why: "The failure names it.", Quote: line})
		}
	}
	return cause, proposals
}

func missedMigration(c *evidence.Case) (string, []fallback.Fallback) {
	line := symptom(c, migration.MatchString)
	proposals := through(c, named(c, line), "The failure names it.", line)
	for _, change := range notes.Changes(c.Notes) {
		if stopover.MatchString(change.Text) {
			proposals = append(proposals, through(c, named(c, change.Text), "The notes ask for it.", change.Text)...)
		}
	}
	if line == "" {
		return "", proposals
	}
	between := skippedMinors(c)
	if len(between) == 0 {
		between = patchesOf(c, c.Record.Installed.Version)
	}
	return fmt.Sprintf("The new version expects what an earlier one would have done: %q", line),
		append(proposals, through(c, between, "The upgrade jumps over it.", line)...)
}

func manualStep(c *evidence.Case) (string, []fallback.Fallback) {
	hook := fallback.Fallback{Kind: fallback.AddHook, Phase: "beforeApply", Why: "Something must be run before this version starts."}
	if hook.Quote = symptom(c, byHand.MatchString); hook.Quote != "" {
		return fmt.Sprintf("The new version asks for a manual step: %q", hook.Quote), []fallback.Fallback{hook}
	}
	for _, change := range notes.Changes(c.Notes) {
		if byHand.MatchString(change.Text) {
			hook.Quote = change.Text
			return "", []fallback.Fallback{hook}
		}
	}
	return "", nil
}

// brokenRelease is for a version that was applied and did not work, whatever the reason.
func brokenRelease(c *evidence.Case) (string, []fallback.Fallback) {
	if step, _ := c.Failure(); !c.Record.Wrote() || step != settings.Apply.Name && step != settings.SmokeTest.Name {
		return "", nil
	}
	quote := lastComplaint(c)
	return "", append(otherPatches(c, quote), through(c, skippedMinors(c), "The upgrade jumps over it, which few projects test.", quote)...)
}

// named returns the versions on the way that a text names. For 1.4 that is each 1.4.x, the newest first.
func named(c *evidence.Case, text string) []string {
	var versions []string
	for _, mention := range number.FindAllString(text, -1) {
		for _, version := range patchesOf(c, mention) {
			if (!source.Exact(mention) || source.Same(mention, version)) && (source.Exact(mention) || !fallback.SameMinor(version, c.Record.Target.Version)) {
				versions = append(versions, version)
			}
		}
	}
	return versions
}

// patchesOf returns the offered versions of one minor version, the newest first.
func patchesOf(c *evidence.Case, version string) []string {
	var patches []string
	for _, v := range slices.Backward(c.Versions) {
		if fallback.SameMinor(v.Number, version) {
			patches = append(patches, v.Number)
		}
	}
	return patches
}

// skippedMinors returns the versions of the minor versions that the run jumped over: the nearest minor first, its newest patch first.
func skippedMinors(c *evidence.Case) []string {
	installed, target := c.Record.Installed.Version, c.Record.Target.Version
	var versions []string
	for _, v := range c.Versions {
		between := source.Newer(v.Number, installed) && source.Newer(target, v.Number)
		if between && !fallback.SameMinor(v.Number, installed) && !fallback.SameMinor(v.Number, target) && !slices.Contains(versions, v.Number) {
			versions = append(versions, patchesOf(c, v.Number)...)
		}
	}
	return versions
}

// through proposes the first of the versions that may be taken.
func through(c *evidence.Case, versions []string, why, quote string) []fallback.Fallback {
	return first(c, versions, fallback.Fallback{Kind: fallback.Intermediate, Why: why, Quote: quote})
}

func otherPatches(c *evidence.Case, quote string) []fallback.Fallback {
	return first(c, patchesOf(c, c.Record.Target.Version), fallback.Fallback{Kind: fallback.OtherPatch, Why: "The fault may be this patch's alone.", Quote: quote})
}

func first(c *evidence.Case, versions []string, f fallback.Fallback) []fallback.Fallback {
	for _, f.Version = range versions {
		if _, err := fallback.Check(c, f); err == nil {
			return []fallback.Fallback{f}
		}
	}
	return nil
}
