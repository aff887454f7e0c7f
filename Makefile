# Further targets live in hack/*.mk. A comment after ## puts a target into `make help`.
SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help
MAKEFLAGS += --no-print-directory

ENGINE ?= tekton
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS = -s -w -X belay/internal/step.Version=$(VERSION)
STEPS := $(notdir $(wildcard steps/*))

# hack/tools.sh NAME installs a program into this folder.
TOOLS := $(shell hack/tools.sh)
export PATH := $(TOOLS):$(PATH)
export CGO_ENABLED := 0

# The sandbox has no route out, so whatever its tests run is installed first.
E2E_TOOLS := tkn argo tekton tekton-resolvers argo-workflows triggers-v0.36.0 triggers-v0.37.0 weed gitea prometheus
E2E_PACKAGES ?= ./e2e/...
E2E_FLAGS ?=
TEST_PACKAGES ?= ./...
TEST_FLAGS ?=

.PHONY: help build test e2e e2e-full e2e-tools e2e-setup e2e-run lint verify demo clean

help: ## List the targets
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build each step, and the belay command, into bin/
	go build -ldflags '$(LDFLAGS)' -o bin/ ./steps/... ./cmd/...

demo: ## Show a good upgrade, and a broken one that is rolled back (ENGINE=tekton|argo)
	@hack/demo.sh '$(ENGINE)'

test: ## Run the unit tests and those against a real API server; needs no root
	@hack/tools.sh kube-apiserver kube-controller-manager kubectl helm3 helm4 etcd >/dev/null
	$(if $(BELAY_TEST_KUBECONFIG),,go run ./hack/testcluster) go test -vet=off -timeout 30m $(TEST_FLAGS) $(TEST_PACKAGES)

e2e: e2e-tools build ## Run the tests that need pods or engines in the sandbox; of long tables, a seeded sample
	hack/sandbox.sh with $(MAKE) e2e-setup e2e-run

e2e-full: export BELAY_E2E_FULL := 1
e2e-full: e2e ## The same, with every case

e2e-tools:
	@hack/sandbox.sh check
	@hack/tools.sh $(E2E_TOOLS) >/dev/null
	@go mod download

e2e-setup:
	hack/sandbox.sh install tekton argo
	for engine in tekton argo; do $(MAKE) install ENGINE=$$engine REGISTRY=$$REGISTRY/belay PLAIN_HTTP=true KUBECONFIG=$$KUBECONFIG; done
	kubectl label --overwrite namespace belay pod-security.kubernetes.io/enforce=restricted

# These tests mostly wait for pods, so more of them run at once than there are cores.
e2e-run: | $(filter e2e-setup,$(MAKECMDGOALS))
	go test -vet=off -tags e2e -count 1 -p 4 -parallel 4 -timeout $(if $(BELAY_E2E_FULL),6h,40m) $(E2E_FLAGS) $(E2E_PACKAGES)

lint: ## Run golangci-lint and go vet, on code and tests
	@hack/tools.sh golangci-lint >/dev/null
	golangci-lint run
	go vet -tags e2e ./...

verify: generate-check ## Fail if a generated file is out of date

clean: ## Remove bin/ and stop the sandbox; the tool cache stays
	rm -rf bin
	hack/sandbox.sh down

include $(wildcard hack/*.mk)
