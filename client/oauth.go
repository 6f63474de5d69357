package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	tokenEndpoint = "sasl.oauthbearer.token.endpoint.url"
	tokenPatience = 20 * time.Second
)

var errNoToken = errors.New("cannot get a token from " + tokenEndpoint)

// oauthBearer signs in with the token in a file, or with one that a provider gives for a client's credentials.
func (p properties) oauthBearer(jaas map[string]string) (sasl.Mechanism, error) {
	endpoint, err := url.Parse(p.get(tokenEndpoint))
	var token func() (string, error)
	switch {
	case err == nil && endpoint.Scheme == "file":
		token = func() (string, error) { // read for each connection, as another program renews it
			content, err := os.ReadFile(cmp.Or(endpoint.Path, endpoint.Opaque))
			return strings.TrimSpace(string(content)), err
		}
	case err == nil && (endpoint.Scheme == "https" || endpoint.Scheme == "http"):
		token = p.provider(endpoint.String(), jaas)
	default:
		return nil, errors.New("OAUTHBEARER needs " + tokenEndpoint + ": a file: that holds the token, or a provider's https: address")
	}
	extensions := map[string]string{}
	for option, value := range jaas {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = value
		}
	}
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		text, err := token()
		if err != nil {
			err = fmt.Errorf("%w: %w", errNoToken, err)
		}
		return oauth.Auth{Token: text, Extensions: extensions}, err
	}), nil
}

func (p properties) provider(endpoint string, jaas map[string]string) func() (string, error) {
	credentials := clientcredentials.Config{
		TokenURL:     endpoint,
		ClientID:     cmp.Or(p.get("sasl.oauthbearer.client.credentials.client.id"), jaas["clientId"]),
		ClientSecret: cmp.Or(p.get("sasl.oauthbearer.client.credentials.client.secret"), jaas["clientSecret"]),
		Scopes:       strings.Fields(cmp.Or(p.get("sasl.oauthbearer.scope"), jaas["scope"])),
		AuthStyle:    oauth2.AuthStyleInHeader,
	}
	source := credentials.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: tokenPatience}))
	return func() (string, error) {
		token, err := source.Token()
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its body may repeat the secret
			return "", fmt.Errorf("the provider answered %s %s", refused.Response.Status, refused.ErrorCode)
		} else if err != nil {
			return "", err
		}
		return token.AccessToken, nil
	}
}
