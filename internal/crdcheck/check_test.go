package crdcheck_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"belay/internal/crd"
	"belay/internal/crd/crdtest"
	"belay/internal/crdcheck"
	"belay/internal/finding"
)

var spec = crdtest.Spec

// secret is the stored value that no finding may quote.
const secret = "hunter2"

// change is an upgrade that harms one object and spares another.
type change struct {
	old, next      []string
	harmed, spared string
	want           []string
}

func within(old, next, harmed, spared string, want ...string) change {
	return change{[]string{"v1 " + old}, []string{"v1 " + next}, harmed, spared, want}
}

func list(fields string) string {
	return spec("items: {type: array, maxItems: 9, items: {type: object, properties: {" + fields + "}}}")
}

func dictionary(fields string) string {
	return spec("byName: {type: object, additionalProperties: {type: object, properties: {" + fields + "}}}")
}

const (
	text   = "a: {type: string}"
	texts  = "a: {type: string}, b: {type: string}"
	number = "a: {type: integer}"
)

var changes = map[string]change{
	"a field goes": within(spec(texts), spec(text), "spec: {b: hunter2}", "spec: {a: x}", "block value-lost:spec.b"),
	"a field goes from a list's items": within(list(texts), list(text),
		"spec: {items: [{a: x}, {b: hunter2}, {b: z}]}", "spec: {items: [{a: x}]}", "block value-lost:spec.items[*].b"),
	"a field goes from a map's values": within(dictionary(texts), dictionary(text),
		"spec: {byName: {hunter2.x: {b: z}}}", "spec: {byName: {k: {a: x}}}", "block value-lost:spec.byName.*.b"),
	"a field goes from status": within("status: {type: object, properties: {"+texts+"}}", "status: {type: object, properties: {"+text+"}}",
		"status: {b: hunter2}", "status: {a: x}", "block value-lost:status.b"),
	"an empty object goes": within(spec(text+", selfSigned: {type: object}"), spec(text), "spec: {selfSigned: {}}", "spec: {}", "block value-lost:spec.selfSigned"),
	"unknown fields are no longer kept": within("spec: {type: object, x-kubernetes-preserve-unknown-fields: true}", spec(text),
		"spec: {a: x, other: {deep: hunter2}}", "spec: {a: x}", "block value-lost:spec.other"),
	"an embedded resource is pruned": within(
		spec("template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}"),
		spec("template: {type: object, x-kubernetes-embedded-resource: true, properties: {"+text+"}}"),
		"spec: {template: {apiVersion: v1, kind: K, data: hunter2}}", "spec: {template: {apiVersion: v1, kind: K, metadata: {name: m}, a: x}}",
		"block value-lost:spec.template.data"),
	"an object becomes an embedded resource": within(
		spec("template: {type: object, x-kubernetes-preserve-unknown-fields: true}"),
		spec("template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}"),
		"spec: {template: {apiVersion: v1}}", "spec: {template: {apiVersion: v1, kind: K}}", "block value-invalid:spec.template.kind"),
	"a field that holds its default goes": within(spec("a: {type: string, default: x}"), "spec: {type: object}", "spec: {}", "{}", "warn default-lost:spec.a"),
	"a type changes in status": within("status: {type: object, properties: {"+number+"}}", "status: {type: object, properties: {"+text+"}}",
		"status: {a: 3}", "{}", "block value-retyped:status.a"),
	"an enum narrows":   within(spec(text), spec("a: {type: string, enum: [x]}"), "spec: {a: hunter2}", "spec: {a: x}", "block value-invalid:spec.a"),
	"a format is added": within(spec(text), spec("a: {type: string, format: date}"), "spec: {a: hunter2}", "spec: {a: '2026-01-01'}", "block value-invalid:spec.a"),
	"a pattern is added under a map": within(dictionary(text), dictionary("a: {type: string, pattern: ^x}"),
		"spec: {byName: {hunter2.k: {a: hunter2}}}", "spec: {byName: {k: {a: x}}}", "block value-invalid:spec.byName.*.a"),
	"a field becomes required": within(spec(texts), "spec: {type: object, required: [b], properties: {"+texts+"}}",
		"spec: {a: x}", "spec: {b: x}", "block value-invalid:spec.b"),
	"fields exclude each other": within(spec(texts), "spec: {type: object, oneOf: [{required: [a]}, {required: [b]}], properties: {"+texts+"}}",
		"spec: {a: x, b: hunter2}", "spec: {b: x}", "block value-invalid:spec"),
	"a CEL rule is added": within(list(text),
		list(`a: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: "self == 'x'", messageExpression: "'got ' + self"}]}`),
		"spec: {items: [{a: hunter2}]}", "spec: {items: [{a: x}]}", "block value-invalid:spec.items[*].a"),
	"a CEL rule cannot be evaluated": within(spec(text), spec(`a: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: "{'x': true}[self]"}]}`),
		"spec: {a: hunter2}", "spec: {a: x}", "block value-invalid:spec.a"),
	"a list becomes a set": within(spec("a: {type: array, items: {type: string}}"), spec("a: {type: array, x-kubernetes-list-type: set, items: {type: string}}"),
		"spec: {a: [hunter2, hunter2]}", "spec: {a: [x, z]}", "block value-invalid:spec.a[*]"),
	"a default is added": within(spec(text), "spec: {type: object, required: [a], properties: {a: {type: string, default: x}}}",
		"spec: {}", "spec: {a: z}", "warn value-defaulted:spec.a"),
	"a default is removed": within(spec("a: {type: string, default: x}"), spec(text), "spec: {}", "spec: {a: x}", "warn value-defaulted:spec.a"),
	"a default changes in a list": within(
		spec("items: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [b], items: {type: object, required: [b], properties: {a: {type: string, default: x}, b: {type: string}}}}"),
		spec("items: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [b], items: {type: object, required: [b], properties: {a: {type: string, default: z}, b: {type: string}}}}"),
		"spec: {items: [{b: k}]}", "spec: {items: [{b: k, a: x}]}", "warn value-defaulted:spec.items[*].a"),
	"the storage version renames a field": {[]string{"v1 " + spec(texts)}, []string{"v1 " + spec(texts), "v2* " + spec(text)},
		"spec: {b: hunter2}", "spec: {a: x}", []string{"block value-lost:spec.b"}},
	"a version that users write through tightens": {[]string{"v1 " + spec(text), "v2* " + spec(text)}, []string{"v1 " + spec("a: {type: string, enum: [x]}"), "v2* " + spec(text)},
		"spec: {a: hunter2}", "spec: {a: x}", []string{"block value-invalid:spec.a"}},
}

