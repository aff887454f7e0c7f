package notify

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/home"
	"belay/internal/kube"
	"belay/internal/redact"
	"belay/internal/testcluster"
)

// deliver posts a text to a webhook that answers with the statuses in turn, and returns what that received.
func deliver(t *testing.T, text string, statuses ...int) ([]gjson.Result, error) {
	requests := make(chan gjson.Result, 10)
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- gjson.ParseBytes(body)
		w.WriteHeader(statuses[min(len(requests), len(statuses))-1])
	}))
	defer webhook.Close()
	server := testcluster.Shared(t)
	client, err := kube.New(server.Config())
	require.NoError(t, err)
	h := home.Home{Client: client, Namespace: server.Namespace(t), Secrets: &redact.Secrets{}}
	h.Secrets.Add("planted-password")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "chat"}, Data: map[string][]byte{"url": []byte(webhook.URL)}}
	require.NoError(t, home.PutSecret(t.Context(), client, h.Namespace, secret))

	err = post(t.Context(), h, secret.Name, Message{Text: text, Event: Promoted, Run: "nightly"})
	var received []gjson.Result
	for len(requests) > 0 {
		received = append(received, <-requests)
	}
	return received, err
}

func TestTextStaysTextAndIsMaskedBeforeItIsCut(t *testing.T) {
	const start = "<!channel> & *a*"
	received, err := deliver(t, start+strings.Repeat("é", longestText-len(start)-10)+"planted-password and more", http.StatusOK)
	require.NoError(t, err)
	require.Len(t, received, 1)
	assert.Regexp(t, `^Belay run nightly is promoted: &lt;!channel&gt; &amp; \*a\*é+\[redacted\]$`, received[0].Get("text").String())
	assert.Equal(t, "false", received[0].Get("mrkdwn").Raw)
}

func TestOnlyARateLimitIsTriedAgain(t *testing.T) {
	received, err := deliver(t, "text", http.StatusTooManyRequests, http.StatusOK)
	require.NoError(t, err)
	assert.Len(t, received, 2)

	received, err = deliver(t, "text", http.StatusBadGateway, http.StatusOK)
	require.ErrorContains(t, err, "502")
	assert.Len(t, received, 1)
}
