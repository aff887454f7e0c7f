# ROWS is a pattern for `go test -bench`, such as Objects/backup or 'Crash|Shapes'. docs/performance.md lists the names.
ROWS ?= .
RUNS ?= 3
BENCH_FLAGS ?=
BENCH_LOG := bin/bench.log

.PHONY: bench bench-run

bench: e2e-tools build ## Time Belay against its peers in the sandbox (ROWS=pattern RUNS=3)
	@hack/tools.sh knative-migrate >/dev/null
	hack/sandbox.sh with $(MAKE) e2e-setup bench-run

bench-run: | $(filter e2e-setup,$(MAKECMDGOALS)) ## The same without the sandbox, after make build: it skips the rows that need pods
	@go test -vet=off -tags e2e -run '^$$' -bench '$(ROWS)' -benchtime 1x -timeout 3h ./hack/bench -runs $(RUNS) $(BENCH_FLAGS) 2>&1 | \
		tee $(BENCH_LOG) | grep --line-buffered -o '| .*' || { echo 'A row failed: see $(BENCH_LOG).' >&2; exit 1; }
