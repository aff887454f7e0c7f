# The generated files, installing from the checkout, and releases.
HOST_PLATFORM := $(shell go env GOHOSTOS)-$(shell go env GOHOSTARCH)
# The architecture of the nodes that `make install` builds for.
ARCH ?= $(lastword $(subst -, ,$(HOST_PLATFORM)))
PLAIN_HTTP ?= false
BINARIES = $(if $(filter linux-$(ARCH),$(HOST_PLATFORM)),bin,bin/linux-$(ARCH))
ENGINE_CRD_tekton := pipelines.tekton.dev
ENGINE_CRD_argo := workflowtemplates.argoproj.io
# With TRIGGERS=true, a schedule and a webhook start rollouts by themselves.
INSTALLED = pipelines/$(ENGINE) $(if $(filter true,$(TRIGGERS)),pipelines/$(ENGINE)/triggers)
KUBECTL = kubectl $(if $(CONTEXT),--context='$(CONTEXT)')

ARCHES ?= amd64 arm64
DIST ?= dist
# Without the checkout's path in the binaries, a release has the same digests wherever it is built.
RELEASE_FLAGS ?= -trimpath

.PHONY: generate generate-check install dist have-kubectl

generate: ## Write tasks/, pipelines/ and the reference pages from the steps' settings
	go generate ./internal/profile
	go run ./hack/generate

generate-check:
	go generate ./internal/profile && git diff --exit-code docs/profile.schema.json
	go run ./hack/generate -check

install: have-kubectl ## Build, push and install (ENGINE=tekton|argo REGISTRY=host/path, and CONTEXT=name or KUBECONFIG=file)
	$(if $(ENGINE_CRD_$(ENGINE)),,$(error ENGINE must be tekton or argo))
	$(if $(REGISTRY),,$(error Say where the images go, such as REGISTRY=registry.example/belay))
	$(if $(CONTEXT)$(KUBECONFIG),,$(error Name the cluster, with CONTEXT=name or KUBECONFIG=file))
	@$(KUBECTL) get crd $(ENGINE_CRD_$(ENGINE)) >/dev/null || { echo 'The cluster must be reachable, and have $(ENGINE) installed.' >&2; exit 1; }
	@$(MAKE) $(if $(filter bin,$(BINARIES)),build,build-linux-$(ARCH))
	@pinned=$$(for folder in $(INSTALLED); do echo ---; kubectl kustomize $$folder || exit; done | \
		go run ./images/publish -registry='$(REGISTRY)' -plain-http='$(PLAIN_HTTP)' -version='$(VERSION)' -binaries='$(BINARIES)'); \
		$(KUBECTL) apply --server-side --force-conflicts -f - <<<"$$pinned"

dist: have-kubectl $(addprefix build-linux-,$(ARCHES)) ## Make a release in dist/ (REGISTRY=host/path names its final home)
	go run ./images/dist -out='$(DIST)' -version='$(VERSION)' $(if $(REGISTRY),-registry='$(REGISTRY)') $(addprefix bin/linux-,$(ARCHES))

build-linux-%:
	GOOS=linux GOARCH=$* go build $(RELEASE_FLAGS) -ldflags '$(LDFLAGS)' -o bin/linux-$*/ ./steps/... ./cmd/...

have-kubectl:
	@command -v kubectl >/dev/null || hack/tools.sh kubectl >/dev/null

E2E_TOOLS += crane tekton-resolvers
