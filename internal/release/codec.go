package release

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"

	"github.com/klauspost/compress/gzip"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Helm keeps a revision as gzipped JSON in base64, under one key of a Secret.
const dataKey = "release"

func encode[T any](document T) ([]byte, error) {
	var packed bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	if err != nil {
		return nil, err
	}
	if err := json.NewEncoder(zipper).Encode(document); err != nil {
		return nil, err
	}
	if err := zipper.Close(); err != nil {
		return nil, err
	}
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes()), nil
}

func decode[T any](data []byte) (*T, error) {
	unzipper, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(unzipper)
	if err != nil {
		return nil, err
	}
	document := new(T)
	return document, kjson.Unmarshal(plain, document)
}
