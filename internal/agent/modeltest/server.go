// Package modeltest is a scripted server that speaks OpenAI's chat completions, for tests.
package modeltest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

// Request is what the server was sent.
type Request struct {
	Header http.Header
	Body   gjson.Result
}

// Server answers each request with the next of its replies, and with the last one once they run out.
type Server struct {
	// URL is the API's base.
	URL string

	mu       sync.Mutex
	requests []Request
}

// Start serves on loopback until the test ends. As a real endpoint does, it refuses a conversation in which a tool call has no result.
// As the strictest do, it also refuses one with an empty message, a call without an ID, or arguments that are not JSON.
func Start(t testing.TB, replies ...http.HandlerFunc) *Server {
	s := &Server{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		request := Request{r.Header, gjson.ParseBytes(body)}
		called := request.Body.Get("messages.#.tool_calls.#.id|@flatten").Raw
		answered := request.Body.Get("messages.#.tool_call_id").Raw
		if err != nil || !assert.Equal(t, "POST /v1/chat/completions", r.Method+" "+r.URL.Path) || !assert.Equal(t, called, answered) || !wellFormed(t, request) {
			Status(http.StatusBadRequest)(w, r)
			return
		}
		s.mu.Lock()
		s.requests = append(s.requests, request)
		reply := replies[min(len(s.requests), len(replies))-1]
		s.mu.Unlock()
		reply(w, r)
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL + "/v1"
	return s
}

func wellFormed(t testing.TB, request Request) bool {
	good := true
	for _, content := range request.Body.Get("messages.#.content").Array() {
		good = good && assert.NotEmpty(t, content.String(), "a message is empty")
	}
	for _, call := range request.Body.Get("messages.#.tool_calls|@flatten").Array() {
		good = good && assert.True(t, call.Get("id").String() != "" && gjson.Valid(call.Get("function.arguments").String()), call.Raw)
	}
	return good
}

// Requests returns all requests so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Told returns all that the last request had in its messages.
func (s *Server) Told() string {
	var texts []string
	requests := s.Requests()
	for _, content := range requests[len(requests)-1].Body.Get("messages.#.content").Array() {
		texts = append(texts, content.String())
	}
	return strings.Join(texts, "\n")
}

// Call replies with tool calls, each given as a name, a space and the arguments.
func Call(calls ...string) http.HandlerFunc {
	var list []string
	for i, call := range calls {
		name, arguments, _ := strings.Cut(call, " ")
		list = append(list, fmt.Sprintf(`{"id": "call_%s_%d", "type": "function", "function": {"name": %q, "arguments": %q}}`, name, i, name, arguments))
	}
	return completion(`null, "tool_calls": [`+strings.Join(list, ",")+`]`, "tool_calls")
}

// Say replies with text, which ends for a reason such as stop or length.
func Say(text, reason string) http.HandlerFunc { return completion(fmt.Sprintf("%q", text), reason) }

func completion(content, reason string) http.HandlerFunc {
	return Raw(`{"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "scripted", "choices": [{"index": 0, "finish_reason": "` + reason +
		`", "message": {"role": "assistant", "content": ` + content + `}}], "usage": {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000}}`)
}

// Raw replies with a body that is said to be JSON.
func Raw(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, body)
	}
}

// Status replies with an error, and asks for next to no wait before a retry.
func Status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After-Ms", "1")
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w, `{"error": {"message": %q, "type": "scripted"}}`, http.StatusText(code))
	}
}
