# shellcheck shell=bash
# Installs the engines from their own programs and manifests. Part of hack/sandbox.sh.

# install_engine NAME: an engine that is already there, whoever installed it, is left as it is.
install_engine() {
  local probe namespace=tekton-pipelines
  case $1 in
  tekton) probe=app=tekton-pipelines-controller ;;
  resolvers) probe=app=tekton-pipelines-resolvers namespace=tekton-pipelines-resolvers ;;
  triggers) probe=app=tekton-triggers-controller ;;
  argo) probe=app=workflow-controller namespace=argo ;;
  *) fail "cannot install '$1': choose tekton, resolvers, triggers or argo" ;;
  esac
  probe=$(run kubectl get pods --all-namespaces --selector "$probe" --output name)
  [[ ! $probe ]] || return 0
  "install_$1"
  await_deployments $namespace
}

apply() { run kubectl apply --server-side -f - >/dev/null; }

# apply_once_served MANIFESTS: a new CRD, or a new webhook's Service, answers some time after the cluster calls it ready.
apply_once_served() {
  local error deadline=$((SECONDS + 600))
  until error=$(apply <<<"$1" 2>&1); do
    ((SECONDS < deadline)) || fail "$error"
    sleep 1
  done
}

await_deployments() { run kubectl -n "$1" wait --for=condition=Available deployment --all --timeout=600s >/dev/null; }

# push_suite TOOL PREFIX PROGRAM...: push an image of each program that the registry lacks, and set $suite to the tool's folder.
push_suite() {
  local program name
  suite=$("$hack/tools.sh" "$1")/$1
  say "pushing the images of $(<"$suite/project") $(<"$suite/version")"
  for program in "${@:3}"; do
    name=$2/$program:$(<"$suite/version")
    run crane config --insecure "$REGISTRY/$name" 2>/dev/null | grep -q Entrypoint || image "$name" "$suite/$program" >/dev/null
  done
}

# resolve PREFIX FILE...: join a Tekton project's manifests, with the images and the version that its release would fill in.
resolve() {
  awk 'FNR == 1 { print "---" } 1' "${@:2}" |
    sed -E "s#ko://$(<"$suite/project")/cmd/([a-z]+)#$REGISTRY/$1/\\1:$(<"$suite/version")#; s#\"?devel\"?\$#$(<"$suite/version")#"
}

install_tekton() {
  push_suite tekton tekton controller webhook entrypoint nop workingdirinit
  # Without set-security-context, the containers that Tekton adds to a pod fail the restricted Pod Security level.
  resolve tekton "$suite"/source/config/{100-namespace/*,20*,300-crds/*,500*,config-*,controller,webhook}.yaml |
    sed -E "s#(\"-shell-image\", )\"[^\"]*\"#\\1\"$REGISTRY/busybox\"#; s#(set-security-context: )\"false\"#\\1\"true\"#" | apply
}

install_resolvers() {
  install_engine tekton
  push_suite tekton-resolvers tekton resolvers
  # The image has no init program, which only the git resolver needs.
  resolve tekton "$suite"/source/config/resolvers/*.yaml | sed '\#- /sbin/tini#,+1d' | apply
}

# triggers_release VERSION: push that version's images, and print its manifests.
triggers_release() {
  push_suite "triggers-$1" triggers controller webhook eventlistenersink interceptors
  resolve triggers "$suite"/source/config/*.yaml "$suite"/source/config/interceptors/*.yaml
}

install_triggers() {
  install_engine tekton
  local release
  release=$(triggers_release v0.37.0)
  # Until the webhook has filled in its rules, the interceptors would be stored without their defaults.
  apply <<<"${release%%apiVersion: triggers.tekton.dev/*}"
  run kubectl wait --for='jsonpath={.webhooks[0].rules}' mutatingwebhookconfiguration/webhook.triggers.tekton.dev --timeout=600s >/dev/null
  apply_once_served "$release"
}

install_argo() {
  push_suite argo-workflows argo workflow-controller argo
  # As in Argo's own image, the executor runs as root unless the pod says otherwise.
  local version executor
  version=$(<"$suite/version")
  executor=$(IMAGE_USER=0 image "argo/argoexec:$version" "$suite/argoexec")
  run kubectl create namespace argo --dry-run=client --output yaml | apply
  kubectl kustomize "$suite/source/manifests/cluster-install" |
    sed -E "s#image: .*/argocli:.*#image: $REGISTRY/argo/argo:$version#; s#image: .*/workflow-controller:.*#image: $REGISTRY/argo/workflow-controller:$version#" | apply
  # By default the controller looks at a workflow every 10 s, which would be most of a test's time.
  run kubectl -n argo patch deployment workflow-controller --patch "
    spec: {template: {spec: {containers: [{name: workflow-controller, args: ['--executor-image=$executor'],
      env: [{name: DEFAULT_REQUEUE_TIME, value: 1s}, {name: LEADER_ELECTION_DISABLE, value: 'true'}]}]}}}" >/dev/null
  run kubectl -n argo rollout status deployment --timeout=600s >/dev/null
}
