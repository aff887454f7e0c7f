//go:build e2e

package bench

import (
	"bytes"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
)

// distant returns a kubeconfig for the same cluster, by way of a relay that adds to each round trip.
func distant(b *testing.B, kubeconfig string, roundTrip time.Duration) string {
	file, err := clientcmd.LoadFromFile(kubeconfig)
	require.NoError(b, err)
	cluster := file.Clusters[file.Contexts[file.CurrentContext].Cluster]
	address := strings.TrimPrefix(cluster.Server, "https://")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", address)
			if err != nil {
				_ = client.Close()
				continue
			}
			go relay(server, client, roundTrip/2)
			go relay(client, server, roundTrip/2)
		}
	}()
	cluster.Server = "https://" + listener.Addr().String()
	text, err := clientcmd.Write(*file)
	require.NoError(b, err)
	return fileOf(b, "kubeconfig", text)
}

// relay delays each piece from the time that it came, so that it adds latency and leaves the bandwidth alone.
func relay(to, from net.Conn, delay time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 4096)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		// A broken connection also ends the reading in the other direction, which closes this one.
		_, _ = to.Write(p.data)
	}
	_ = to.Close()
}
