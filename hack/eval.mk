.PHONY: eval
eval: ## Score review on the releases in BELAY_CORPUS; with BELAY_EVAL_URL, BELAY_EVAL_MODEL and BELAY_EVAL_KEY, together with a model
	@test -n "$(BELAY_CORPUS)" || { echo "Set BELAY_CORPUS to the folder of releases. See docs/agent.md." >&2; exit 2; }
	BELAY_CORPUS=$(abspath $(BELAY_CORPUS)) go test -vet=off -count=1 -timeout=60m -v -run TestReviewOnTheCorpus ./internal/agent/eval
