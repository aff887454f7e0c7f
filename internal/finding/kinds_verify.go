package finding

// Rolling the operator's workloads.
const (
	// WebhookGap warns that the rollout leaves a fail-closed or conversion webhook with no ready pod, so requests fail meanwhile.
	WebhookGap Kind = "webhook-gap"
	// WebhookLockout blocks a rollout that stops every pod of a fail-closed webhook which must admit the next one.
	WebhookLockout Kind = "webhook-lockout"
	// WebhookUnprobed notes that a webhook's pods have no readiness probe, so they get requests as soon as they start.
	WebhookUnprobed Kind = "webhook-unprobed"
	// DisruptionBudget notes that the rollout goes below a PodDisruptionBudget, which rollouts do not obey. It warns if the pods serve a webhook.
	DisruptionBudget Kind = "disruption-budget"
	// UnderMinimum blocks a rollout whose strategy goes below the profile's rollingUpdate.minReady.
	UnderMinimum Kind = "under-minimum"
	// UnknownWorkload warns that the profile's rollingUpdate.workloads names a workload that the release does not have.
	UnknownWorkload Kind = "unknown-workload"
	// ScaledToZero warns that a workload runs no pod, so nothing shows that its new version works. It blocks if no workload runs one.
	ScaledToZero Kind = "scaled-to-zero"
	// RolloutHeld warns that a workload is paused, partitioned or updated only on deletion, so old pods stay. It blocks if no new pod would start.
	RolloutHeld Kind = "rollout-held"
	// RolloutStalls warns that a DaemonSet's pods are unready on as many nodes as its maxUnavailable allows, so the other nodes would not roll.
	RolloutStalls Kind = "rollout-stalls"
	// LeaderReadiness warns that only the leader seems to turn ready, so a new pod would wait for a lock that an old pod keeps.
	LeaderReadiness Kind = "leader-readiness"
	// OperandsMayRestart counts the workloads that the operator owns, which its new version may roll.
	OperandsMayRestart Kind = "operands-may-restart"
)

// Proving that the operator works.
const (
	// ExistingFault warns of something that was already broken before the upgrade, and is not blamed on it.
	ExistingFault Kind = "existing-fault"
	// NoLeader fails the smoke test when no pod of the new version holds and renews a leader Lease, and an old one did.
	NoLeader Kind = "no-leader"
	// LeaderLockChanged warns that the new version uses another leader Lease, so both versions may have led at once.
	LeaderLockChanged Kind = "leader-lock-changed"
	// VersionUnlisted fails the smoke test when a served version of a CRD cannot be listed.
	VersionUnlisted Kind = "version-unlisted"
	// WebhookFails fails the smoke test when a webhook has no ready pod, does not answer, or refuses an unchanged custom resource.
	WebhookFails Kind = "webhook-fails"
	// APIServiceDown fails the smoke test when an aggregated API does not answer.
	APIServiceDown Kind = "apiservice-down"
	// TurnedUnhealthy fails the smoke test when custom resources that were healthy stay unhealthy. It warns for those that someone edited during the run.
	TurnedUnhealthy Kind = "turned-unhealthy"
	// OperandsUnready fails the smoke test when workloads that the operator owns do not become ready again.
	OperandsUnready Kind = "operands-unready"
	// OperandsRestarted warns about the pods of the operator's operands that were replaced or restarted during the run.
	OperandsRestarted Kind = "operands-restarted"
	// OperatorRestarted fails the smoke test when a container of the operator restarts during the soak, or keeps restarting before it.
	OperatorRestarted Kind = "operator-restarted"
	// WorkloadStopped fails the smoke test when a workload that ran pods before the upgrade runs none.
	WorkloadStopped Kind = "workload-stopped"
	// CheckFailed fails the smoke test when one of the profile's checks does not pass.
	CheckFailed Kind = "check-failed"
	// CanaryReleased warns that Belay removed the finalizers from its own canary, because neither version of the operator did.
	CanaryReleased Kind = "canary-released"
	// Unverified notes that no independent check proves the service, so the run is converged and not service-verified.
	Unverified Kind = "unverified"
)