func check(f *crdtest.Fixture, t crd.Transition, o crdcheck.Options) []finding.Finding {
	findings, err := crdcheck.Check(f.Context(), f.Client, t, o)
	require.NoError(f, err)
	return findings
}

func serious(f *crdtest.Fixture, target *crd.CRD) []string {
	return f.Serious(check(f, f.To(target), crdcheck.Options{}))
}

func TestOnlyHarmedObjectsStopAChange(t *testing.T) {
	crdtest.Each(t, changes, func(f *crdtest.Fixture, c change) {
		f.Install(f.Widgets(c.old...))
		transition := f.To(f.Widgets(c.next...))
		f.Apply("v1", "spared", c.spared)
		assert.Empty(f, f.Serious(check(f, transition, crdcheck.Options{})))

		f.Apply("v1", "harmed", c.harmed)
		findings := check(f, transition, crdcheck.Options{})
		require.Equal(f, c.want, f.Serious(findings))
		assert.Equal(f, []string{"Widget/default/harmed"}, findings[0].Examples)
		assert.NotContains(f, fmt.Sprint(findings), secret)
		assert.Equal(f, transition.Before[0].ResourceVersion, f.Live().ResourceVersion)
		f.Log(findings[0].Message)
	})
}

func TestGoingBackIsStoppedByTheSpecAndNotByTheStatus(t *testing.T) {
	f := crdtest.New(t)
	version := func(fields string) string {
		return "v1 " + spec(fields) + ", status: {type: object, properties: {" + fields + "}}"
	}
	f.Install(f.Widgets(version(texts)))
	f.Apply("v1", "w1", "{spec: {b: x}, status: {b: x}}")
	transition := f.To(f.Widgets(version(text)))
	transition.Returning = true
	findings := check(f, transition, crdcheck.Options{})
	assert.Equal(t, []string{"block value-lost:spec.b"}, f.Serious(findings))
	assert.Contains(t, fmt.Sprint(findings), finding.ID(finding.StatusDropped, f.Name()+":status.b"))
}

