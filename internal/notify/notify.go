// Package notify tells a webhook about a run, in JSON that Slack accepts as it is.
package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"belay/internal/home"
	"belay/internal/profile"
	"belay/internal/web"
)

const (
	patience   = 10 * time.Second
	replyLimit = 1 << 20
	// longestText keeps a message within the 4,000 characters that Slack recommends.
	longestText = 2000
)

// The events that are not states of a run.
const (
	AwaitingApproval = "awaiting-approval"
	Promoted         = "promoted"
)

// Message is the request's body.
type Message struct {
	// Text is what a chat shows. Send puts the event and the run before it.
	Text        string `json:"text"`
	Event       string `json:"event"`
	Run         string `json:"run"`
	Operator    string `json:"operator,omitempty"`
	Environment string `json:"environment,omitempty"`
	From        string `json:"from"`
	To          string `json:"to"`
	// Markup stays false, so that Slack leaves the * and _ of an error as they are.
	Markup bool `json:"mrkdwn"`
}

// Slack reads <!channel> and <url|text> as markup.
var plain = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// Send posts the message once, if the profile names a webhook. A failure is logged, and never fails a run.
func Send(ctx context.Context, h home.Home, to profile.Notify, message Message) {
	if to.Secret == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := post(ctx, h, to.Secret, message); err != nil {
		slog.Warn("The notification was not delivered: " + err.Error())
	}
}

func post(ctx context.Context, h home.Home, secret string, message Message) error {
	data, err := h.Secret(ctx, secret)
	if err != nil {
		return err
	}
	address, err := url.Parse(strings.TrimSpace(string(data["url"])))
	if err != nil || address.Host == "" {
		return errors.New("the Secret " + secret + " has no address under its key url")
	}
	// A chat's webhook has its token in the path, and errors quote that.
	h.Secrets.Add(address.EscapedPath())
	client, err := web.New(web.Options{CA: data["ca.crt"]})
	if err != nil {
		return err
	}
	// Masking comes before the cut, since half a secret would not be recognised.
	message.Text = plain.Replace(fmt.Sprintf("Belay run %s is %s: %.*s", message.Run, message.Event, longestText, h.Secrets.Text(message.Text)))
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	// Slack takes about one message a second, which a fleet exceeds. After any other failure the message may have been shown.
	_, _ = web.Retry(ctx, func() (reply web.Reply, limit error) {
		reply, err = client.Send(ctx, web.Request{Method: http.MethodPost, URL: address.String(), JSON: body, Limit: replyLimit})
		if refusal, ok := errors.AsType[*web.StatusError](err); ok && refusal.Limited {
			limit = err
		}
		return reply, limit
	})
	return err
}
