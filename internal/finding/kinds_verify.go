package finding

// Rolling the operator's workloads.
const (
	// WebhookGap: the rollout leaves a fail-closed or conversion webhook with no ready pod, so requests fail meanwhile.
	WebhookGap Kind = "webhook-gap"
	// WebhookUnprobed: a webhook's pods have no readiness probe, so they get requests as soon as they start.
	WebhookUnprobed Kind = "webhook-unprobed"
	// DisruptionBudget: the rollout goes below a PodDisruptionBudget, which rollouts do not obey.
	DisruptionBudget Kind = "disruption-budget"
	// UnderMinimum: the rollout strategy goes below the profile's rollingUpdate.minReady.
	UnderMinimum Kind = "under-minimum"
	// UnknownWorkload: the profile's rollingUpdate.workloads names a workload that the release does not have.
	UnknownWorkload Kind = "unknown-workload"
	// ScaledToZero: a workload runs no pod, so nothing shows that its new version works.
	ScaledToZero Kind = "scaled-to-zero"
	// RolloutHeld: a workload is paused, partitioned or updated only on deletion, so it starts no pod of the new version.
	RolloutHeld Kind = "rollout-held"
	// LeaderReadiness: only the leader seems to turn ready, so a new pod would wait for a lock that an old pod keeps.
	LeaderReadiness Kind = "leader-readiness"
	// OperandsMayRestart: the operator owns workloads, which its new version may roll.
	OperandsMayRestart Kind = "operands-may-restart"
)

// Proving that the operator works.
const (
	// ExistingFault: something was already broken before the upgrade, and is not blamed on it.
	ExistingFault Kind = "existing-fault"
	// NoLeader: no pod of the new version holds and renews the operator's leader Lease.
	NoLeader Kind = "no-leader"
	// LeaderLockChanged: the new version uses another leader Lease, so both versions may have led at once.
	LeaderLockChanged Kind = "leader-lock-changed"
	// VersionUnlisted: a served version of a CRD cannot be listed.
	VersionUnlisted Kind = "version-unlisted"
	// WebhookFails: a webhook has no ready pod, does not answer, or refuses an unchanged object.
	WebhookFails Kind = "webhook-fails"
	// APIServiceDown: an aggregated API does not answer.
	APIServiceDown Kind = "apiservice-down"
	// TurnedUnhealthy: custom resources that were healthy before the upgrade are not any more.
	TurnedUnhealthy Kind = "turned-unhealthy"
	// OperandsUnready: workloads that the operator owns did not become ready again.
	OperandsUnready Kind = "operands-unready"
	// OperandsRestarted: pods that the operator owns were replaced or restarted during the run.
	OperandsRestarted Kind = "operands-restarted"
	// OperatorRestarted: a container of the operator restarted during the soak.
	OperatorRestarted Kind = "operator-restarted"
	// WorkloadStopped: a workload that ran pods before the upgrade runs none now.
	WorkloadStopped Kind = "workload-stopped"
	// CheckFailed: one of the profile's checks did not pass.
	CheckFailed Kind = "check-failed"
	// CanaryReleased: Belay removed the finalizers from its own canary, because no operator did.
	CanaryReleased Kind = "canary-released"
	// Unverified: no independent check passed, so the run is converged and not service-verified.
	Unverified Kind = "unverified"
)
