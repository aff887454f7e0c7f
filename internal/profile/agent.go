package profile

import (
	"cmp"
	"errors"
	"net/url"
	"time"
)

// Agent sets up review and replan. Both work without it, by rules alone.
type Agent struct {
	// Autonomy is propose (the default), to only report a fallback, or act, to have a rollout carry it out in the first environment.
	Autonomy string `json:"autonomy,omitempty" enum:"propose,act"`
	// Attempts is the most fallbacks that one rollout carries out for this operator, from 1 to 10. It defaults to 3.
	Attempts int `json:"attempts,omitempty"`
	// Model is a language model that adds to what the rules find. Without one, no evidence leaves the cluster.
	Model Model `json:"model,omitzero"`
	// Proposals is the repository and the Markdown file in which a fallback is proposed as a pull request.
	// It defaults to a file under belay/proposals in the gitops repository.
	Proposals GitOps `json:"proposals,omitzero"`
}

// Model is an endpoint that speaks OpenAI's chat completions, with tool calls.
type Model struct {
	// URL is the API's base, such as https://models.example.test/v1.
	URL string `json:"url"`
	// Name is the model's name at that endpoint.
	Name string `json:"name"`
	// Secret names the Secret whose key token is the API key. Its key ca.crt is a private CA.
	Secret string `json:"secret,omitempty"`
	// MaxTurns is the most replies that one step asks for. It defaults to 12.
	MaxTurns int `json:"maxTurns,omitempty"`
	// MaxTokens is the most tokens, sent and received, that one step spends over all its turns. It defaults to 200000.
	MaxTokens int `json:"maxTokens,omitempty"`
	// Timeout is the longest that one step works with the model, up to 30m. It defaults to 3m.
	Timeout Duration `json:"timeout,omitzero"`
}

const (
	mostAttempts        = 10
	mostTurns           = 50
	longestConversation = 30 * time.Minute
)

// Acts reports whether a rollout may carry out a fallback.
func (a Agent) Acts() bool { return a.Autonomy == "act" }

// MostAttempts returns Attempts, or its default.
func (a Agent) MostAttempts() int { return cmp.Or(a.Attempts, 3) }

// Validate checks the bound on attempts.
func (a Agent) Validate() error {
	if a.Attempts < 0 || a.Attempts > mostAttempts {
		return errors.New("attempts must be from 1 to 10")
	}
	return nil
}

// WithDefaults returns the model with every limit set.
func (m Model) WithDefaults() Model {
	m.MaxTurns, m.MaxTokens, m.Timeout.Duration = cmp.Or(m.MaxTurns, 12), cmp.Or(m.MaxTokens, 200_000), cmp.Or(m.Timeout.Duration, 3*time.Minute)
	return m
}

// Validate checks that the endpoint is named in full, since there is no default one.
func (m Model) Validate() error {
	address, err := url.Parse(m.URL)
	switch {
	case err != nil || !isWebAddress(m.URL):
		return errors.New("url must be an http or https URL, such as https://models.example.test/v1")
	case address.User != nil || address.RawQuery != "":
		return errors.New("url must have neither a login nor a query: put the key in a Secret")
	case m.Name == "":
		return errors.New("name must name the model")
	case m.Secret != "" && !objectName.MatchString(m.Secret):
		return errors.New("secret: expected the name of a Secret")
	case m.MaxTurns < 0 || m.MaxTurns > mostTurns:
		return errors.New("maxTurns must be from 1 to 50")
	case m.MaxTokens < 0:
		return errors.New("maxTokens cannot be negative")
	case m.Timeout.Duration > longestConversation:
		return errors.New("timeout must be at most 30m")
	}
	return nil
}
