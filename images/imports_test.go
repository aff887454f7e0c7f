package images_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/settings"
)

func TestEveryBinaryIsADeclaredStep(t *testing.T) {
	mains, err := filepath.Glob("../steps/*/main.go")
	require.NoError(t, err)
	var folders, declared []string
	for _, main := range mains {
		folders = append(folders, filepath.Base(filepath.Dir(main)))
	}
	for _, step := range settings.Steps() {
		declared = append(declared, step.Name)
	}
	assert.ElementsMatch(t, declared, folders, "only a step in settings.Steps gets an image and a Task")
}

func TestStepsLinkOnlyWhatTheyUse(t *testing.T) {
	never := []string{"testing", "belay/e2e", "belay/hack", "belay/images", "belay/internal/testcluster", "github.com/argoproj", "github.com/tektoncd"}
	heavy := []string{
		"helm.sh", "sigs.k8s.io/kustomize", "github.com/google/go-containerregistry", "github.com/openai",
		"k8s.io/client-go/kubernetes", "k8s.io/client-go/discovery", "k8s.io/kubectl",
	}
	for _, step := range settings.Steps() {
		banned := never
		if step == settings.Backup || step == settings.CRDMigrate {
			banned = slices.Concat(never, heavy)
		}
		output, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "belay/steps/"+step.Name).Output()
		require.NoError(t, err, step.Name)
		isBanned := func(path string) bool {
			return slices.ContainsFunc(banned, func(root string) bool { return strings.HasPrefix(path+"/", root+"/") })
		}
		for line := range strings.Lines(string(output)) {
			packages := strings.Fields(line)
			if at := slices.IndexFunc(packages, isBanned); at > 0 {
				t.Errorf("%s links %s, by way of %s", step.Name, packages[at], packages[0])
			}
		}
	}
}
