package main

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/rollout/launch"
	"belay/internal/settings"
)

func pipelineNamed(t *testing.T, name string) pipeline {
	t.Helper()
	at := slices.IndexFunc(pipelines(), func(p pipeline) bool { return p.name == name })
	require.GreaterOrEqual(t, at, 0, name)
	return pipelines()[at]
}

func TestARolloutHasNoTimeoutAndOutlivesItsPod(t *testing.T) {
	call := throughYAML(t, tektonPipeline(pipelineNamed(t, launch.RolloutPipeline))).Spec.Tasks[0]
	require.NotNil(t, call.Timeout, "Tekton would fill in an hour")
	assert.Zero(t, call.Timeout.Duration)
	assert.Positive(t, call.Retries)

	template := argoTemplate(stepTask(settings.Rollout))
	assert.Nil(t, template.ActiveDeadlineSeconds)
	assert.NotNil(t, template.RetryStrategy)
}

// Tekton passes over a parameter that a pipeline does not have, which would switch a guard off.
func TestChildrenTakeWhatARolloutPasses(t *testing.T) {
	shared := []string{"run", "operator", "environment", "kubeconfig-secret", "values-secret", "version", "digest", "accept", "timeout"}
	for name, passed := range map[string][]string{launch.PlanPipeline: shared, launch.UpgradePipeline: append([]string{"approved-plan", "soak"}, shared...)} {
		assert.Subset(t, pipelineNamed(t, name).parameterNames(), passed, name)
	}
}

func TestARolloutChoosesTheAccountAndTheBriefingOfItsAdvisors(t *testing.T) {
	for _, name := range []string{launch.ReviewPipeline, launch.ReplanPipeline} {
		p := pipelineNamed(t, name)
		assert.Empty(t, argoTemplate(p.main).ServiceAccountName, name)
		assert.True(t, slices.ContainsFunc(p.parameters(), func(s settings.Setting) bool { return s.Parameter == "briefing" }), name)
	}
}
