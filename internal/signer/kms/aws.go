package kms

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	awskms "github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/kms/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/redact"
)

// awsPassing are the codes, beyond the SDK's list, of which KMS says to try again.
var awsPassing = []string{"KMSInternalException", "DependencyTimeoutException", "KeyUnavailableException"}

var awsKeyName = regexp.MustCompile(`^(arn:\S+|alias/[\w/-]+|mrk-[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)

// keptConnections spares a burst its handshakes: the SDK keeps 10.
const keptConnections = 64

// AWS returns a key of AWS KMS, given by its ARN, id or alias.
func AWS(place Place) (*Key, error) {
	// Anything else may be a pasted secret, which the service would quote back.
	if !awsKeyName.MatchString(place.Key) {
		return nil, errors.New("must be a key's ARN, its id, or alias/ and a name")
	}
	if arn.IsARN(place.Key) {
		parsed, err := arn.Parse(place.Key)
		if err != nil || parsed.Service != "kms" {
			return nil, errors.New("is not the ARN of a KMS key")
		}
		if place.Region = cmp.Or(place.Region, parsed.Region); place.Region != parsed.Region {
			return nil, fmt.Errorf("is in the region %s, not %s", parsed.Region, place.Region)
		}
	}
	return &Key{Place: place, cloud: "AWS KMS", connect: connectAWS}, nil
}

type awsKey struct {
	client      *awskms.Client
	credentials aws.CredentialsProvider
	id          string
}

func connectAWS(ctx context.Context, place Place) (service, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(place.Region), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = keptConnections })))
	if err != nil {
		return nil, err
	}
	if settings.Region == "" {
		return nil, errors.New("no region is known: give the key's ARN, or a region")
	}
	client := awskms.NewFromConfig(settings, func(options *awskms.Options) {
		options.Retryer, options.RetryMaxAttempts = aws.NopRetryer{}, 0
		if place.Endpoint != "" {
			options.BaseEndpoint = &place.Endpoint
		}
	})
	return awsKey{client: client, credentials: settings.Credentials, id: place.Key}, nil
}

func (k awsKey) publicKey(ctx context.Context) ([]byte, error) {
	mask, err := k.logIn(ctx)
	if err != nil {
		return nil, err
	}
	answer, err := k.client.GetPublicKey(ctx, &awskms.GetPublicKeyInput{KeyId: &k.id})
	if err != nil {
		return nil, awsFailure(err, mask)
	}
	return answer.PublicKey, nil
}

func (k awsKey) sign(ctx context.Context, digest common.Hash) ([]byte, error) {
	mask, err := k.logIn(ctx)
	if err != nil {
		return nil, err
	}
	// As RAW, the service would hash the digest again.
	answer, err := k.client.Sign(ctx, &awskms.SignInput{
		KeyId: &k.id, Message: digest[:], MessageType: types.MessageTypeDigest, SigningAlgorithm: types.SigningAlgorithmSpecEcdsaSha256,
	})
	if err != nil {
		return nil, awsFailure(err, mask)
	}
	return answer.Signature, nil
}

// logIn returns the mask for the credentials in use, which the SDK caches. AWS quotes the session token when it refuses a request's signature.
func (k awsKey) logIn(ctx context.Context) (redact.Mask, error) {
	found, err := k.credentials.Retrieve(ctx)
	// These two quote what they were given.
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		err = errors.New(refusal.ErrorCode())
	} else if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		err = errors.New("the credential_process failed, or its output could not be read")
	}
	if err != nil {
		return redact.Mask{}, fmt.Errorf("no credentials: %w", err)
	}
	return redact.ForSecrets(found.SessionToken, found.SecretAccessKey, found.AccessKeyID), nil
}

func awsFailure(err error, mask redact.Mask) error {
	passing := retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		passing = passing || slices.Contains(awsPassing, refusal.ErrorCode())
		err = fmt.Errorf("%s: %s", refusal.ErrorCode(), refusal.ErrorMessage())
	}
	if err = errors.New(mask.Text(err.Error())); passing {
		return passingError{err}
	}
	return err
}
