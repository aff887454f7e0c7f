#!/usr/bin/env bash
# A throwaway one-node Kubernetes with real pods, in private namespaces with no route out. See docs/sandbox.md.
set -euo pipefail
shopt -s inherit_errexit
hack=$(dirname "$(readlink -f "$0")")

usage() {
  cat >&2 <<END
usage: hack/sandbox.sh COMMAND
  check                         install what the sandbox needs, or name what is missing
  up                            start the sandbox, unless it is running
  down                          stop it and remove its files
  run COMMAND...                run a command in its network, with KUBECONFIG, REGISTRY and PATH set
  with COMMAND...               up, run, and then down, unless it was running before
  install NAME...               install tekton, resolvers, triggers or argo, unless the cluster has it
  image NAME BINARY [ARG...]    push an image that runs a static binary, and print its reference
  triggers-release VERSION      push the images of Tekton Triggers, and print its manifests
To use a cluster of your own instead, set SANDBOX_KUBECONFIG and SANDBOX_REGISTRY.
END
  exit 2
}

say() { echo "sandbox: $*" >&2; }
fail() { say "$@"; exit 1; }

PATH=$("$hack/tools.sh"):$PATH
state=$(realpath -m "${SANDBOX_DIR:-${PATH%%/bin:*}}/sandbox")
own_cluster=${SANDBOX_KUBECONFIG:-}
if [[ $own_cluster ]]; then
  [[ -r $own_cluster ]] || fail "cannot read SANDBOX_KUBECONFIG, $own_cluster"
  [[ ${SANDBOX_REGISTRY:-} ]] || fail "SANDBOX_KUBECONFIG needs SANDBOX_REGISTRY: a registry that this machine, the nodes and the pods all reach by that name"
  SANDBOX_KUBECONFIG=$(realpath "$own_cluster")
  export KUBECONFIG=$SANDBOX_KUBECONFIG REGISTRY=$SANDBOX_REGISTRY
  unset BELAY_TEST_KUBECONFIG
else
  export KUBECONFIG=$state/kubeconfig BELAY_TEST_KUBECONFIG=$state/kubeconfig REGISTRY=10.244.0.1:5000
fi

# shellcheck source=hack/sandbox/engines.sh
source "$hack/sandbox/engines.sh"

node_pid() { cat "$state/pid" 2>/dev/null; }

# The command line rules out another process that has been given a stale PID.
running() { grep -qzxF "$state" "/proc/$(node_pid)/cmdline" 2>/dev/null; }

# enter COMMAND...: replace this shell with the command, in the cluster's network.
enter() {
  [[ ! $own_cluster ]] || exec "$@"
  running || fail "it is not running; start it with hack/sandbox.sh up"
  exec env -u http_proxy -u https_proxy -u HTTP_PROXY -u HTTPS_PROXY GOPROXY=off nsenter --net="/proc/$(node_pid)/ns/net" "$@"
}

run() { (enter "$@"); }

cni_plugins() {
  local dir
  for dir in /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    [[ ! -x $dir/bridge ]] || { echo "$dir"; return; }
  done
  return 1
}

static_busybox() { command -v busybox >/dev/null && ! ldd "$(command -v busybox)" &>/dev/null; }