func TestOneCauseIsOneFinding(t *testing.T) {
	f := crdtest.New(t)
	f.Install(f.Widgets("v1 " + spec(texts)))
	for i := range 60 {
		f.Apply("v1", fmt.Sprint("w", i), "spec: {b: x}")
	}
	findings := check(f, f.To(f.Widgets("v1 "+spec(text))), crdcheck.Options{})
	require.Equal(t, []string{"block value-lost:spec.b"}, f.Serious(findings))
	assert.Equal(t, 60, findings[0].Count)
	assert.Len(t, findings[0].Examples, finding.MaxExamples)
}

func TestAnOldViolationIsNotBlamedOnTheUpgrade(t *testing.T) {
	f := crdtest.New(t)
	f.Install(f.Widgets("v1 " + spec(texts)))
	f.Apply("v1", "w1", "spec: {a: gone, b: long}")
	f.Overwrite(f.Widgets("v1 " + spec("a: {type: string, enum: [x]}, b: {type: string}")))
	assert.Empty(t, serious(f, f.Widgets("v1 "+spec("a: {type: string, enum: [x, z]}, b: {type: string}"))))
	assert.Equal(t, []string{"block value-invalid:spec.b"},
		serious(f, f.Widgets("v1 "+spec(`a: {type: string, enum: [x]}, b: {type: string, x-kubernetes-validations: [{rule: "size(self) < 2"}]}`))))
}

func TestAValueThatOnlyAnOldStoredVersionShows(t *testing.T) {
	f := crdtest.New(t)
	f.Install(f.Widgets("v1alpha1 " + spec(texts)))
	f.Apply("v1alpha1", "w1", "spec: {b: x}")
	f.Overwrite(f.Widgets("v1alpha1 "+spec(texts), "v1* "+spec(text)))
	assert.Equal(t, []string{"block value-lost:spec.b", "warn version-in-use:v1alpha1"}, serious(f, f.Widgets("v1 "+spec(text))))
}

func TestChangesReadWell(t *testing.T) {
	f := crdtest.New(t)
	before := f.Widgets("v1alpha1 "+spec(text), "v1* "+list("a: {type: string, enum: [x, w], description: old}, b: {type: integer, maximum: 5}, c: {type: string}"))
	after := f.Widgets("v2* "+spec(text), "v1 "+list("a: {type: string, enum: [x, z], description: new}, b: {type: integer, maximum: 9, default: 1}, d: {type: string}"))
	var lines []string
	for _, change := range crdcheck.Changes(before, after) {
		lines = append(lines, change.String())
	}
	assert.Equal(t, []string{
		"storage version changed from v1 to v2",
		"v1alpha1: version removed",
		"v2: version added",
		`v1 spec.items[*].a: enum gains "z" and loses "w"`,
		"v1 spec.items[*].b: default set to 1",
		"v1 spec.items[*].b: maximum changed from 5 to 9",
		"v1 spec.items[*].c: field removed",
		"v1 spec.items[*].d: field added",
	}, lines)
	assert.Empty(t, crdcheck.Changes(before, before))
}
