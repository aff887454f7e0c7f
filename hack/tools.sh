#!/usr/bin/env bash
# Installs the named programs into a cache outside the checkout, where they are lacking, and prints the folder that holds them.
# Packaged programs come from conda-forge. The others are built from the Go modules pinned in hack/tools/.
set -euo pipefail
shopt -s inherit_errexit
pins=$(dirname "$(readlink -f "$0")")/tools
cache=${BELAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/belay}
kubernetes=1.34.3

install_tool() {
  case $1 in
  kube-apiserver | kube-controller-manager | kube-scheduler) packaged "$1" kubernetes-server=$kubernetes ;;
  kubelet | kube-proxy) packaged "$1" kubernetes-node=$kubernetes ;;
  kubectl) packaged "$1" kubernetes-client=$kubernetes ;;
  helm3) packaged "$1" kubernetes-helm=3.19.0 helm ;;
  helm4) packaged "$1" kubernetes-helm=4.2.0 helm ;;
  coredns) packaged "$1" coredns=1.8.4 ;;
  crane) packaged "$1" crane=0.21.6 ;;
  gitea) packaged "$1" gitea=1.25.5 ;;
  golangci-lint) packaged "$1" golangci-lint=2.12.2 ;;
  prometheus) packaged "$1" prometheus=2.34.0 ;;
  weed) packaged "$1" seaweedfs=4.18 ;;
  etcd) built "$1" etcd go.etcd.io/etcd/server/v3 ;;
  tkn) built "$1" tkn github.com/tektoncd/cli/cmd/tkn ;;
  argo) built "$1" argo github.com/argoproj/argo-workflows/v3/cmd/argo ;;
  knative-migrate) built "$1" tekton knative.dev/pkg/apiextensions/storageversion/cmd/migrate ;;
  tekton) suite "$1" tekton controller webhook entrypoint nop workingdirinit ;;
  tekton-resolvers) suite "$1" tekton resolvers ;;
  argo-workflows) suite "$1" argo workflow-controller argoexec argo ;;
  triggers-v0.36.0 | triggers-v0.37.0) suite "$1" "$1" controller webhook eventlistenersink interceptors ;;
  *) fail "there is no tool named '$1'; hack/tools.sh lists them" ;;
  esac
}

fail() { echo "tools: $*" >&2; exit 1; }

need() { command -v "$1" >/dev/null || fail "$1 is needed to install $tool, and is not on PATH"; }

# once TARGET COMMAND...: run the command unless the target exists. Concurrent callers wait for the first.
once() {
  local target=$1
  shift
  [[ ! -e $target ]] || return 0
  need flock
  (flock 9 && { [[ -e $target ]] || "$@" >&2; }) 9>"$target.lock"
}

link() { [[ $(readlink "$cache/bin/$1") == "$2" ]] || ln -sfn "$2" "$cache/bin/$1"; }

# packaged NAME PACKAGE=VERSION [PROGRAM]
packaged() {
  local dir=$cache/conda/${2/=/-}
  once "$dir.done" create_environment "$dir" "$2"
  link "$1" "$dir/bin/${3:-$1}"
}

create_environment() {
  need micromamba
  echo "Installing $2 from conda-forge."
  # Environments share micromamba's package cache, so they are made one at a time.
  rm -rf "$1" && flock "$cache/conda/lock" micromamba create -qy -p "$1" --override-channels -c conda-forge "$2" >/dev/null && touch "$1.done"
}

# built NAME MODULE PACKAGE
built() {
  local dir
  dir=$(workspace "$2")
  once "$dir/$1" compile "$dir" "$1" "$3"
  link "$1" "$dir/$1"
}

# suite NAME MODULE COMMAND...: a folder with several of a project's programs, and its files under source/.
suite() {
  local dir command
  dir=$(workspace "$2")
  for command in "${@:3}"; do
    once "$dir/$command" compile "$dir" "$command" "$(<"$dir/project")/cmd/$command"
  done
  link "$1" "$dir"
}

# workspace MODULE: print the folder in which that module's programs are built. A changed pin gets a new one.
workspace() {
  local dir
  dir=$cache/go/$1-$(cksum <"$pins/$1/go.mod" | cut -d' ' -f1)
  mkdir -p "$dir"
  once "$dir/project" prepare "$1" "$dir"
  echo "$dir"
}

prepare() {
  local project source
  need go
  cp "$pins/$1"/go.{mod,sum} "$2" && cd "$2" || return
  echo "Downloading the source of $1."
  read -r project source < <(quiet_go list -find -f '{{.Module.Path}} {{.Module.Dir}}' tool) || return
  rm -rf source && cp -r --no-preserve=mode "$source" source || return
  if [[ $1 == argo ]]; then
    # A module archive holds neither symbolic links nor the built web pages, and Argo compiles in both.
    ln -s signal_darwin.go source/workflow/executor/osspecific/signal_linux.go &&
      install -D /dev/null source/ui/dist/app/index.html && go mod edit -replace "$project=./source" || return
  fi
  go list -m -f '{{.Version}}' "$project" >version && echo "$project" >project
}

compile() {
  need go
  echo "Building $3. The first build takes minutes; later runs find it in $cache."
  CGO_ENABLED=0 quiet_go build -C "$1" -buildvcs=false -ldflags='-s -w' -o "$2.partial" "$3" && mv "$1/$2.partial" "$1/$2"
}

# quiet_go is go without a line for each of some hundred downloads.
quiet_go() { { go "$@" 2>&1 >&3 | sed '/^go: downloading/d' >&2; } 3>&1; }

mkdir -p "$cache"/{bin,conda,go}
for tool; do install_tool "$tool"; done
echo "$cache/bin"
