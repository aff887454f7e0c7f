package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay/internal/fault"
	"belay/internal/kube"
	"belay/internal/profile"
)

const (
	// KeySecret holds the key that Belay makes when the profile names none.
	KeySecret   = "belay-backup-key"
	identityKey = "identity"
)

type keys struct {
	client    *kube.Client
	namespace string
	secret    string
	// given are the identities of backup.keySecret. Without them Belay's own Secret is read at each use.
	given      []age.Identity
	recipients []age.Recipient
}

func openKeys(ctx context.Context, c *kube.Client, namespace string, settings profile.Backup, secrets SecretReader) (*keys, error) {
	k := &keys{client: c, namespace: namespace, secret: KeySecret}
	for i, text := range settings.Recipients {
		recipients, err := age.ParseRecipients(strings.NewReader(text))
		if err != nil {
			// The parser's message could quote a private key that was pasted by mistake.
			return nil, fault.BadInput("backup.recipients[%d] is not an age public key (age1...)", i)
		}
		k.recipients = append(k.recipients, recipients...)
	}
	if settings.KeySecret == "" {
		return k, nil
	}
	k.secret = settings.KeySecret
	data, err := secrets(ctx, k.secret)
	if err != nil {
		return nil, fmt.Errorf("backup.keySecret: %w", err)
	}
	k.given, err = k.parse(data)
	return k, err
}

func (k *keys) parse(data map[string][]byte) ([]age.Identity, error) {
	identities, err := age.ParseIdentities(bytes.NewReader(data[identityKey]))
	if err != nil {
		return nil, fault.BadInput("the Secret %s must hold age identities, as age-keygen writes them, under the key %q", k.secret, identityKey)
	}
	return identities, nil
}

func (k *keys) identities(ctx context.Context) ([]age.Identity, error) {
	if k.given != nil {
		return k.given, nil
	}
	secret, err := k.secrets().Get(ctx, k.secret)
	if err != nil {
		return nil, fmt.Errorf("reading its key from the namespace %s: %w", k.namespace, err)
	}
	return k.parse(secret.Data)
}

// provide makes Belay's own key if it is needed and absent. It never replaces one.
func (k *keys) provide(ctx context.Context) error {
	if k.given != nil {
		return nil
	}
	return k.client.Settle(ctx, func(ctx context.Context) error {
		if existing, err := k.secrets().Find(ctx, k.secret); existing != nil || err != nil {
			return err
		}
		identity, err := age.GenerateX25519Identity()
		if err != nil {
			return err
		}
		_, err = k.secrets().Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: k.secret},
			StringData: map[string]string{identityKey: identity.String() + "\n"},
		}, kube.Write{})
		if err == nil {
			slog.Warn(fmt.Sprintf("Made the backup key in the Secret %s/%s. Keep a copy outside the cluster: the backups cannot be read without it.", k.namespace, k.secret))
		}
		return err
	})
}

func (k *keys) secrets() kube.API[corev1.Secret] {
	return kube.For[corev1.Secret](k.client, kube.Secrets, k.namespace)
}

func (s Store) encrypt(ctx context.Context, to io.Writer, produce func(io.Writer) error) error {
	if s.keys == nil {
		return produce(to)
	}
	if err := s.keys.provide(ctx); err != nil {
		return fmt.Errorf("making the backup key: %w", err)
	}
	identities, err := s.keys.identities(ctx)
	if err != nil {
		return err
	}
	recipients := slices.Clone(s.keys.recipients)
	switch first := identities[0].(type) {
	case *age.X25519Identity:
		recipients = append(recipients, first.Recipient())
	case *age.HybridIdentity:
		recipients = append(recipients, first.Recipient())
	}
	sealed, err := age.Encrypt(to, recipients...)
	if err != nil {
		return err
	}
	if err := produce(sealed); err != nil {
		return err
	}
	return sealed.Close()
}

func (s Store) decrypt(ctx context.Context, from io.Reader) (io.Reader, error) {
	if s.keys == nil {
		return from, nil
	}
	identities, err := s.keys.identities(ctx)
	if err != nil {
		return nil, err
	}
	plain, err := age.Decrypt(from, identities...)
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return nil, fmt.Errorf("no key in the Secret %s opens it: add the key that it was taken with as a further line of %q", s.keys.secret, identityKey)
	}
	return plain, err
}
