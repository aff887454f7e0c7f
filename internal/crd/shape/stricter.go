package shape

import (
	"reflect"
	"slices"

	"k8s.io/utils/ptr"
)

// Stricter reports whether dst may refuse a value that src accepts. A field that dst drops is not refused.
func Stricter(dst, src *Schema) bool {
	for name, field := range dst.Properties {
		theirs, shared := src.Properties[name]
		if shared && Stricter(&field, &theirs) || !shared && (keepsUnknown(src) || valuesOf(src) != nil) {
			return true
		}
	}
	if values := valuesOf(dst); values != nil && (valuesOf(src) == nil || Stricter(values, valuesOf(src))) {
		return true
	}
	if items := itemsOf(dst); items != nil && (itemsOf(src) == nil || Stricter(items, itemsOf(src))) {
		return true
	}
	if dst.XListType != nil && (!ptr.Equal(dst.XListType, src.XListType) || !slices.Equal(dst.XListMapKeys, src.XListMapKeys)) {
		return true
	}
	own := *dst
	own.Properties, own.AdditionalProperties, own.Items = nil, nil, nil
	loose := own.DeepCopy()
	Loosen(loose, src)
	loose.Default = own.Default
	return !reflect.DeepEqual(*loose, own)
}
