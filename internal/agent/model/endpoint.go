// Package model runs a bounded tool loop against an endpoint that speaks OpenAI's chat completions.
package model

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"belay/internal/profile"
	"belay/internal/redact"
)

const (
	// TokenKey and CAKey are the keys of the model's Secret.
	TokenKey = "token"
	CAKey    = "ca.crt"

	largestReply = 1 << 20
	retries      = 3
)

// Endpoint is one model at one address.
type Endpoint struct {
	settings profile.Model
	chat     openai.ChatCompletionService
	// key masks the API key, which a server may echo.
	key *redact.Secrets
}

// Open contacts nothing. The secret is the data of the Secret that the settings name, or nil.
func Open(settings profile.Model, secret map[string][]byte) (*Endpoint, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}
	if ca := secret[CAKey]; ca != nil {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(ca) {
			return nil, errors.New("ca.crt holds no PEM certificate")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: pool}
	}
	// The evidence goes to the address that the profile names, and to no other.
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	options := []option.RequestOption{option.WithBaseURL(settings.URL), option.WithHTTPClient(client), option.WithMaxRetries(retries), option.WithMiddleware(bounded)}
	mask := &redact.Secrets{}
	if key := strings.TrimSpace(string(secret[TokenKey])); key != "" {
		options = append(options, option.WithAPIKey(key))
		mask.Add(key)
	} else if secret != nil && secret[CAKey] == nil {
		return nil, errors.New("the model's Secret has neither the key token nor ca.crt")
	}
	// openai.NewClient would add a default host, and keys and headers from the environment.
	return &Endpoint{settings.WithDefaults(), openai.NewChatCompletionService(options...), mask}, nil
}

// Name is the model's name.
func (e *Endpoint) Name() string { return e.settings.Name }

func bounded(request *http.Request, next option.MiddlewareNext) (*http.Response, error) {
	response, err := next(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, largestReply)
	}
	return response, err
}
