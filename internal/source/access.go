package source

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"belay/internal/fault"
	"belay/internal/web"
)

// login is a name and a password, or a token alone.
type login struct{ username, password, token string }

// header returns the login's Authorization header. Git servers take a token only as a password.
func (l login) header(git bool) string {
	switch {
	case l.token == "":
		return web.Basic(l.username, l.password)
	case git || l.username != "":
		return web.Basic(cmp.Or(l.username, "x-access-token"), l.token)
	}
	return "Bearer " + l.token
}

// access is how a source's servers are trusted and logged in to.
type access struct {
	// web and git send each server its login. bare sends none: a registry asks for its own.
	web, git, bare web.Client
	// logins are by origin. A registry's is oci://host.
	logins    map[string]login
	docker    credentials.Store
	plainHTTP bool
}

// newAccess gives the Secret's login to the first of the addresses that is remote, and a URL's own login to its server.
func newAccess(ctx context.Context, secrets SecretReader, name string, addresses []string) (access, error) {
	data, err := readSecret(ctx, secrets, name)
	if err != nil {
		return access{}, err
	}
	text := func(key string) string { return strings.TrimRight(string(data[key]), "\r\n") }
	given := login{text("username"), text("password"), strings.TrimSpace(text("token"))}
	a := access{logins: map[string]login{}, docker: credentials.NewMemoryStore()}
	for _, address := range addresses {
		u, err := url.Parse(address)
		if err != nil || u.Host == "" {
			continue
		}
		password, _ := u.User.Password()
		if found := cmp.Or(given, login{username: u.User.Username(), password: password}, helmRepositoryLogin(u)); found != (login{}) {
			a.logins[web.Origin(u)] = cmp.Or(a.logins[web.Origin(u)], found)
		}
		given = login{}
	}
	if config := data[".dockerconfigjson"]; config != nil {
		// The library's error can quote the login.
		if a.docker, err = credentials.NewMemoryStoreFromDockerConfig(config); err != nil {
			return access{}, fault.BadInput("Secret %s: .dockerconfigjson is not a Docker login file", name)
		}
	}
	for _, client := range []*web.Client{&a.web, &a.git, &a.bare} {
		options := web.Options{CA: data["ca.crt"], Cert: data["tls.crt"], Key: data["tls.key"], Logins: map[string]string{}}
		for origin, login := range a.logins {
			if client != &a.bare {
				options.Logins[origin] = login.header(client == &a.git)
			}
		}
		if *client, err = web.New(options); err != nil {
			return access{}, fmt.Errorf("reading Secret %s: %w", name, err)
		}
	}
	return a, nil
}

func readSecret(ctx context.Context, secrets SecretReader, name string) (map[string][]byte, error) {
	if name == "" {
		return nil, nil
	}
	if secrets == nil {
		return nil, fault.BadInput("the profile names Secret %s, and no Secrets can be read here", name)
	}
	data, err := secrets(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", name, err)
	}
	keys := []string{"password", "token", ".dockerconfigjson", "ca.crt", "tls.crt"}
	if !slices.ContainsFunc(keys, func(key string) bool { return len(data[key]) > 0 }) {
		return nil, fault.BadInput("Secret %s has none of the keys %s", name, strings.Join(keys, ", "))
	}
	return data, nil
}

// registryLogin is called when a registry asks who we are. The Secret comes first, then Helm's and Docker's login files.
func (a access) registryLogin(ctx context.Context, host string) (auth.Credential, error) {
	name := strings.ToLower(host)
	if l := cmp.Or(a.logins["oci://"+name], a.logins["oci://"+strings.Replace(name, "registry-1.docker.io", "docker.io", 1)]); l != (login{}) {
		if l.username == "" {
			return auth.Credential{AccessToken: l.token}, nil
		}
		return auth.Credential{Username: l.username, Password: cmp.Or(l.password, l.token)}, nil
	}
	// A Secret's logins are kept by bare host name, which for Docker Hub is neither of its other two.
	if found, err := a.docker.Get(ctx, strings.Replace(host, "registry-1.docker.io", "index.docker.io", 1)); err == nil && found != auth.EmptyCredential {
		return found, nil
	}
	home, _ := os.UserHomeDir()
	for _, file := range []string{
		helmFile("HELM_REGISTRY_CONFIG", "registry/config.json"),
		filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker")), "config.json"),
	} {
		// A file that cannot be read, or a helper program that is missing, must not keep a public chart out of reach.
		if store, err := credentials.NewStore(file, credentials.StoreOptions{}); err == nil {
			if found, err := credentials.Credential(store)(ctx, host); err == nil && found != auth.EmptyCredential {
				return found, nil
			}
		}
	}
	return auth.EmptyCredential, nil
}

// helmRepositoryLogin returns what `helm repo add` saved for the repository that an address lies in.
func helmRepositoryLogin(address *url.URL) login {
	var file struct {
		Repositories []struct{ URL, Username, Password string }
	}
	data, err := os.ReadFile(helmFile("HELM_REPOSITORY_CONFIG", "repositories.yaml"))
	if err != nil || yaml.Unmarshal(data, &file) != nil {
		return login{}
	}
	for _, repository := range file.Repositories {
		if repository.Password != "" && strings.HasPrefix(address.String(), strings.TrimRight(repository.URL, "/")+"/") {
			return login{username: repository.Username, password: repository.Password}
		}
	}
	return login{}
}

func helmFile(variable, name string) string {
	home, _ := os.UserHomeDir()
	configuration := filepath.Join(home, ".config")
	if runtime.GOOS == "darwin" {
		configuration = filepath.Join(home, "Library", "Preferences")
	}
	folder := cmp.Or(os.Getenv("HELM_CONFIG_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), configuration), "helm"))
	return cmp.Or(os.Getenv(variable), filepath.Join(folder, name))
}
