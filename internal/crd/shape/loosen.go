package shape

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Loosen relaxes the rules of dst until it also accepts what src accepts. Rules that both have stay in force,
// and a default that only src has is kept. Graft src onto dst first.
func Loosen(dst, src *Schema) { loosen(dst, src, nil) }

// loosen reports whether a type changed at or below dst. The keys of a map list must stay required.
func loosen(dst, src *Schema, listKeys []string) (retyped bool) {
	if dst.Type != src.Type || dst.XIntOrString != src.XIntOrString {
		*dst = eitherType(dst, src)
		return true
	}
	for name, field := range dst.Properties {
		if theirs, shared := src.Properties[name]; shared {
			retyped = loosen(&field, &theirs, nil) || retyped
			dst.Properties[name] = field
		}
	}
	if itemsOf(dst) != nil && itemsOf(src) != nil {
		retyped = loosen(itemsOf(dst), itemsOf(src), dst.XListMapKeys) || retyped
	}
	if valuesOf(dst) != nil && valuesOf(src) != nil {
		retyped = loosen(valuesOf(dst), valuesOf(src), nil) || retyped
	}

	dst.Nullable = dst.Nullable || src.Nullable
	dst.Default = cmp.Or(dst.Default, src.Default.DeepCopy())
	dst.Required = slices.DeleteFunc(dst.Required, func(name string) bool {
		return !slices.Contains(src.Required, name) && !slices.Contains(listKeys, name)
	})
	// A rule may not compile against a field whose type changed.
	dst.XValidations = slices.DeleteFunc(dst.XValidations, func(rule apiextensionsv1.ValidationRule) bool {
		return retyped || !slices.ContainsFunc(src.XValidations, func(theirs apiextensionsv1.ValidationRule) bool { return theirs.Rule == rule.Rule })
	})
	dst.Enum = eitherEnum(dst.Enum, src.Enum)
	loosenBounds(dst, src)
	dropUnlessEqual(&dst.Pattern, src.Pattern)
	dropUnlessEqual(&dst.Format, src.Format)
	dropUnlessEqual(&dst.MultipleOf, src.MultipleOf)
	dropUnlessEqual(&dst.AllOf, src.AllOf)
	dropUnlessEqual(&dst.AnyOf, src.AnyOf)
	dropUnlessEqual(&dst.OneOf, src.OneOf)
	dropUnlessEqual(&dst.Not, src.Not)
	return retyped
}

func loosenBounds(dst, src *Schema) {
	dst.Minimum, dst.Maximum = lower(dst.Minimum, src.Minimum), higher(dst.Maximum, src.Maximum)
	dst.ExclusiveMinimum = dst.ExclusiveMinimum && src.ExclusiveMinimum
	dst.ExclusiveMaximum = dst.ExclusiveMaximum && src.ExclusiveMaximum
	dst.MinLength, dst.MaxLength = lower(dst.MinLength, src.MinLength), higher(dst.MaxLength, src.MaxLength)
	dst.MinItems, dst.MaxItems = lower(dst.MinItems, src.MinItems), higher(dst.MaxItems, src.MaxItems)
	dst.MinProperties, dst.MaxProperties = lower(dst.MinProperties, src.MinProperties), higher(dst.MaxProperties, src.MaxProperties)
}

// eitherType returns the narrowest schema without rules that holds values of both types.
func eitherType(a, b *Schema) Schema {
	either := Schema{Description: a.Description, Default: a.Default, Nullable: a.Nullable || b.Nullable}
	numeric := func(s *Schema) bool { return s.Type == "integer" || s.Type == "number" }
	intOrString := func(s *Schema) bool { return s.Type == "integer" || s.Type == "string" || s.XIntOrString }
	switch {
	case numeric(a) && numeric(b):
		either.Type = "number"
	case intOrString(a) && intOrString(b):
		either.XIntOrString = true
	default:
		either.XPreserveUnknownFields = new(true)
	}
	return either
}

func eitherEnum(ours, theirs []apiextensionsv1.JSON) []apiextensionsv1.JSON {
	if len(ours) == 0 || len(theirs) == 0 {
		return nil
	}
	for _, value := range theirs {
		if !slices.ContainsFunc(ours, func(known apiextensionsv1.JSON) bool { return bytes.Equal(known.Raw, value.Raw) }) {
			ours = append(ours, value)
		}
	}
	return ours
}

func lower[T cmp.Ordered](a, b *T) *T {
	if a == nil || b == nil {
		return nil
	}
	return new(min(*a, *b))
}

func higher[T cmp.Ordered](a, b *T) *T {
	if a == nil || b == nil {
		return nil
	}
	return new(max(*a, *b))
}

func dropUnlessEqual[T any](ours *T, theirs T) {
	if !reflect.DeepEqual(*ours, theirs) {
		*ours = *new(T)
	}
}
