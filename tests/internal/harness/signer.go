package harness

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/accounts"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rpc"
	"github.com/ethereum/go-ethereum/signer/core/apitypes"

	"github.com/dispatcher/dispatcher/internal/certs"
)

// Signer is a remote signer that demands a client's certificate. It reads requests with Clef's own types,
// and answers the methods of eth as Web3Signer does and those of account as Clef does.
type Signer struct {
	URL           string
	key           *ecdsa.PrivateKey
	cert, certKey string
	fault         atomic.Pointer[SignerFault]
	calls         atomic.Int64
}

// SignerFault may change a request before it is signed, block, or fail it. It returns another key to sign with, or nil.
// For a message, the request is empty.
type SignerFault func(ctx context.Context, request *apitypes.SendTxArgs) (*ecdsa.PrivateKey, error)

// NewSigner starts one with a certificate that is its own authority, and also serves for its clients.
func NewSigner(t testing.TB, key *ecdsa.PrivateKey, cert, certKey string) *Signer {
	t.Helper()
	s, server := &Signer{key: key, cert: cert, certKey: certKey}, rpc.NewServer()
	Check(t, server.RegisterName("eth", web3Signer{s}))
	Check(t, server.RegisterName("account", clef{s}))
	listener := httptest.NewUnstartedServer(server)
	listener.Listener = tls.NewListener(listener.Listener, Must(certs.Load(cert, certKey, cert))(t).Server())
	listener.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	listener.Start()
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	s.URL = "https://" + listener.Listener.Addr().String()
	return s
}

// Table is the [[senders]] table for it.
func (s *Signer) Table(chain uint64, settings string) string {
	return fmt.Sprintf("[[senders]]\nchains = [%d]\n[senders.remote]\nurl = %q\naddress = \"%s\"\nca = %q\ncert = %[4]q\nkey = %q\n%s",
		chain, s.URL, Address(s.key), s.cert, s.certKey, settings)
}

// SetFault applies to later requests. With nil the signer is honest again.
func (s *Signer) SetFault(fault SignerFault) { s.fault.Store(&fault) }

// Calls counts the requests so far.
func (s *Signer) Calls() int64 { return s.calls.Load() }

func (s *Signer) sign(ctx context.Context, request apitypes.SendTxArgs) (raw hexutil.Bytes, err error) {
	s.calls.Add(1)
	var key *ecdsa.PrivateKey
	if fault := s.fault.Load(); fault != nil && *fault != nil {
		if key, err = (*fault)(ctx, &request); err != nil {
			return nil, err
		}
	}
	tx, err := request.ToTransaction()
	if err == nil {
		tx, err = types.SignTx(tx, types.LatestSignerForChainID(request.ChainID.ToInt()), cmp.Or(key, s.key))
	}
	if err != nil {
		return nil, err
	}
	return tx.MarshalBinary()
}

func (s *Signer) signDigest(ctx context.Context, from common.Address, digest []byte) (signature hexutil.Bytes, err error) {
	s.calls.Add(1)
	if from != Address(s.key) {
		return nil, fmt.Errorf("no key for %s", from)
	}
	var key *ecdsa.PrivateKey
	if fault := s.fault.Load(); fault != nil && *fault != nil {
		if key, err = (*fault)(ctx, &apitypes.SendTxArgs{}); err != nil {
			return nil, err
		}
	}
	if signature, err = crypto.Sign(digest, cmp.Or(key, s.key)); err != nil {
		return nil, err
	}
	signature[crypto.RecoveryIDOffset] += 27
	return signature, nil
}

func (s *Signer) signTypedData(ctx context.Context, from common.Address, data apitypes.TypedData) (hexutil.Bytes, error) {
	digest, _, err := apitypes.TypedDataAndHash(data)
	if err != nil {
		return nil, err
	}
	return s.signDigest(ctx, from, digest)
}

type (
	web3Signer struct{ signer *Signer }
	clef       struct{ signer *Signer }
	clefResult struct {
		Raw hexutil.Bytes `json:"raw"`
	}
)

func (w web3Signer) SignTransaction(ctx context.Context, request apitypes.SendTxArgs) (hexutil.Bytes, error) {
	return w.signer.sign(ctx, request)
}

func (c clef) SignTransaction(ctx context.Context, request apitypes.SendTxArgs) (clefResult, error) {
	raw, err := c.signer.sign(ctx, request)
	return clefResult{raw}, err
}

func (w web3Signer) Sign(ctx context.Context, from common.Address, data hexutil.Bytes) (hexutil.Bytes, error) {
	return w.signer.signDigest(ctx, from, accounts.TextHash(data))
}

func (w web3Signer) SignTypedData(ctx context.Context, from common.Address, data apitypes.TypedData) (hexutil.Bytes, error) {
	return w.signer.signTypedData(ctx, from, data)
}

func (c clef) SignData(ctx context.Context, contentType string, from common.Address, data hexutil.Bytes) (hexutil.Bytes, error) {
	if contentType != accounts.MimetypeTextPlain {
		return nil, fmt.Errorf("content type %q is not served", contentType)
	}
	return c.signer.signDigest(ctx, from, accounts.TextHash(data))
}

func (c clef) SignTypedData(ctx context.Context, from common.Address, data apitypes.TypedData) (hexutil.Bytes, error) {
	return c.signer.signTypedData(ctx, from, data)
}
