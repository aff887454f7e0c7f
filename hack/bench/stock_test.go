//go:build e2e

package bench

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"belay/e2e/harness/chart"
	"belay/internal/kube"
)

const (
	oldVersion, newVersion = "v1alpha1", "v1"

	// etcd takes at most 128 writes and 1.5 MiB in one transaction.
	batchWrites, batchBytes = 128, 700 << 10

	specSchema = `replicas: {type: integer, minimum: 0}, image: {type: string}, token: {type: string}, notes: {type: string},
		mode: {type: string, enum: [fast, safe]%s}, resources: {type: object, additionalProperties: {type: string}},
		ports: {type: array, items: {type: object, required: [name], properties: {name: {type: string, pattern: '^[a-z]+$'}, port: {type: integer}}}}`
	statusSchema = `observedGeneration: {type: integer}, conditions: {type: array, items: {type: object, properties: {
		type: {type: string}, status: {type: string}, reason: {type: string}, lastTransitionTime: {type: string, format: date-time}}}}`

	// stored is an object as the API server stores it once a user has applied it and an operator has set its status.
	stored = `{"apiVersion":"%[1]s","kind":"%[2]s","metadata":{"creationTimestamp":"2026-01-01T00:00:00Z","generation":1,"labels":{"app":"shop","tier":"data"},` +
		`"managedFields":[{"apiVersion":"%[1]s","fieldsType":"FieldsV1","fieldsV1":{"f:metadata":{"f:labels":{"f:app":{},"f:tier":{}}},` +
		`"f:spec":{"f:image":{},"f:mode":{},"f:notes":{},"f:ports":{},"f:replicas":{},"f:resources":{"f:cpu":{},"f:memory":{}},"f:token":{}}},` +
		`"manager":"kubectl","operation":"Apply","time":"2026-01-01T00:00:00Z"},{"apiVersion":"%[1]s","fieldsType":"FieldsV1",` +
		`"fieldsV1":{"f:status":{".":{},"f:conditions":{},"f:observedGeneration":{}}},"manager":"operator","operation":"Update","subresource":"status",` +
		`"time":"2026-01-01T00:00:01Z"}],"name":"%[3]s","namespace":"` + namespace + `","uid":"%[4]s"},"spec":%[5]s,` +
		`"status":{"conditions":[{"lastTransitionTime":"2026-01-01T00:00:01Z","reason":"Reconciled","status":"True","type":"Ready"}],"observedGeneration":1}}` + "\n"
)

// stock is a release of CRDs that store v1 and still serve v1alpha1, and their objects.
type stock struct {
	site
	kinds []string
	// each is the number of objects of a kind, and size about that of one, in bytes.
	each, size int
	// storedAs is the version in which etcd holds the objects.
	storedAs string
}

func newStock(b *testing.B, kinds, each, size int) *stock {
	s := &stock{site: newSite(b), each: each, size: size}
	for i := range kinds {
		s.kinds = append(s.kinds, fmt.Sprintf("Widget%dx", i))
	}
	s.put(b, newVersion)
	s.install(b, s.chart("1.0.0", ""))
	s.awaitCollector(b)
	s.store(b, newVersion)
	return s
}

func (s *stock) total() int { return len(s.kinds) * s.each }

func (s *stock) chart(version, modeRules string) chart.Chart {
	var definitions []string
	for _, kind := range s.kinds {
		definitions = append(definitions, chart.CRD{
			Kind: kind, Versions: []chart.Version{{Name: oldVersion}, {Name: newVersion, Storage: true}},
			Spec: oneLine(fmt.Sprintf(specSchema, modeRules)), Status: oneLine(statusSchema), Rule: "self.replicas <= 100",
		}.YAML())
	}
	return bare(version).With("templates/crds.yaml", definitions...)
}

// successor gives spec.mode a default. Only the last object of each kind lacks that field, so a plan that names it has seen all.
func (s *stock) successor() chart.Chart { return s.chart("1.1.0", ", default: safe") }

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func plural(kind string) string { return strings.ToLower(kind) + "s" }

func (s *stock) crds() (names []string) {
	for _, kind := range s.kinds {
		names = append(names, plural(kind)+"."+group)
	}
	return names
}

