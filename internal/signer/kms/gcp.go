package kms

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	gcpkms "cloud.google.com/go/kms/apiv1"
	"cloud.google.com/go/kms/apiv1/kmspb"
	"github.com/ethereum/go-ethereum/common"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/dispatcher/dispatcher/internal/redact"
)

var (
	gcpKeyVersion = regexp.MustCompile(`^projects/[^/]+/locations/[^/]+/keyRings/[\w-]+/cryptoKeys/[\w-]+/cryptoKeyVersions/\d+$`)
	// oauthCode finds the reason in a refusal of credentials, the rest of which may quote them.
	oauthCode  = regexp.MustCompile(`"error"\s*:\s*"([a-z_]{1,40})"`)
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// GCP returns a key of Google Cloud KMS, given by the name of one version.
func GCP(place Place) (*Key, error) {
	if !gcpKeyVersion.MatchString(place.Key) {
		return nil, errors.New("must name one version of a key: projects/P/locations/L/keyRings/R/cryptoKeys/K/cryptoKeyVersions/1")
	}
	return &Key{Place: place, cloud: "Google Cloud KMS", connect: connectGCP}, nil
}

type gcpKey struct {
	client      *gcpkms.KeyManagementClient
	credentials *auth.Credentials
	name        string
}

// connectGCP uses REST, whose idle connections close by themselves once a reload has replaced the key.
func connectGCP(ctx context.Context, place Place) (service, error) {
	// The SDK's debug log has tokens and signatures.
	silent := slog.New(slog.DiscardHandler)
	found, err := credentials.DetectDefault(&credentials.DetectOptions{Scopes: gcpkms.DefaultAuthScopes(), Logger: silent})
	if err != nil {
		return nil, fmt.Errorf("no credentials (the SDK looks for Google Cloud's metadata server once, so restart if that was away): %w", err)
	}
	options := []option.ClientOption{option.WithAuthCredentials(found), option.WithLogger(silent)}
	if place.Endpoint != "" {
		options = append(options, option.WithEndpoint(strings.TrimSuffix(place.Endpoint, "/")))
	}
	client, err := gcpkms.NewKeyManagementRESTClient(ctx, options...)
	if err != nil {
		return nil, err
	}
	client.CallOptions.AsymmetricSign, client.CallOptions.GetPublicKey = nil, nil // persist retries
	return gcpKey{client: client, credentials: found, name: place.Key}, nil
}

func (k gcpKey) publicKey(ctx context.Context) ([]byte, error) {
	mask, err := k.logIn(ctx)
	if err != nil {
		return nil, err
	}
	answer, err := k.client.GetPublicKey(ctx, &kmspb.GetPublicKeyRequest{Name: k.name})
	if err != nil {
		return nil, gcpFailure(err, mask)
	}
	// Nothing else would show a damaged key, whose address `keys address` would print.
	block, _ := pem.Decode([]byte(answer.GetPem()))
	if block == nil || answer.GetPemCrc32C().GetValue() != checksum([]byte(answer.GetPem())) {
		return nil, passingError{errors.New("its answer is not a public key with its checksum")}
	}
	return block.Bytes, nil
}

func (k gcpKey) sign(ctx context.Context, digest common.Hash) ([]byte, error) {
	mask, err := k.logIn(ctx)
	if err != nil {
		return nil, err
	}
	// The service cannot tell a Keccak hash from a SHA-256 one.
	answer, err := k.client.AsymmetricSign(ctx, &kmspb.AsymmetricSignRequest{
		Name: k.name, Digest: &kmspb.Digest{Digest: &kmspb.Digest_Sha256{Sha256: digest[:]}}, DigestCrc32C: wrapperspb.Int64(checksum(digest[:])),
	})
	if err != nil {
		return nil, gcpFailure(err, mask)
	}
	return answer.GetSignature(), nil
}

func checksum(data []byte) int64 { return int64(crc32.Checksum(data, castagnoli)) }

// logIn returns the mask for the token in use, which the SDK caches.
func (k gcpKey) logIn(ctx context.Context) (redact.Mask, error) {
	token, err := k.credentials.Token(ctx)
	if err == nil {
		return redact.ForSecrets(token.Value), nil
	}
	// The SDK's other errors quote the answer of whoever was asked for a token.
	reason := "no token could be had for them"
	if refusal, ok := errors.AsType[*auth.Error](err); ok && refusal.Response != nil {
		reason = fmt.Sprint("HTTP ", refusal.Response.StatusCode)
		if code := oauthCode.FindSubmatch(refusal.Body); code != nil {
			reason += " " + string(code[1])
		}
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		reason = failed.Err.Error()
	}
	return redact.Mask{}, fmt.Errorf("the credentials did not work: %s", reason)
}

func gcpFailure(err error, mask redact.Mask) error {
	failed, passing := errors.AsType[*url.Error](err)
	if passing {
		err = failed.Err
	} else if refusal, ok := errors.AsType[*googleapi.Error](err); ok {
		passing = refusal.Code == http.StatusTooManyRequests || refusal.Code >= http.StatusInternalServerError
		err = fmt.Errorf("HTTP %d: %s", refusal.Code, refusal.Message)
	}
	if err = errors.New(mask.Text(err.Error())); passing {
		return passingError{err}
	}
	return err
}
