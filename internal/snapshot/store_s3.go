package snapshot

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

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
	b.clearParts(ctx, name)
	// A bucket with Object Lock refuses parts that have no checksum. Google's service takes the stream whole, which leaves no place for one.
	options := minio.PutObjectOptions{PartSize: partSize, SendContentMd5: !s3utils.IsGoogleEndpoint(*b.client.EndpointURL())}
	_, err := b.client.PutObject(ctx, b.name, b.key(name), content, -1, options)
	return err
}

// clearParts only warns: parts from a killed attempt cost storage and nothing else, and the credentials may not list them.
func (b bucket) clearParts(ctx context.Context, name string) {
	if err := b.client.RemoveIncompleteUpload(ctx, b.name, b.key(name)); err != nil {
		slog.Warn(fmt.Sprintf("Could not clear unfinished uploads of %s: %v", b.location(name), err))
	}
}

func (b bucket) get(ctx context.Context, name string) (io.ReadCloser, error) {
	d := &download{open: func(from int64) (io.ReadCloser, error) {
		var options minio.GetObjectOptions
		if from > 0 {
			options.Set("Range", fmt.Sprintf("bytes=%d-", from))
		}
		body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(name), options)
		if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
			return nil, errNotFound
		}
		return body, err
	}}
	var err error
	d.ReadCloser, err = d.open(0)
	return d, err
}

// download goes on where a connection broke. A restore reads only as fast as it writes, and S3 hangs up on a slow reader.
type download struct {
	io.ReadCloser
	open           func(from int64) (io.ReadCloser, error)
	read, openedAt int64
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if d.read += int64(n); err == nil || errors.Is(err, io.EOF) || d.read == d.openedAt {
		return n, err
	}
	rest, err := d.open(d.read)
	if err != nil {
		return n, err
	}
	_ = d.Close()
	d.ReadCloser, d.openedAt = rest, d.read
	return n, nil
}

func (b bucket) remove(ctx context.Context, name string) error {
	b.clearParts(ctx, name)
	// S3 itself deletes what is absent without complaint, and some of its imitators do not.
	if err := b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{}); minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		return err
	}
	return nil
}

func (b bucket) location(name string) string { return "s3://" + b.name + "/" + b.key(name) }

func (b bucket) key(name string) string { return path.Join("/", b.prefix, name+fileSuffix)[1:] }
