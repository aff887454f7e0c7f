package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"belay/internal/fault"
	"belay/internal/web"
)

// metadata is what is needed of a Chart.yaml. Indexes and registries repeat it.
type metadata struct {
	Name        string `json:"name" yaml:"name"`
	Version     string `json:"version" yaml:"version"`
	AppVersion  string `json:"appVersion" yaml:"appVersion"`
	Annotations struct {
		Changes string `json:"artifacthub.io/changes" yaml:"artifacthub.io/changes"`
	} `json:"annotations" yaml:"annotations"`
}

// peek reads a chart archive's own Chart.yaml.
func peek(archive []byte) (metadata, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return metadata{}, errors.New("it is not a gzip archive")
	}
	files := tar.NewReader(io.LimitReader(unzipped, 2*maxUnpacked))
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return metadata{}, errors.New("it has no Chart.yaml")
		}
		if err != nil {
			return metadata{}, fmt.Errorf("its archive is damaged or too large: %w", err)
		}
		if _, name, _ := strings.Cut(header.Name, "/"); name != "Chart.yaml" {
			continue
		}
		var chart metadata
		if err := yaml.NewDecoder(io.LimitReader(files, 1<<20)).Decode(&chart); err != nil {
			return metadata{}, fmt.Errorf("its Chart.yaml cannot be read: %w", err)
		}
		if chart.Name == "" || chart.Version == "" {
			return metadata{}, errors.New("its Chart.yaml lacks a name or a version")
		}
		return chart, nil
	}
}

// chartArtifact describes an archive by its own Chart.yaml.
func chartArtifact(address string, archive []byte) (Artifact, error) {
	chart, err := peek(archive)
	if err != nil {
		return Artifact{}, fault.BadInput("%s is not a Helm chart: %w", web.Redact(address), err)
	}
	version := Version{Number: number(chart.Version), Tag: chart.Version, AppVersion: chart.AppVersion}
	return Artifact{Kind: Chart, Bytes: archive, Name: chart.Name, Version: version}, nil
}

func downloadChart(ctx context.Context, client web.Client, address string) (Artifact, error) {
	reply, err := client.Get(ctx, web.Request{URL: address, Accept: "application/gzip, application/octet-stream, */*", Archive: true, Limit: maxChart})
	if err != nil {
		return Artifact{}, err
	}
	return chartArtifact(address, reply.Body)
}

// listedAs checks that a chart is the version that it was listed as. Otherwise every run would upgrade to it anew.
func listedAs(artifact Artifact, listed Version) (Artifact, error) {
	if own, wanted := parse(artifact.Version.Number), parse(listed.Number); own == nil || wanted == nil || !own.Equal(wanted) {
		return Artifact{}, fault.BadInput("chart %s is published as %s, and its Chart.yaml says %s", artifact.Name, listed.Tag, artifact.Version.Tag)
	}
	artifact.Version.Tag, artifact.Version.Published = listed.Tag, listed.Published
	return artifact, nil
}
