package snapshot

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"belay/internal/fault"
	"belay/internal/profile"
)

// partSize is what an upload holds in memory. S3's 10,000 parts make it a limit of 78 GiB.
const partSize = 8 << 20

type bucket struct {
	client *minio.Client
	name   string
	prefix string
}

func openBucket(ctx context.Context, settings profile.BackupBucket, secrets SecretReader) (bucket, error) {
	data, err := secrets(ctx, settings.CredentialsSecret)
	if err != nil {
		return bucket{}, fmt.Errorf("backup.s3.credentialsSecret: %w", err)
	}
	value := func(key string) string { return strings.TrimSpace(string(data[key])) }
	id, secret := value("AWS_ACCESS_KEY_ID"), value("AWS_SECRET_ACCESS_KEY")
	if id == "" || secret == "" {
		return bucket{}, fault.BadInput("the Secret %s needs the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", settings.CredentialsSecret)
	}
	endpoint, err := url.Parse(settings.Endpoint)
	if err != nil {
		return bucket{}, err
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return bucket{}, err
	}
	if authority := data["ca.crt"]; len(authority) > 0 {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(authority) {
			return bucket{}, fault.BadInput("ca.crt in the Secret %s holds no PEM certificate", settings.CredentialsSecret)
		}
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(id, secret, value("AWS_SESSION_TOKEN")),
		Secure: secure, Region: settings.Region, Transport: transport,
	})
	if err != nil {
		return bucket{}, fault.BadInput("backup.s3: %w", err)
	}
	return bucket{client: client, name: settings.Bucket, prefix: settings.Prefix}, nil
}

func (b bucket) put(ctx context.Context, name string, content io.Reader) error {
	// Parts from a killed attempt only cost storage, so credentials that may not list them do not stop a backup.
	if err := b.client.RemoveIncompleteUpload(ctx, b.name, b.key(name)); err != nil {
		slog.Warn(fmt.Sprintf("Could not clear unfinished uploads of %s: %v", b.location(name), err))
	}
	_, err := b.client.PutObject(ctx, b.name, b.key(name), content, -1, minio.PutObjectOptions{PartSize: partSize})
	return err
}

func (b bucket) get(ctx context.Context, name string) (io.ReadCloser, error) {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, ErrNotFound
	}
	return body, err
}

func (b bucket) remove(ctx context.Context, name string) error {
	return b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{})
}

func (b bucket) location(name string) string { return "s3://" + b.name + "/" + b.key(name) }

func (b bucket) key(name string) string { return path.Join("/", b.prefix, name+fileSuffix)[1:] }
