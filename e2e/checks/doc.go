// Package checks tests the smoke test, the rollout watcher and the lifecycle hooks with real pods, through the steps' binaries.
package checks
