#!/usr/bin/env bash
# Installs the release that this script lies in. It needs crane, kubectl and sha256sum.
#   ENGINE=tekton|argo REGISTRY=registry.example/belay CONTEXT=staging [PLAIN_HTTP=true] [TRIGGERS=true] ./install.sh
# KUBECONFIG may take the place of CONTEXT.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

fail() { echo "install: $*" >&2; exit 2; }

[[ ${ENGINE:-} == tekton || ${ENGINE:-} == argo ]] || fail "set ENGINE to tekton or argo"
[[ ${REGISTRY:-} =~ ^(localhost|[A-Za-z0-9-]+[.:][A-Za-z0-9.:-]+)(/[a-z0-9._-]*)*$ ]] ||
  fail "set REGISTRY to where the images go, such as registry.example/belay, without a scheme"
[[ -n ${CONTEXT:-}${KUBECONFIG:-} ]] || fail "name the cluster with CONTEXT or KUBECONFIG"
for program in crane kubectl sha256sum; do command -v $program >/dev/null || fail "$program is not on PATH"; done
registry=${REGISTRY%/}

(cd "$here" && sha256sum --check --quiet SHA256SUMS) || fail "the release is damaged"
source "$here/release.env"

kube() { kubectl --context="${CONTEXT:-}" "$@"; }
push() { crane push --insecure="${PLAIN_HTTP:-false}" "$1" "$registry/${1##*/}:$version"; }

case $ENGINE in
tekton) crd=pipelines.tekton.dev ;;
argo) crd=workflowtemplates.argoproj.io ;;
esac
kube get crd $crd >/dev/null || fail "the cluster must be reachable, and have $ENGINE installed"

for layout in "$here"/images/*; do push "$layout"; done
if [[ $ENGINE == tekton && $registry == "$built_for" ]]; then
  push "$here/tekton-bundle"
elif [[ $ENGINE == tekton ]]; then
  echo "The Tekton bundle is left out, since it names images under $built_for." >&2
fi
apply() { sed "s#image: $built_for/#image: $registry/#" "$here/$1" | kube apply --server-side --force-conflicts -f -; }
apply "belay-$ENGINE.yaml"
[[ ${TRIGGERS:-} != true ]] || apply "belay-$ENGINE-triggers.yaml"
