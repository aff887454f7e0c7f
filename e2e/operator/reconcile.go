package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	applyapps "k8s.io/client-go/applyconfigurations/apps/v1"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
)

type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              widgetSpec   `json:"spec"`
	Status            widgetStatus `json:"status"`
}

type widgetSpec struct {
	Count    int64  `json:"count"`
	Replicas int64  `json:"replicas"`
	Mode     string `json:"mode"`
	Operand  bool   `json:"operand"`
}

// size reads the same in every API version, since each has only one of the two fields.
func (s widgetSpec) size() int64 { return s.Count + s.Replicas }

type widgetStatus struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	OperatorVersion    string             `json:"operatorVersion"`
	Conditions         []metav1.Condition `json:"conditions"`
}

var errOperandStarting = errors.New("the operand is starting")

func (c *controller) reconcile(ctx context.Context, object *unstructured.Unstructured) error {
	var w widget
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &w); err != nil {
		return err
	}
	widgets := c.widgets.Namespace(w.Namespace)

	finalizer := c.cfg.group + "/" + c.cfg.finalizer
	deleting, held := w.DeletionTimestamp != nil, slices.Contains(w.Finalizers, finalizer)
	if deleting == held {
		finalizers := slices.DeleteFunc(w.Finalizers, func(name string) bool { return name == finalizer })
		if !deleting {
			finalizers = append(finalizers, finalizer)
		}
		object.SetFinalizers(finalizers)
		_, err := widgets.Update(ctx, object, metav1.UpdateOptions{})
		return err
	}
	if deleting {
		return nil
	}

	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Reconciled", ObservedGeneration: w.Generation}
	var unfinished error
	if w.Spec.size() > c.cfg.maxReplicas {
		ready.Status, ready.Reason = metav1.ConditionFalse, "Unsupported"
		ready.Message = fmt.Sprintf("version %s manages at most %d replicas", c.cfg.version, c.cfg.maxReplicas)
	} else if unfinished = errors.Join(c.issueKey(ctx, &w), c.runOperand(ctx, &w)); unfinished != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "Progressing", unfinished.Error()
	}

	status := widgetStatus{ObservedGeneration: w.Generation, OperatorVersion: c.cfg.version, Conditions: slices.Clone(w.Status.Conditions)}
	meta.SetStatusCondition(&status.Conditions, ready)
	if reflect.DeepEqual(status, w.Status) {
		return unfinished
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&status)
	if err != nil {
		return err
	}
	object.Object["status"] = fields
	_, err = widgets.UpdateStatus(ctx, object, metav1.UpdateOptions{})
	return errors.Join(unfinished, err)
}

// issueKey stands for work that cannot be undone: it makes a new key whenever the spec looks changed.
func (c *controller) issueKey(ctx context.Context, w *widget) error {
	secrets := c.core.CoreV1().Secrets(w.Namespace)
	spec := fmt.Sprintf("%d/%s", w.Spec.size(), w.Spec.Mode)
	issued := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: w.Name + "-key", OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(w, w.GroupVersionKind())}},
		StringData: map[string]string{"spec": spec, "key": rand.Text()},
	}
	live, err := secrets.Get(ctx, issued.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = secrets.Create(ctx, issued, metav1.CreateOptions{})
	case err == nil && string(live.Data["spec"]) != spec:
		_, err = secrets.Update(ctx, issued, metav1.UpdateOptions{})
	}
	return err
}

func (c *controller) runOperand(ctx context.Context, w *widget) error {
	if !w.Spec.Operand {
		return nil
	}
	labels := map[string]string{"widget": w.Name}
	container := applycore.Container().WithName("operand").WithImage(c.cfg.image).WithArgs("--operand").
		WithEnv(applycore.EnvVar().WithName("REVISION").WithValue(c.cfg.operandRevision))
	owner := applymeta.OwnerReference().WithAPIVersion(w.APIVersion).WithKind(w.Kind).WithName(w.Name).WithUID(w.UID).WithController(true)
	desired := applyapps.Deployment(w.Name+"-operand", w.Namespace).WithOwnerReferences(owner).WithSpec(applyapps.DeploymentSpec().
		WithSelector(applymeta.LabelSelector().WithMatchLabels(labels)).
		WithTemplate(applycore.PodTemplateSpec().WithLabels(labels).WithSpec(applycore.PodSpec().WithContainers(container))))
	live, err := c.core.AppsV1().Deployments(w.Namespace).Apply(ctx, desired, metav1.ApplyOptions{FieldManager: "widget-operator", Force: true})
	if err != nil {
		return err
	}
	if s := live.Status; s.ObservedGeneration < live.Generation || s.UpdatedReplicas != s.Replicas || s.AvailableReplicas == 0 {
		return errOperandStarting
	}
	return nil
}