func nameOf(index int) string { return fmt.Sprintf("widget-%06d", index) }

func (s *stock) spec(index int) string {
	const sentence, rest = "It serves the shop's orders. ", 1200
	mode := `"mode":"fast",`
	if index == s.each-1 {
		mode = ""
	}
	return fmt.Sprintf(`{"image":"registry.example/shop/database:16.%d",%s"notes":%q,"ports":[{"name":"sql","port":5432},{"name":"metrics","port":9187}],`+
		`"replicas":3,"resources":{"cpu":"500m","memory":"2Gi"},"token":%q}`, index%10, mode, strings.Repeat(sentence, (s.size-rest)/len(sentence)), rand.Text())
}

// store leaves the objects, and the CRDs' record of them, as if they had been written under that storage version.
func (s *stock) store(b *testing.B, version string) {
	if s.storedAs != version {
		s.put(b, version)
	}
	versions := `["v1"]`
	if version == oldVersion {
		versions = `["v1alpha1","v1"]`
	}
	for i, name := range s.crds() {
		_, err := kube.For[metav1.PartialObjectMetadata](s.client, kube.CRDs, "").
			Patch(b.Context(), name, types.MergePatchType, []byte(`{"status":{"storedVersions":`+versions+`}}`), kube.Write{Subresource: "status"})
		require.NoError(b, err)
		// A list is answered once the API server's cache has caught up with etcd.
		_, err = kube.For[json.RawMessage](s.client, resourceOf(s.kinds[i]), namespace).List(b.Context(), kube.Named(nameOf(0)))
		require.NoError(b, err)
	}
}

func resourceOf(kind string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: newVersion, Resource: plural(kind)}
}

// put writes straight to etcd, which is many times faster than creating the objects.
func (s *stock) put(b *testing.B, version string) {
	type write struct {
		Put map[string][]byte `json:"request_put"`
	}
	var batch []write
	flush := func() {
		body, err := json.Marshal(map[string][]write{"success": batch})
		require.NoError(b, err)
		reply, err := http.Post(s.cluster.Etcd+"/v3/kv/txn", "application/json", bytes.NewReader(body))
		require.NoError(b, err)
		text, err := io.ReadAll(reply.Body)
		require.NoError(b, err)
		require.NoError(b, reply.Body.Close())
		require.Equal(b, http.StatusOK, reply.StatusCode, "%s", text)
		batch = nil
	}
	for _, kind := range s.kinds {
		for i := range s.each {
			batch = append(batch, write{map[string][]byte{
				"key":   fmt.Appendf(nil, "/registry/%s/%s/%s/%s", group, plural(kind), namespace, nameOf(i)),
				"value": fmt.Appendf(nil, stored, group+"/"+version, kind, nameOf(i), uuid.NewUUID(), s.spec(i)),
			}})
			if len(batch) == batchWrites || len(batch)*s.size > batchBytes || i == s.each-1 {
				flush()
			}
		}
	}
	s.storedAs = version
}

// awaitCollector waits until the garbage collector watches the objects, as it does in any cluster.
// It looks for new kinds every 30 s, and would otherwise list them in the middle of a timing.
func (s *stock) awaitCollector(b *testing.B) {
	watched := regexp.MustCompile(`apiserver_longrunning_requests\{.*resource="` + plural(s.kinds[len(s.kinds)-1]) + `".*verb="WATCH".*\} [1-9]`)
	require.Eventually(b, func() bool {
		metrics, err := s.client.Do(b.Context(), kube.Request{Path: "/metrics", Accept: "text/plain"})
		return err == nil && watched.Match(metrics)
	}, 10*time.Minute, 2*time.Second)
}

// confirmMigrated reads etcd, and not what a migrator says of itself.
func (s *stock) confirmMigrated(b *testing.B) {
	for i, name := range s.crds() {
		require.Equal(b, map[string]int{newVersion: s.each}, s.cluster.StoredVersions(b, group, plural(s.kinds[i])))
		definition, err := kube.For[json.RawMessage](s.client, kube.CRDs, "").Get(b.Context(), name)
		require.NoError(b, err)
		require.JSONEq(b, `["v1"]`, gjson.GetBytes(*definition, "status.storedVersions").Raw)
	}
	s.storedAs = newVersion
}
