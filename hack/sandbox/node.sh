#!/usr/bin/env bash
# The sandbox's machine. hack/sandbox.sh starts it as PID 1 of private namespaces, with its state folder as the argument.
set -euo pipefail
state=$1
ip=${REGISTRY%:*}
pods=10.244.0.0/22
services=10.96.0.0/16
cd "$state"

fail() { echo "$*"; exit 1; }

cgroup_v2() { [[ $(stat -fc %T /sys/fs/cgroup) == cgroup2fs ]]; }

# Prints the controllers of each cgroup v1 hierarchy, and this process's place in it.
hierarchies() { awk -F: '$2 != "" { print $2, $3 }' /proc/self/cgroup; }

# The cluster gets the weight of eight processes, so that a compiler beside it does not starve its leases.
join_cgroups() {
  local name controllers path dir
  name=belay-sandbox-$(cksum <<<"$state" | cut -d' ' -f1)
  if cgroup_v2; then
    # Version 2 lets a cgroup hold processes or delegate controllers, never both, so this one cannot nest below the caller's.
    dir=/sys/fs/cgroup/$name
    delegate /sys/fs/cgroup
    mkdir -p "$dir" && echo "$dir" >>cgroups
    echo 800 >"$dir/cpu.weight"
    echo $$ >"$dir/cgroup.procs"
    return
  fi
  while read -r controllers path; do
    dir=/sys/fs/cgroup/${controllers#name=}${path%/}/$name
    mkdir -p "$dir" && echo "$dir" >>cgroups
    [[ ! -f $dir/cpuset.cpus ]] || for file in cpuset.cpus cpuset.mems; do cat "$dir/../$file" >"$dir/$file"; done
    [[ ! -f $dir/cpu.shares ]] || echo 8192 >"$dir/cpu.shares"
    echo $$ >"$dir/cgroup.procs"
  done <<<"$(hierarchies)"
}

delegate() {
  sed -E 's/([^ ]+)/+\1/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control" || fail "cannot delegate the cgroup controllers of $1"
}

mount_cgroups() {
  local controllers dir controller
  if cgroup_v2; then
    mount -t sysfs sysfs /sys
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/init && echo $$ >/sys/fs/cgroup/init/cgroup.procs
    delegate /sys/fs/cgroup
    return
  fi
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r controllers _; do
    dir=/sys/fs/cgroup/${controllers#name=}
    mkdir "$dir" && mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$dir"
    [[ $controllers != *,* ]] || for controller in ${controllers//,/ }; do ln -s "$dir" "/sys/fs/cgroup/$controller"; done
  done <<<"$(hierarchies)"
}

# The node's programs write to fixed paths and set host-wide kernel options. They get private copies of both.
shield_host() {
  local dir setting key
  hostname node
  mount --make-rshared /
  for dir in /run /var/log /var/lib; do
    [[ $state != $dir/* && $(command -v etcd) != $dir/* ]] || fail "the sandbox hides $dir, so set BELAY_CACHE to a folder outside it"
    mount -t tmpfs tmpfs $dir
  done
  mkdir sysctl
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    key=${setting%=*}
    [[ ! -e /proc/sys/$key ]] || { echo "${setting#*=}" >"sysctl/${key##*/}" && mount --bind "sysctl/${key##*/}" "/proc/sys/$key"; }
  done
}

make_network() {
  unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
  ip link set lo up
  ip link add cni0 address 02:00:0a:f4:00:01 type bridge
  ip address add "$ip/${pods#*/}" dev cni0
  ip link set cni0 up
  ip route add $services dev cni0
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
}

make_credentials() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
  openssl req -x509 -newkey rsa:2048 -nodes -keyout api.key -out api.crt -subj /CN=sandbox -days 365 \
    -addext "subjectAltName=IP:127.0.0.1,IP:$ip,IP:10.96.0.1,DNS:kubernetes.default.svc"
  kubectl config set-cluster sandbox --server="https://$ip:6443" --certificate-authority=api.crt --embed-certs
  kubectl config set-cluster etcd --server=http://127.0.0.1:2379
  kubectl config set-credentials admin --token="$token"
  kubectl config set-context sandbox --cluster=sandbox --user=admin
  kubectl config use-context sandbox
}

# The OOM settings and KubeletInUserNamespace let the node run without CAP_SYS_RESOURCE, as inside a container.
# The kubelet takes anonymous calls, which is safe only because nothing outside this network namespace can reach it.
configure_node() {
  mkdir cni
  cat >cni/10-sandbox.conflist <<END
{"cniVersion": "0.4.0", "name": "sandbox", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$pods", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat >containerd.toml <<END
version = 2
root = "$state/containerd"
[plugins."io.containerd.internal.v1.opt"]
  path = "$state/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$REGISTRY/pause"
  restrict_oom_score_adj = true
  disable_apparmor = true
  cni = { bin_dir = "$CNI_PLUGINS", conf_dir = "$state/cni" }
  registry.mirrors."$REGISTRY".endpoint = ["http://$REGISTRY"]
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /var/lib/kubelet/volume-plugins
cgroupDriver: cgroupfs
oomScoreAdj: 0
featureGates: {KubeletInUserNamespace: true}
failSwapOn: false
clusterDNS: [$ip]
clusterDomain: cluster.local
resolvConf: ""
evictionHard: {nodefs.available: 1%, imagefs.available: 1%}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
maxPods: 500
serializeImagePulls: false
registryPullQPS: 0
kubeAPIQPS: 200
kubeAPIBurst: 400
END
  cat >Corefile <<END
.:53 {
  bind $ip
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG sandbox
  }
}
END
}

start() { "$@" &>"log/$1" & }

start_cluster() {
  local client=(--kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000)
  start etcd --data-dir /var/lib/etcd --unsafe-no-fsync --quota-backend-bytes 8000000000 --log-level warn
  start crane registry serve --address "$REGISTRY"
  start containerd -c containerd.toml
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$ip" --service-cluster-ip-range=$services \
    --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv --authorization-mode=RBAC \
    --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
    --service-account-issuer=https://kubernetes.default.svc --kubelet-preferred-address-types=InternalIP
  until kubectl get --raw /readyz &>/dev/null; do
    kill -0 $! 2>/dev/null || fail "kube-apiserver exited: $(tail -n1 log/kube-apiserver)"
    sleep 0.5
  done
  start kube-controller-manager "${client[@]}" --service-account-private-key-file=accounts.key --root-ca-file=api.crt \
    --node-monitor-grace-period=10m
  start kube-scheduler "${client[@]}"
  start kubelet --kubeconfig="$KUBECONFIG" --config kubelet.yaml --node-ip "$ip" --housekeeping-interval 60s
  start kube-proxy --kubeconfig="$KUBECONFIG" --cluster-cidr $pods --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  start coredns -conf Corefile
}

# A cgroup namespace is rooted where its first process stands, so join first and unshare second.
if [[ ${2:-} != joined ]]; then
  join_cgroups
  exec unshare --cgroup "$0" "$state" joined
fi
shield_host
mount_cgroups
make_network
make_credentials
configure_node
start_cluster
wait