install_system_packages() {
  local missing=() pair
  if [[ ! $own_cluster ]]; then
    for pair in containerd:containerd runc:runc iptables:iptables conntrack:conntrack ip:iproute2 openssl:openssl nsenter:util-linux; do
      command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    cni_plugins >/dev/null || missing+=(containernetworking-plugins)
  fi
  static_busybox || missing+=(busybox-static)
  ((${#missing[@]})) || return 0
  { command -v apt-get >/dev/null && ((EUID == 0)); } || fail "install these packages first: ${missing[*]}"
  say "installing ${missing[*]}"
  { apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}"; } >/dev/null
}

check() {
  [[ $own_cluster ]] || { [[ $(uname) == Linux ]] && ((EUID == 0)); } ||
    fail "it needs Linux and root; otherwise name a cluster with SANDBOX_KUBECONFIG and SANDBOX_REGISTRY"
  install_system_packages
  "$hack/tools.sh" kubectl crane helm3 helm4 >/dev/null
  if [[ $own_cluster ]]; then
    kubectl get --raw /readyz &>/dev/null || fail "the cluster in $KUBECONFIG does not answer"
  else
    "$hack/tools.sh" coredns kubelet kube-{proxy,apiserver,controller-manager,scheduler} etcd >/dev/null
  fi
}

up() {
  check
  if [[ $own_cluster ]]; then
    image busybox "$(command -v busybox)" >/dev/null
    return
  fi
  ! running || return 0
  down
  say "starting a one-node cluster; its logs are in $state/log"
  mkdir -p "$state/log" && chmod 700 "$state"
  [[ -d /proc/sys/net/bridge ]] || modprobe br_netfilter || fail "the kernel lacks br_netfilter, which Services need"
  # The node is PID 1 of its namespaces, so one kill ends every process and unmounts everything.
  CNI_PLUGINS=$(cni_plugins) setsid unshare --net --mount --uts --pid --fork --kill-child --mount-proc \
    "$hack/sandbox/node.sh" "$state" </dev/null &>"$state/log/node" &
  echo $! >"$state/pid"
  disown
  await_node
}

await_node() {
  local deadline=$((SECONDS + 300))
  until sleep 0.5 && run kubectl get serviceaccount default &>/dev/null; do
    running && ((SECONDS < deadline)) || fail "the cluster did not start: $(tail -n1 "$state/log/node")"
  done
  image pause "$(command -v busybox)" sleep 2147483647 >/dev/null
  image busybox "$(command -v busybox)" >/dev/null
  run kubectl wait --for=create --for=condition=Ready node/node --timeout=300s >/dev/null ||
    fail "the node did not turn ready: $(tail -n1 "$state/log/kubelet")"
}

down() {
  [[ ! $own_cluster ]] || return 0
  ! running || kill -9 "$(node_pid)"
  local cgroup deadline=$((SECONDS + 120))
  # A cgroup can be removed only once it is empty, so this also waits for the last process.
  [[ ! -f $state/cgroups ]] || while read -r cgroup; do
    until [[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete 2>/dev/null; do
      ((SECONDS < deadline)) || fail "processes remain in $cgroup"
      sleep 0.2
    done
  done <"$state/cgroups"
  rm -rf "$state"
}

with() {
  running || trap down EXIT
  trap 'exit 130' INT TERM HUP
  up
  run "$@"
}

# image NAME BINARY [ARG...]: the image holds that binary alone, and runs as IMAGE_USER, by default not root.
image() (
  local reference=$REGISTRY/$1 program=/bin/${2##*/} work
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  install -D "$2" "$work/root$program"
  mkdir -m1777 "$work/root/tmp"
  # Tekton's controllers expect their programs where ko would put them.
  ln -s bin "$work/root/ko-app"
  tar -C "$work/root" --owner=0 --group=0 --mtime=@0 --sort=name -cf "$work/layer.tar" .
  shift 2
  {
    run crane append --insecure --oci-empty-base -f "$work/layer.tar" -t "$reference" >/dev/null &&
      run crane mutate --insecure "$reference" --entrypoint "$(IFS=,; echo "$program${*:+,$*}")" \
        --set-platform "linux/$(go env GOARCH)" --env PATH=/bin --user "${IMAGE_USER:-65532}"
  } 2>"$work/log" || fail "pushing $reference: $(tail -n1 "$work/log")"
)

command=${1:-}
shift || true
case $command:$# in
check:0 | up:0 | down:0) "$command" ;;
run:0 | with:0 | install:0 | image:[01]) usage ;;
run:*) enter "$@" ;;
with:* | image:*) "$command" "$@" ;;
triggers-release:1) triggers_release "$1" ;;
install:*) for engine; do install_engine "$engine"; done ;;
*) usage ;;
esac
