package signer

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/dispatcher/dispatcher/internal/message"
	"github.com/dispatcher/dispatcher/internal/redact"
)

// maxReplyBytes holds the largest transaction twice, in hex.
const maxReplyBytes = 1 << 20

const clefMethod = "account_signTransaction"

// RemoteConfig describes one key at a remote signer.
type RemoteConfig struct {
	Address common.Address
	URL     *url.URL
	// Method is eth_signTransaction for Web3Signer and geth, and account_signTransaction for Clef.
	Method  string
	TLS     *tls.Config
	Timeout time.Duration
}

// Remote signs through another program, which it trusts with nothing but the key.
type Remote struct {
	address common.Address
	method  string
	timeout time.Duration
	client  *rpc.Client
	mask    redact.Mask
}

// NewRemote makes no call. Each has connections of its own, so that one slow key holds up no other.
func NewRemote(config RemoteConfig) (*Remote, error) {
	r := &Remote{address: config.Address, method: config.Method, timeout: config.Timeout, mask: redact.ForURL(config.URL)}
	var err error
	r.client, err = rpc.DialOptions(context.Background(), config.URL.String(), rpc.WithHTTPClient(&http.Client{
		Transport:     boundedTransport{&http.Transport{TLSClientConfig: config.TLS, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: remoteAtOnce}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
	if err != nil {
		return nil, r.mask.Failure(err)
	}
	return r, nil
}

type boundedTransport struct{ http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
	}
	return response, err
}

// Address is the account that the signer is said to hold.
func (r *Remote) Address() common.Address { return r.address }

// signRequest has "data" because Web3Signer does not read "input".
type signRequest struct {
	From                 string         `json:"from"`
	To                   string         `json:"to,omitempty"`
	ChainID              *hexutil.Big   `json:"chainId"`
	Nonce                hexutil.Uint64 `json:"nonce"`
	Gas                  hexutil.Uint64 `json:"gas"`
	GasPrice             *hexutil.Big   `json:"gasPrice,omitempty"`
	MaxFeePerGas         *hexutil.Big   `json:"maxFeePerGas,omitempty"`
	MaxPriorityFeePerGas *hexutil.Big   `json:"maxPriorityFeePerGas,omitempty"`
	Value                *hexutil.Big   `json:"value"`
	Data                 hexutil.Bytes  `json:"data"`
}

// SignTx returns only what it was asked to sign, signed by Address for that chain.
func (r *Remote) SignTx(ctx context.Context, chainID *big.Int, tx *types.Transaction) (*types.Transaction, error) {
	// Clef warns of an address that lacks its checksum.
	request := signRequest{
		From: r.address.Hex(), ChainID: (*hexutil.Big)(chainID), Nonce: hexutil.Uint64(tx.Nonce()), Gas: hexutil.Uint64(tx.Gas()),
		Value: (*hexutil.Big)(tx.Value()), Data: tx.Data(),
	}
	if to := tx.To(); to != nil {
		request.To = to.Hex()
	}
	if tx.Type() == types.LegacyTxType {
		request.GasPrice = (*hexutil.Big)(tx.GasPrice())
	} else {
		request.MaxFeePerGas, request.MaxPriorityFeePerGas = (*hexutil.Big)(tx.GasFeeCap()), (*hexutil.Big)(tx.GasTipCap())
	}
	reply, err := r.call(ctx, r.method, request)
	if err != nil {
		return nil, err
	}
	signed, err := verified(reply, r.address, chainID, tx)
	if err != nil {
		return nil, fmt.Errorf("the signer at %w", r.mask.Failure(err))
	}
	return signed, nil
}

// call takes the parameters as the JSON-RPC client does.
func (r *Remote) call(ctx context.Context, method string, params ...any) (reply json.RawMessage, _ error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	switch err := r.client.CallContext(ctx, &reply, method, params...); {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("the signer at %w", r.mask.Failure(fmt.Errorf("no answer within %s", r.timeout)))
	case err != nil:
		return nil, fmt.Errorf("the signer at %w", r.mask.Failure(err))
	}
	return reply, nil
}

// AtOnce implements Signer.
func (*Remote) AtOnce() int { return remoteAtOnce }

// SignMessage returns only a signature of that message by Address.
func (r *Remote) SignMessage(ctx context.Context, m message.Message) ([]byte, error) {
	var reply json.RawMessage
	var err error
	switch from, isClef := r.address.Hex(), r.method == clefMethod; {
	case m.IsPersonal() && isClef:
		reply, err = r.call(ctx, "account_signData", "text/plain", from, hexutil.Bytes(m.Content()))
	case m.IsPersonal():
		reply, err = r.call(ctx, "eth_sign", from, hexutil.Bytes(m.Content()))
	case isClef:
		reply, err = r.call(ctx, "account_signTypedData", from, json.RawMessage(m.Content()))
	default:
		reply, err = r.call(ctx, "eth_signTypedData", from, json.RawMessage(m.Content()))
	}
	if err != nil {
		return nil, err
	}
	var signature hexutil.Bytes
	if json.Unmarshal(reply, &signature) != nil || !isSignatureOf(signature, m.Digest(), r.address) {
		return nil, fmt.Errorf("the signer at %w", r.mask.Failure(errors.New("its answer is not a signature of that message by that address")))
	}
	signature[crypto.RecoveryIDOffset] = signature[crypto.RecoveryIDOffset]%messageV + messageV
	return signature, nil
}

// isSignatureOf takes a v of 0, 1, 27 or 28, and only the low s that contracts take.
func isSignatureOf(signature []byte, digest common.Hash, address common.Address) bool {
	if len(signature) != crypto.SignatureLength {
		return false
	}
	id := signature[crypto.RecoveryIDOffset] % messageV
	public, err := crypto.SigToPub(digest[:], append(slices.Clone(signature[:crypto.RecoveryIDOffset]), id))
	r, s := new(big.Int).SetBytes(signature[:common.HashLength]), new(big.Int).SetBytes(signature[common.HashLength:crypto.RecoveryIDOffset])
	return err == nil && crypto.ValidateSignatureValues(id, r, s, true) && crypto.PubkeyToAddress(*public) == address
}

// verified reads the hex that Web3Signer answers, or the object with "raw" that Clef and geth do. Its errors quote none of it.
func verified(reply json.RawMessage, from common.Address, chainID *big.Int, asked *types.Transaction) (*types.Transaction, error) {
	var answer struct{ Raw hexutil.Bytes }
	signed := new(types.Transaction)
	if json.Unmarshal(reply, &answer.Raw) != nil && json.Unmarshal(reply, &answer) != nil || signed.UnmarshalBinary(answer.Raw) != nil {
		return nil, errors.New("its answer is not a signed transaction")
	}
	scheme := types.NewLondonSigner(chainID)
	differs := ""
	switch {
	case signed.Type() != asked.Type():
		differs = "type"
	case !signed.Protected() || signed.ChainId().Cmp(chainID) != 0:
		differs = "chain"
	case signed.Nonce() != asked.Nonce():
		differs = "nonce"
	case fmt.Sprint(signed.To()) != fmt.Sprint(asked.To()):
		differs = "recipient"
	case signed.Value().Cmp(asked.Value()) != 0:
		differs = "value"
	// This covers every field. Those above only give it a name.
	case scheme.Hash(signed) != scheme.Hash(asked):
		differs = "data, gas or fees"
	}
	if signer, err := types.Sender(scheme, signed); err != nil || signer != from {
		differs = cmp.Or(differs, "key")
	}
	if differs != "" {
		return nil, fmt.Errorf("it signed with another %s than it was asked to, and that was not sent", differs)
	}
	return signed, nil
}
