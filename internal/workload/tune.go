package workload

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"belay/internal/profile"
)

// Tune lays the profile's surge and unavailability over the Deployments and DaemonSets among the objects, in place.
// A Deployment that was to be recreated rolls instead. A DaemonSet that is updated only on deletion stays so.
func Tune(objects []*unstructured.Unstructured, policy profile.RollingUpdate) {
	if policy.MaxSurge == nil && policy.MaxUnavailable == nil {
		return
	}
	for _, object := range objects {
		spec, hasSpec := object.Object["spec"].(map[string]any)
		if !hasSpec || !isWorkload(object) || !policy.Covers(object.GetName()) {
			continue
		}
		switch kind, _, _ := unstructured.NestedString(spec, "updateStrategy", "type"); {
		case object.GetKind() == deployment:
			chart, _, _ := unstructured.NestedMap(spec, "strategy", "rollingUpdate")
			spec["strategy"] = rolling(deploymentLimits(chart, policy))
		case object.GetKind() == daemonSet && kind != string(appsv1.OnDeleteDaemonSetStrategyType):
			spec["updateStrategy"] = rolling(daemonSetLimits(policy))
		}
	}
}

func rolling(surge, unavailable *intstr.IntOrString) map[string]any {
	limits := map[string]any{}
	for key, amount := range map[string]*intstr.IntOrString{"maxSurge": surge, "maxUnavailable": unavailable} {
		if amount.Type == intstr.String {
			limits[key] = amount.StrVal
		} else {
			limits[key] = int64(amount.IntVal)
		}
	}
	return map[string]any{"type": string(appsv1.RollingUpdateDeploymentStrategyType), "rollingUpdate": limits}
}

// deploymentLimits keeps the chart's other limit, unless both would then be zero.
func deploymentLimits(chart map[string]any, policy profile.RollingUpdate) (surge, unavailable *intstr.IntOrString) {
	surge = cmp.Or(policy.MaxSurge, amountOf(chart["maxSurge"]))
	unavailable = cmp.Or(policy.MaxUnavailable, amountOf(chart["maxUnavailable"]))
	if isZero(surge) && isZero(unavailable) {
		one := new(intstr.FromInt32(1))
		return cmp.Or(policy.MaxSurge, one), cmp.Or(policy.MaxUnavailable, one)
	}
	return surge, unavailable
}

// daemonSetLimits picks one, because a DaemonSet either surges or goes unavailable.
func daemonSetLimits(policy profile.RollingUpdate) (surge, unavailable *intstr.IntOrString) {
	zero, one := new(intstr.FromInt32(0)), new(intstr.FromInt32(1))
	switch {
	case policy.MaxUnavailable != nil && !isZero(policy.MaxUnavailable):
		return zero, policy.MaxUnavailable
	case policy.MaxSurge != nil && isZero(policy.MaxSurge):
		return zero, one
	}
	return cmp.Or(policy.MaxSurge, one), zero
}

func amountOf(value any) *intstr.IntOrString {
	switch amount := value.(type) {
	case string:
		return new(intstr.FromString(amount))
	case int64:
		return new(intstr.FromInt32(int32(amount)))
	case float64:
		return new(intstr.FromInt32(int32(amount)))
	}
	return new(defaultLimit)
}

func isZero(amount *intstr.IntOrString) bool { return strings.TrimSuffix(amount.String(), "%") == "0" }
