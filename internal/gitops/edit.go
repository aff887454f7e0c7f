package gitops

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"

	"belay/internal/fault"
	"belay/internal/profile"
)

var (
	versionText = regexp.MustCompile(`^\w[\w.+/-]*$`)
	// beforeValue is what may stand between the start of a node and its text: an anchor, a tag and a quote.
	beforeValue = regexp.MustCompile(`^([&!]\S*\s+)*["']?`)
)

// setVersion replaces the bytes of the version and no others, so comments, quotes and line endings stay.
func setVersion(content []byte, settings profile.GitOps, version string) ([]byte, error) {
	if !versionText.MatchString(version) {
		return nil, fault.BadInput("%q is not a version", version)
	}
	old, err := locate(content, settings)
	if err != nil {
		return nil, err
	}
	if !strings.HasSuffix(old.key, "tag") {
		version = strings.Replace(version, "_", "+", 1) // Only a registry's tags spell + as _.
	}
	if strings.TrimPrefix(old.Value, "v") == strings.TrimPrefix(version, "v") {
		return content, nil
	}
	start := offsetOf(content, old.Node)
	start += len(beforeValue.Find(content[start:]))
	if bytes.HasPrefix(content[start:], []byte(old.Value)) {
		// Quotes are added only where YAML would read the version as a number.
		for _, written := range []string{version, `"` + version + `"`} {
			edited := slices.Concat(content[:start], []byte(written), content[start+len(old.Value):])
			if now, err := locate(edited, settings); err == nil && now.Value == version && now.ShortTag() == "!!str" {
				return edited, nil
			}
		}
	}
	return nil, fault.BadInput("the version on line %d cannot be changed in place: write it as a simple value on one line", old.Line)
}

// offsetOf turns a node's line and column, which count characters after any byte-order mark, into an offset.
func offsetOf(content []byte, node *yaml.Node) int {
	text := strings.TrimPrefix(string(content), "\uFEFF")
	line, column := 1, 1
	for offset, character := range text {
		if line == node.Line && column == node.Column {
			return len(content) - len(text) + offset
		}
		if column++; character == '\n' {
			line, column = line+1, 1
		}
	}
	return len(content)
}

// refuseDowngrade stops a late run from proposing to go back.
func refuseDowngrade(content []byte, settings profile.GitOps, change Change) error {
	proposed, err := semver.NewVersion(strings.Replace(change.Version, "_", "+", 1))
	if err != nil || change.Document != nil {
		return nil
	}
	old, err := locate(content, settings)
	if err != nil {
		return err
	}
	if current, err := semver.NewVersion(strings.Replace(old.Value, "_", "+", 1)); err == nil && proposed.LessThan(current) {
		return fault.BadInput("it has %s already, which is newer than %s", old.Value, change.Version)
	}
	return nil
}
