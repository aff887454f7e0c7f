// Package redact keeps secret values out of the text that Belay shows.
//
// Errors from templates and from the API server, and pods' logs, can quote any value, so all text passes through here.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

// Shorter values would mask ordinary words. One whose key does not call it a secret must be longer still.
const (
	shortest        = 8
	shortestUnnamed = 12
)

var (
	secretKey    = regexp.MustCompile(`(?i)passw|passphrase|secret|token|credential|key$|auth$|dsn|connectionstring`)
	referenceKey = regexp.MustCompile(`(?i)(name|namespace|ref|path|file|url)$|^existing|^key$|pullsecret|topology`)
	urlLogin     = regexp.MustCompile(`(://)[^/\s@"]+@`)
)

// Secrets is a set of values to mask. Its zero value is ready, and it is safe for concurrent use.
type Secrets struct {
	mu       sync.Mutex
	values   map[string]bool
	replacer *strings.Replacer
}

// Add masks a value from now on: as it is, in base64, and as JSON quotes it.
func (s *Secrets) Add(value string) {
	if len(strings.TrimSpace(value)) < shortest {
		return
	}
	quoted, _ := json.Marshal(value)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]bool{}
	}
	for _, form := range []string{strings.TrimSpace(value), base64.StdEncoding.EncodeToString([]byte(value)), string(quoted[1 : len(quoted)-1])} {
		s.values[form] = true
	}
	s.replacer = nil
}

// Union returns a new set with the present values of all the sets.
func Union(sets ...*Secrets) *Secrets {
	union := &Secrets{values: map[string]bool{}}
	for _, s := range sets {
		s.mu.Lock()
		maps.Copy(union.values, s.values)
		s.mu.Unlock()
	}
	return union
}

// AddValues masks the Helm values whose keys say that they are secret.
func (s *Secrets) AddValues(values map[string]any) {
	walk(values, false, func(value string, secret bool) {
		if secret {
			s.Add(value)
		}
	})
}

// AddEveryValue masks Helm values whatever their keys, since any may be a secret. It spares those that are part of the public text.
func (s *Secrets) AddEveryValue(values map[string]any, public string) {
	walk(values, false, func(value string, secret bool) {
		if secret || len(value) >= shortestUnnamed && !strings.Contains(public, value) {
			s.Add(value)
		}
	})
}

// Sensitive reports whether a field's path, such as env[API_TOKEN].value, says that it holds a secret.
func Sensitive(path string) bool {
	path = strings.TrimSuffix(path, "].value")
	name := path[strings.LastIndexAny(path, ".[")+1:]
	return secretKey.MatchString(name) && !referenceKey.MatchString(name)
}

func walk(value any, secret bool, visit func(value string, secret bool)) {
	switch value := value.(type) {
	case string:
		visit(value, secret)
	case []any:
		for _, item := range value {
			walk(item, secret, visit)
		}
	case map[string]any:
		for key, item := range value {
			// An environment variable's name says what its value is.
			if name, named := value["name"].(string); named && key == "value" {
				key = name
			}
			walk(item, (secret || secretKey.MatchString(key)) && !referenceKey.MatchString(key), visit)
		}
	}
}

// AddObjects masks the data of the Secrets among the objects.
func (s *Secrets) AddObjects(objects []*unstructured.Unstructured) {
	for _, object := range objects {
		if object.GetKind() != "Secret" {
			continue
		}
		for _, field := range []string{"data", "stringData"} {
			data, _ := object.Object[field].(map[string]any)
			for _, value := range data {
				text, _ := value.(string)
				if plain, err := base64.StdEncoding.DecodeString(text); err == nil && field == "data" {
					text = string(plain)
				}
				s.Add(text)
			}
		}
	}
}

// Text returns the text with every known secret, and the login of any URL, masked.
func (s *Secrets) Text(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replacer == nil {
		var pairs []string
		// The longest goes first, so that a secret which starts with another is masked whole.
		for _, value := range slices.SortedFunc(maps.Keys(s.values), func(a, b string) int { return len(b) - len(a) }) {
			pairs = append(pairs, value, Mask)
		}
		s.replacer = strings.NewReplacer(pairs...)
	}
	return urlLogin.ReplaceAllString(s.replacer.Replace(text), "${1}"+Mask+"@")
}

// Lines is Text for each line.
func (s *Secrets) Lines(lines []string) []string {
	var masked []string
	for _, line := range lines {
		masked = append(masked, s.Text(line))
	}
	return masked
}
