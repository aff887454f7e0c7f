package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/shared"

	"belay/internal/agent/advice"
)

const (
	longestAnswer = 4096
	mostCalls     = 8
	// mostBlunders is how many unusable replies and calls end the conversation.
	mostBlunders = 3
	// bytesPerToken stands in where an endpoint counts nothing. It errs towards more tokens.
	bytesPerToken = 3
)

// Tool is a function that the model may call.
type Tool struct {
	Name, Description string
	// Parameters is a JSON Schema.
	Parameters string
	// Call returns what the model is told. So is its error, which counts against the model if it matches ErrMisuse.
	Call func(ctx context.Context, arguments string) (string, error)
}

// ErrMisuse means that a call was not what its tool takes.
var ErrMisuse = errors.New("not a valid call")

// Decode reads a call's arguments, and refuses any that the struct lacks.
func Decode[T any](arguments string) (T, error) {
	var value T
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(strings.TrimSpace(arguments), "{}")))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		return value, fmt.Errorf("%w: %w", ErrMisuse, err)
	}
	return value, nil
}

// Task is one conversation.
type Task struct {
	Instructions, Briefing string
	Tools                  []Tool
	// Conclude is the tool whose first successful call ends the conversation.
	Conclude Tool
	Trail    *advice.Trail
}

// Cost is what a conversation took.
type Cost struct{ Turns, Tokens int }

type conversation struct {
	Task
	Cost
	request  openai.ChatCompletionNewParams
	blunders int
}

// Converse runs the loop until the model concludes. Any other ending is an error: a limit, a fault or nonsense.
func (e *Endpoint) Converse(ctx context.Context, task Task) (Cost, error) {
	limit := e.settings.Timeout.Duration
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it had not concluded after %s", limit))
	defer cancel()
	task.Tools = append(slices.Clone(task.Tools), task.Conclude)
	c := &conversation{Task: task, request: openai.ChatCompletionNewParams{
		Model:    e.settings.Name,
		Messages: []openai.ChatCompletionMessageParamUnion{openai.SystemMessage(task.Instructions), openai.UserMessage(task.Briefing)},
	}}
	for _, tool := range task.Tools {
		function := shared.FunctionDefinitionParam{Name: tool.Name, Description: openai.String(tool.Description)}
		if err := json.Unmarshal([]byte(tool.Parameters), &function.Parameters); err != nil {
			return c.Cost, fmt.Errorf("the parameters of the tool %s: %w", tool.Name, err)
		}
		c.request.Tools = append(c.request.Tools, openai.ChatCompletionFunctionTool(function))
	}
	task.Trail.Add(advice.Request, fmt.Sprintf("asking %s at %s", e.settings.Name, e.settings.URL), task.Briefing)
	for c.Turns < e.settings.MaxTurns {
		message, err := e.turn(ctx, c)
		if err != nil {
			return c.Cost, cmp.Or(context.Cause(ctx), err)
		}
		if c.answer(ctx, message) {
			return c.Cost, nil
		}
		if c.blunders >= mostBlunders {
			return c.Cost, fmt.Errorf("%d of its replies and calls were unusable", c.blunders)
		}
	}
	return c.Cost, fmt.Errorf("it had not concluded after %d turns", c.Turns)
}

// turn sends nothing that the budget cannot pay for, and demands a conclusion when this turn must be the last.
func (e *Endpoint) turn(ctx context.Context, c *conversation) (*openai.ChatCompletionMessage, error) {
	sent, err := json.Marshal(c.request)
	if err != nil {
		return nil, err
	}
	prompt := len(sent) / bytesPerToken
	left := e.settings.MaxTokens - c.Tokens - prompt
	if left <= 0 {
		return nil, fmt.Errorf("another turn would pass the limit of %d tokens", e.settings.MaxTokens)
	}
	c.request.MaxCompletionTokens = openai.Int(int64(min(left, longestAnswer)))
	if c.Turns++; c.Turns == e.settings.MaxTurns || left < 2*prompt {
		c.request.ToolChoice = openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: c.Conclude.Name})
	}
	// The SDK understands only OpenAI's own errors, and a gateway or another server words them differently.
	var response *http.Response
	reply, err := e.chat.New(ctx, c.request, option.WithResponseInto(&response))
	if err != nil && response != nil && response.StatusCode >= http.StatusBadRequest {
		words, _ := io.ReadAll(response.Body)
		// Masking comes before the cut, since half a key would not be recognised.
		return nil, fmt.Errorf("the endpoint answered %d: %.400s", response.StatusCode, strings.Join(strings.Fields(e.key.Text(string(words))), " "))
	}
	if err != nil {
		return nil, err
	}
	if reply == nil || len(reply.Choices) == 0 {
		return nil, errors.New("its reply held no message")
	}
	choice := reply.Choices[0]
	spent := int(reply.Usage.TotalTokens)
	if spent <= 0 {
		spent = prompt + len(reply.RawJSON())/bytesPerToken
	}
	c.Tokens += spent
	c.Trail.Add(advice.Reply, fmt.Sprintf("turn %d, %d tokens, %d tool calls", c.Turns, spent, len(choice.Message.ToolCalls)), choice.Message.Content)
	if choice.FinishReason == "length" || choice.FinishReason == "content_filter" {
		return nil, fmt.Errorf("its reply was cut off (%s)", choice.FinishReason)
	}
	return &choice.Message, nil
}

// answer carries out a reply's calls, and reports whether one of them concluded.
// Servers refuse some of their own replies as history: empty text, arguments that are not JSON, and calls without an ID.
func (c *conversation) answer(ctx context.Context, message *openai.ChatCompletionMessage) bool {
	said := openai.ChatCompletionMessageParamUnion{OfAssistant: &openai.ChatCompletionAssistantMessageParam{}}
	if text := strings.TrimSpace(message.Content); text != "" || len(message.ToolCalls) == 0 {
		said = openai.AssistantMessage(cmp.Or(text, "(no answer)"))
	}
	var results []openai.ChatCompletionMessageParamUnion
	for i, call := range message.ToolCalls[:min(len(message.ToolCalls), mostCalls)] {
		name, arguments := call.Function.Name, call.Function.Arguments
		result, err := "", fmt.Errorf("%w: there is no such tool", ErrMisuse)
		if at := slices.IndexFunc(c.Tools, func(tool Tool) bool { return tool.Name == name }); at >= 0 {
			result, err = c.Tools[at].Call(ctx, arguments)
		}
		if errors.Is(err, ErrMisuse) {
			c.blunders++
		}
		if err != nil {
			result = "Error: " + err.Error()
		}
		c.Trail.Add(advice.ToolCall, name+" "+arguments, result)
		if err == nil && name == c.Conclude.Name {
			return true
		}
		if !json.Valid([]byte(arguments)) {
			arguments = "{}"
		}
		call.ID = cmp.Or(call.ID, fmt.Sprintf("call_%d_%d", c.Turns, i))
		said.OfAssistant.ToolCalls = append(said.OfAssistant.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{
			OfFunction: &openai.ChatCompletionMessageFunctionToolCallParam{
				ID: call.ID, Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: name, Arguments: arguments},
			},
		})
		results = append(results, openai.ToolMessage(result, call.ID))
	}
	if len(results) == 0 {
		c.blunders++
		results = append(results, openai.UserMessage("Only tool calls are read. Call "+c.Conclude.Name+" when you are done."))
	}
	c.request.Messages = append(append(c.request.Messages, said), results...)
	return false
}
