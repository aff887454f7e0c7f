package consult

import (
	"regexp"
	"strings"

	"belay/internal/redact"
)

// These catch by their shape the credentials that Belay has not read from a Secret.
var (
	privateKey = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|\z)`)
	assigned   = regexp.MustCompile(`(?i)((?:passw(?:or)?d|passphrase|secret|token|credentials?|(?:api|access|secret|private)[_-]?key)\\?["']?\s*[:=] *\\?["']?)[^\s"'\\,;]+`)
	authorized = regexp.MustCompile(`(\b(?:Bearer|Basic) )[\w.~+/=-]{12,}`)
	opaque     = regexp.MustCompile(`\beyJ[\w-]+\.[\w-]+\.[\w-]+|[A-Za-z0-9+]{40,}[A-Za-z0-9+/]*={0,2}`)
)

func mask(secrets *redact.Secrets, text string) string {
	text = privateKey.ReplaceAllString(secrets.Text(text), redact.Mask)
	text = authorized.ReplaceAllString(text, "${1}"+redact.Mask)
	return opaque.ReplaceAllStringFunc(assigned.ReplaceAllString(text, "${1}"+redact.Mask), func(word string) string {
		// Some of Kubernetes' field names are as long as a key, and have no digit.
		if strings.ContainsAny(word, "0123456789.") {
			return redact.Mask
		}
		return word
	})
}
