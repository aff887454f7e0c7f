#!/usr/bin/env bash
# Upgrades the sample operator twice through a real engine: to a good version, and to a broken one that is rolled back.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$(readlink -f "$0")")/.."
engine=${1:-}
namespace=belay-demo

headline() { printf '\n==== %s\n' "$*"; }
fail() { echo "demo: $*" >&2; exit 1; }
show() { echo "\$ $*"; "$@"; }

prepare() {
  local tools
  case $engine in
  tekton) tools=(tekton tkn) ;;
  argo) tools=(argo-workflows argo) ;;
  *) fail "ENGINE must be tekton or argo" ;;
  esac
  hack/sandbox.sh check
  headline "Building $engine from source. This takes several minutes, the first time only."
  hack/tools.sh "${tools[@]}" >/dev/null
  headline "Building Belay and the sample operator, which takes as long again the first time."
  make build
  go build ./images/publish ./e2e/operator/...
  headline "Getting a cluster."
  exec hack/sandbox.sh with hack/demo.sh "$engine" in-cluster
}

install_everything() {
  headline "Installing $engine and Belay."
  hack/sandbox.sh install "$engine"
  make install ENGINE="$engine" REGISTRY="$REGISTRY/belay" PLAIN_HTTP=true KUBECONFIG="$KUBECONFIG" >/dev/null

  headline "Installing the sample operator 1.0.0 with Helm, and one of its custom resources."
  go run ./e2e/operator/publish '1.0.0={crd: {storage: v1alpha1}}' 1.1.0 '1.2.0={flaw: crash}'
  kubectl create namespace $namespace
  trap uninstall EXIT
  helm4 install widget "oci://$REGISTRY/charts/widget" --version 1.0.0 --namespace $namespace --plain-http --wait >/dev/null
  create_widget w1
  kubectl -n belay create configmap $namespace --from-file=profile.yaml=e2e/operator/sample/profile.yaml
  uid=$(widget w1 .metadata.uid)
  report
}

uninstall() {
  kubectl -n $namespace delete widgets.example.test --all --timeout=60s || true
  helm4 uninstall widget --namespace $namespace --ignore-not-found || true
  kubectl delete namespace $namespace --wait=false
  kubectl -n belay delete configmap $namespace --ignore-not-found
  # A run's attachments and its backup are named after its record.
  kubectl -n belay get secrets --output name |
    grep -Ff <(kubectl -n belay get secrets --selector belay/namespace=$namespace --output name | cut -d/ -f2) |
    xargs -r kubectl -n belay delete || true
} >/dev/null

widget() { kubectl -n $namespace get widgets.example.test "$1" --output "jsonpath={$2}"; }

# A new webhook takes a moment to be reachable through its Service.
create_widget() {
  for _ in {1..30}; do
    ! sed "s/name: w1/name: $1/" e2e/operator/sample/widget.yaml | kubectl -n $namespace create -f - &>/dev/null || break
    sleep 1
  done
  kubectl -n $namespace wait --for=condition=Ready "widgets.example.test/$1" --timeout=120s >/dev/null
}

report() {
  helm4 history widget --namespace $namespace
  echo "Widget w1: UID $(widget w1 .metadata.uid), $(widget w1 .spec.replicas) replicas," \
    "stored as $(kubectl get crd widgets.example.test --output 'jsonpath={.status.storedVersions[*]}')."
}

# for_people drops each step's JSON result, and the engine's own bookkeeping.
for_people() { sed -uE '/\] (\{"step":|time=.*argo=true|(Error: )?dependency ")/d; /^(failed to get logs for task|$)/d'; }

# upgrade: take the next hop, show the run's log, and succeed only if the run does.
upgrade() {
  local parameters=(-p release=widget -p "namespace=$namespace" -p "operator=$namespace" -p "chart=oci://$REGISTRY/charts/widget"
    -p plain-http=true -p soak=10s)
  if [[ $engine == tekton ]]; then
    show tkn pipeline start belay-upgrade -n belay -s belay --use-param-defaults --showlog --exit-with-pipelinerun-error \
      --pipeline-timeout 9h --tasks-timeout 6h "${parameters[@]}" 2>&1 | for_people
    return
  fi
  local name
  name=belay-demo-$(date +%s)
  show argo submit -n belay --from workflowtemplate/belay-upgrade --name "$name" --output name "${parameters[@]}"
  echo "Waiting for the workflow, which takes about a minute. Its log follows."
  argo wait -n belay "$name" >/dev/null || true
  kubectl -n belay get pods --selector "workflows.argoproj.io/workflow=$name" --sort-by .metadata.creationTimestamp --output name |
    while read -r pod; do argo_log "$pod"; done
  [[ $(kubectl -n belay get workflow "$name" --output 'jsonpath={.status.phase}') == Succeeded ]]
}

# argo_log POD: Argo calls a pod's last container main, so each step is named after its image instead.
argo_log() {
  local container image
  kubectl -n belay get "$1" --output 'jsonpath={range .spec.containers[?(@.name!="wait")]}{.name} {.image}{"\n"}{end}' |
    while read -r container image; do
      image=${image##*/}
      kubectl -n belay logs "$1" --container "$container" | sed "s/^/[${image%%[:@]*}] /" | for_people
    done
}

# expect VERSION: that version reconciles a new Widget, and the first Widget is still the same object.
expect() {
  report
  create_widget "probe-$((++probes))"
  [[ $(widget "probe-$probes" .status.operatorVersion) == "$1" ]] || fail "the operator that reconciles is not $1"
  [[ $(widget w1 .metadata.uid) == "$uid" && $(widget w1 .spec.replicas) == 3 ]] || fail "Widget w1 was not kept"
  echo "Operator $1 reconciled a new Widget just now."
}

[[ ${2:-} == in-cluster ]] || prepare
probes=0
install_everything

headline "A good upgrade: 1.1.0 stores its custom resources in a new API version."
upgrade || fail "the good upgrade failed"
expect 1.1.0

headline "A broken upgrade: 1.2.0 crashes at start, so this run must fail and roll back."
! upgrade || fail "the broken upgrade succeeded"
helm4 history widget --namespace $namespace | grep -F widget-1.2.0 >/dev/null || fail "the run failed before it tried 1.2.0"
expect 1.1.0

headline "Done. The good version went in, the broken one came back out, and nothing was lost."
