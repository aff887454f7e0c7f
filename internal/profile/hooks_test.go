package profile

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHooksAndRollingUpdatesAreValidated(t *testing.T) {
	const hook = "{name: dump, job: {spec: {template: {spec: {containers: [{name: c, image: x}]}}}}}"
	for text, cause := range map[string]string{
		"hooks: {beforeApply: [" + hook + "], afterApply: [" + hook + "]}": "",
		"hooks: {beforeApply: [" + hook + ", " + hook + "]}":               "two hooks of one phase",
		"hooks: {beforeApply: [{name: dump}]}":                             "job.spec is missing",
		"rollingUpdate: {maxSurge: 25%, maxUnavailable: 0, minReady: 1}":   "",
		"rollingUpdate: {maxUnavailable: 0}":                               "",
		"rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}":                 "cannot both be 0",
		"rollingUpdate: {maxSurge: many}":                                  "a percentage",
		"rollingUpdate: {maxUnavailable: 150%}":                            "over 100%",
		"rollingUpdate: {crashes: -1}":                                     "negative",
	} {
		if err := Decode([]byte(text), &Profile{}); cause == "" {
			assert.NoError(t, err, text)
		} else {
			assert.ErrorContains(t, err, cause, text)
		}
	}
}
