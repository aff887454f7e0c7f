package crd

import (
	"bytes"
	"crypto/x509"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// trust says which CA bundle holds when each release ships its own.
type trust bool

const (
	// trustBoth lasts while pods of both releases may answer.
	trustBoth trust = true
	trustOne  trust = false
)

// conversionOf returns the goal's conversion. A live CA bundle stays if a controller injected it or the goal has only a placeholder.
func conversionOf(goal, live *CRD, bundles trust) *apiextensionsv1.CustomResourceConversion {
	conversion := goal.Spec.Conversion.DeepCopy()
	if Webhook(goal) == nil {
		return conversion
	}
	config := conversion.Webhook.ClientConfig
	have, ships := bundleOf(live), config.CABundle
	switch {
	case !usable(ships), usable(have) && ownersOf(live).injected(bundlePath):
		config.CABundle = have
	case bundles == trustBoth && bytes.Contains(have, ships):
		config.CABundle = have
	case bundles == trustBoth && usable(have):
		config.CABundle = slices.Concat(have, []byte("\n"), ships)
	}
	return conversion
}

func bundleOf(def *CRD) []byte {
	if config := Webhook(def); config != nil {
		return config.CABundle
	}
	return nil
}

func usable(bundle []byte) bool { return x509.NewCertPool().AppendCertsFromPEM(bundle) }
