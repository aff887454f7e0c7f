package profile

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
)

const (
	defaultBackupsKept = 5
	defaultBackupMiB   = 32
	largestBackupMiB   = 64
)

// Backup sets where backups go and how many are kept. With neither folder nor s3, they go to Secrets.
type Backup struct {
	// Keep is how many of a release's newest backups stay. Default 5. The only way back stays in any case.
	Keep int `json:"keep,omitempty"`
	// MaxSizeMiB is the largest compressed backup that is written to Secrets. Default 32, at most 64.
	MaxSizeMiB int `json:"maxSizeMiB,omitempty"`
	// Folder takes encrypted backups. It must outlive the pod, and rollback must find it at the same path.
	Folder string `json:"folder,omitempty"`
	// S3 is an S3-compatible bucket that takes encrypted backups.
	S3 BackupBucket `json:"s3,omitzero"`
	// KeySecret names a Secret whose key "identity" holds age identities. By default Belay makes the Secret belay-backup-key.
	KeySecret string `json:"keySecret,omitempty"`
	// Recipients are further age public keys that can open the backups, such as one that is kept offline.
	Recipients []string `json:"recipients,omitempty"`
}

// BackupBucket is a place in S3-compatible storage.
type BackupBucket struct {
	// Endpoint is the service's URL, such as https://s3.example.test.
	Endpoint string `json:"endpoint"`
	// Bucket names a bucket that exists.
	Bucket string `json:"bucket"`
	// Prefix is a folder in the bucket.
	Prefix string `json:"prefix,omitempty"`
	// Region is the bucket's region. By default the service is asked.
	Region string `json:"region,omitempty"`
	// CredentialsSecret names a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and optionally AWS_SESSION_TOKEN and ca.crt.
	CredentialsSecret string `json:"credentialsSecret"`
}

// Kept returns Keep, or its default.
func (b Backup) Kept() int { return cmp.Or(b.Keep, defaultBackupsKept) }

// SizeLimitMiB returns MaxSizeMiB, or its default.
func (b Backup) SizeLimitMiB() int { return cmp.Or(b.MaxSizeMiB, defaultBackupMiB) }

// InSecrets reports whether backups stay in the cluster.
func (b Backup) InSecrets() bool { return b.Folder == "" && b.S3 == BackupBucket{} }

// Validate names the first setting that is wrong, or that the chosen store would ignore.
func (b Backup) Validate() error {
	switch {
	case b.Keep < 0:
		return errors.New("backup.keep must be at least 1")
	case b.MaxSizeMiB < 0 || b.MaxSizeMiB > largestBackupMiB:
		return fmt.Errorf("backup.maxSizeMiB must be from 1 to %d: larger backups need backup.s3 or backup.folder", largestBackupMiB)
	case b.InSecrets() && (b.KeySecret != "" || len(b.Recipients) > 0):
		return errors.New("backup.keySecret and backup.recipients need backup.s3 or backup.folder: Belay does not encrypt backups in Secrets")
	case !b.InSecrets() && b.MaxSizeMiB != 0:
		return errors.New("backup.maxSizeMiB limits only backups in Secrets: remove it")
	case b.S3 == BackupBucket{}:
		return nil
	case b.Folder != "":
		return errors.New("set backup.folder or backup.s3, not both")
	}
	return b.S3.validate()
}

func (b BackupBucket) validate() error {
	endpoint, err := url.Parse(b.Endpoint)
	switch {
	case err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http":
		return errors.New("backup.s3.endpoint must be a URL such as https://s3.example.test")
	case endpoint.User != nil || endpoint.RawQuery != "" || len(endpoint.Path) > 1:
		return errors.New("backup.s3.endpoint takes only a scheme, host and port: use bucket, prefix and credentialsSecret for the rest")
	case b.Bucket == "":
		return errors.New("backup.s3.bucket is missing")
	case b.CredentialsSecret == "":
		return errors.New("backup.s3.credentialsSecret is missing")
	}
	return nil
}
