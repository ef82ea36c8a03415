// Package kms signs digests with a key that stays in a cloud's key service.
package kms

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/singleflight"

	"github.com/dispatcher/dispatcher/internal/redact"
)

const (
	// timeout bounds one call, with its retries.
	timeout = 5 * time.Second
	// A key that cannot be opened is asked for again after reopenPause. Its credentials are looked for anew after reconnectPause.
	reopenPause, reconnectPause = time.Second, 30 * time.Second
)

// Place says where a key is. Endpoint is empty for the service's own.
type Place struct {
	Key, Region, Endpoint string
}

// service is one key at one cloud. It answers in DER, and its errors hold no credential.
type service interface {
	publicKey(ctx context.Context) ([]byte, error)
	sign(ctx context.Context, digest common.Hash) ([]byte, error)
}

// passingError is a failure that another try may not meet, such as throttling.
type passingError struct{ error }

// Key makes its first call, and looks for credentials, only when it is used. So an outage stops no start.
type Key struct {
	Place
	cloud   string
	connect func(context.Context, Place) (service, error)
	opening singleflight.Group
	opened  atomic.Pointer[opened]

	// Only the try that opening runs uses these.
	remote                service
	failure               error
	connectedAt, failedAt time.Time
}

// opened is a key that has shown its public half.
type opened struct {
	service
	address common.Address
}

// Address asks the service which account the key controls.
func (k *Key) Address(ctx context.Context) (common.Address, error) {
	key, err := k.open(ctx)
	if err != nil {
		return common.Address{}, k.named(err)
	}
	return key.address, nil
}

// Sign returns r, a low s and the recovery id, and only if they recover to that address.
func (k *Key) Sign(ctx context.Context, address common.Address, digest common.Hash) ([]byte, error) {
	key, err := k.open(ctx)
	if errors.Is(err, errOtherCurve) {
		err = fmt.Errorf("%w, and the configuration has %s", err, address)
	}
	if err != nil {
		return nil, k.named(err)
	}
	signature, err := key.signAs(ctx, address, digest)
	if err == nil {
		return signature, nil
	}
	// An alias may lead to another key by now, and a file may hold other credentials.
	if _, passing := errors.AsType[passingError](err); !passing {
		k.opened.CompareAndSwap(key, nil)
	}
	return nil, k.named(err)
}

func (o *opened) signAs(ctx context.Context, address common.Address, digest common.Hash) ([]byte, error) {
	if o.address != address {
		return nil, fmt.Errorf("the key's address is %s, and the configuration has %s", o.address, address)
	}
	der, err := persist(ctx, func(ctx context.Context) ([]byte, error) { return o.sign(ctx, digest) })
	if err != nil {
		return nil, err
	}
	return recoverable(der, digest, address)
}

// open lets a burst share one try.
func (k *Key) open(ctx context.Context) (*opened, error) {
	if key := k.opened.Load(); key != nil {
		return key, nil
	}
	tried := k.opening.DoChan("", func() (any, error) {
		if time.Since(k.failedAt) < reopenPause {
			return nil, k.failure
		}
		key, err := k.read(context.WithoutCancel(ctx))
		if err != nil {
			k.failure, k.failedAt = err, time.Now()
			return nil, err
		}
		k.opened.Store(key)
		return key, nil
	})
	select {
	case result := <-tried:
		key, _ := result.Val.(*opened)
		return key, result.Err
	case <-ctx.Done():
		return nil, errors.New("no answer in time")
	}
}

func (k *Key) read(ctx context.Context) (*opened, error) {
	if time.Since(k.connectedAt) >= reconnectPause {
		remote, err := k.connect(ctx, k.Place)
		if err != nil {
			return nil, err
		}
		k.remote, k.connectedAt = remote, time.Now()
	}
	der, err := persist(ctx, k.remote.publicKey)
	if err != nil {
		return nil, err
	}
	address, err := addressOf(der)
	return &opened{service: k.remote, address: address}, err
}

// persist waits out passing failures. It is the only retry: the SDKs' own lose the service's words at a deadline.
func persist(ctx context.Context, call func(context.Context) ([]byte, error)) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error = passingError{fmt.Errorf("no answer within %s", timeout)}
	pauses := &backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, MaxInterval: time.Second, Multiplier: 2, RandomizationFactor: 0.5}
	answer, err := backoff.Retry(ctx, func() ([]byte, error) {
		answer, err := call(ctx)
		if err != nil && ctx.Err() == nil {
			last = err
		}
		if _, passing := errors.AsType[passingError](err); err != nil && !passing {
			err = backoff.Permanent(err)
		}
		return answer, err
	}, backoff.WithBackOff(pauses))
	if err != nil {
		return nil, last
	}
	return answer, nil
}

func (k *Key) named(err error) error {
	return fmt.Errorf("%s: %s", k.cloud, redact.ForSecrets().Text(err.Error()))
}
