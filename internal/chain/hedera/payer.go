package hedera

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	hiero "github.com/hiero-ledger/hiero-sdk-go/v2/sdk"
	"google.golang.org/protobuf/proto"
)

// The formats of a payer's key, as the relay names them.
const (
	FormatDER     = "DER"
	FormatECDSA   = "HEX_ECDSA"
	FormatEd25519 = "HEX_ED25519"
)

const (
	// backdating allows for our clock being ahead: a node refuses a start in its future.
	backdating    = 10 * time.Second
	validDuration = 120 * time.Second
	// usualMaxFeeTinybar is the ceiling of all but large envelopes. Stored envelopes depend on it.
	usualMaxFeeTinybar = 1_000_000_000
	// maxPaymentFeeTinybar is the SDK's ceiling for a transfer.
	maxPaymentFeeTinybar = 100_000_000
	rawKeyDigits         = 64
)

type signBody func(ctx context.Context, body []byte) (*services.SignaturePair, error)

// SignDigest returns r, s and the recovery id of a signature by that address.
type SignDigest func(ctx context.Context, address common.Address, digest common.Hash) ([]byte, error)

// Payer signs and pays for envelopes.
type Payer struct {
	account hiero.AccountID
	// A key in memory has public, and one that is kept elsewhere has place. address is zero for an Ed25519 key.
	public  []byte
	place   string
	address common.Address
	// sign closes over the key, so that no formatting verb can print it.
	sign signBody

	mu        sync.Mutex
	lastStart time.Time
}

// CheckAccount accepts an account id such as 0.0.1001.
func CheckAccount(text string) error {
	_, err := parseAccount(text)
	return err
}

func parseAccount(text string) (hiero.AccountID, error) {
	var id hiero.AccountID
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &id.Shard, &id.Realm, &id.Account); err != nil || id.String() != text {
		return id, errors.New("expected an account id such as 0.0.1001")
	}
	return id, nil
}

// NewPayer reads the key in its format. No error repeats the key.
func NewPayer(account, keyText, format string) (*Payer, error) {
	id, err := parseAccount(account)
	if err != nil {
		return nil, err
	}
	keyText = strings.TrimPrefix(strings.ToLower(keyText), "0x")
	data, err := hex.DecodeString(keyText)
	if err != nil {
		return nil, errors.New("the key is not hex")
	}
	var key hiero.PrivateKey
	// The SDK would take a bare key of either kind as Ed25519, and sign with the wrong one.
	switch bare := len(keyText) == rawKeyDigits; {
	case format == FormatDER && bare:
		return nil, fmt.Errorf("the key is 32 bare bytes, not DER: set its format to %s or %s", FormatECDSA, FormatEd25519)
	case format == FormatDER:
		key, err = hiero.PrivateKeyFromBytesDer(data)
	case !bare:
		return nil, fmt.Errorf("the key has %d hex digits, where %s has %d: if it begins with 30, set its format to %s", len(keyText), format, rawKeyDigits, FormatDER)
	case format == FormatECDSA:
		key, err = hiero.PrivateKeyFromBytesECDSA(data)
	default:
		key, err = hiero.PrivateKeyFromBytesEd25519(data)
	}
	if err != nil {
		return nil, fmt.Errorf("the key is not a private key in the format %s", format)
	}
	payer := &Payer{account: id, public: key.PublicKey().BytesRaw()}
	payer.address = addressOfKey(payer.public)
	payer.sign, err = signingWith(key, payer.public)
	return payer, err
}

// NewRemotePayer makes no call. place tells this key from others, for a reload.
func NewRemotePayer(account string, address common.Address, place string, sign SignDigest) (*Payer, error) {
	id, err := parseAccount(account)
	if err != nil {
		return nil, err
	}
	return &Payer{account: id, address: address, place: place, sign: func(ctx context.Context, body []byte) (*services.SignaturePair, error) {
		digest := crypto.Keccak256Hash(body)
		signature, err := sign(ctx, address, digest)
		if err != nil {
			return nil, fmt.Errorf("the payer %s could not sign: %w", id, err)
		}
		public, err := crypto.SigToPub(digest[:], signature)
		if err != nil {
			return nil, err
		}
		return ecdsaPair(crypto.CompressPubkey(public), signature), nil
	}}, nil
}

func ecdsaPair(public, signature []byte) *services.SignaturePair {
	return &services.SignaturePair{
		PubKeyPrefix: public, Signature: &services.SignaturePair_ECDSASecp256K1{ECDSASecp256K1: signature[:crypto.RecoveryIDOffset]},
	}
}

// signingWith uses libsecp256k1 for an ECDSA key, which takes under half the time of the SDK's signer.
func signingWith(key hiero.PrivateKey, public []byte) (signBody, error) {
	if len(public) == ed25519.PublicKeySize {
		return func(_ context.Context, body []byte) (*services.SignaturePair, error) {
			return &services.SignaturePair{PubKeyPrefix: public, Signature: &services.SignaturePair_Ed25519{Ed25519: key.Sign(body)}}, nil
		}, nil
	}
	secret, err := crypto.ToECDSA(key.BytesRaw())
	if err != nil {
		return nil, errors.New("the key is not a secp256k1 private key")
	}
	return func(_ context.Context, body []byte) (*services.SignaturePair, error) {
		signature, err := crypto.Sign(crypto.Keccak256(body), secret)
		if err != nil {
			return nil, err
		}
		return ecdsaPair(public, signature), nil
	}, nil
}

// newID never returns the same id twice.
func (p *Payer) newID() hiero.TransactionID {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The members of a cluster share the payer, and their clocks may be coarse.
	start := time.Now().Round(0).Add(-backdating - rand.N(time.Millisecond))
	if !start.After(p.lastStart) {
		start = p.lastStart.Add(time.Nanosecond)
	}
	p.lastStart = start
	return hiero.NewTransactionIDWithValidStart(p.account, start)
}

// envelope has the same body whenever it is given the same arguments. A KMS signs it differently each time, and nodes tell duplicates by the id.
func (p *Payer) envelope(ctx context.Context, id hiero.TransactionID, node hiero.AccountID, raw []byte, terms terms) (*services.Transaction, error) {
	return p.transaction(ctx, id, node, &services.TransactionBody{
		TransactionFee: uint64(cmp.Or(terms.maxFee, usualMaxFeeTinybar)),
		Data: &services.TransactionBody_EthereumTransaction{
			EthereumTransaction: &services.EthereumTransactionBody{EthereumData: raw, MaxGasAllowance: terms.allowance},
		},
	})
}

// payment pays a node for a query.
func (p *Payer) payment(ctx context.Context, id hiero.TransactionID, node hiero.AccountID, tinybar int64) (*services.Transaction, error) {
	transfers := []*services.AccountAmount{{AccountID: accountProto(p.account), Amount: -tinybar}, {AccountID: accountProto(node), Amount: tinybar}}
	return p.transaction(ctx, id, node, &services.TransactionBody{
		TransactionFee: maxPaymentFeeTinybar,
		Data: &services.TransactionBody_CryptoTransfer{CryptoTransfer: &services.CryptoTransferTransactionBody{
			Transfers: &services.TransferList{AccountAmounts: transfers},
		}},
	})
}

// transaction completes a body and signs it. The SDK's builders encode, decode and compare it several times over.
func (p *Payer) transaction(ctx context.Context, id hiero.TransactionID, node hiero.AccountID, body *services.TransactionBody) (*services.Transaction, error) {
	body.TransactionID, body.NodeAccountID = idProto(id), accountProto(node)
	body.TransactionValidDuration = &services.Duration{Seconds: int64(validDuration.Seconds())}
	data, err := proto.Marshal(body)
	if err != nil {
		return nil, err
	}
	signature, err := p.sign(ctx, data)
	if err != nil {
		return nil, err
	}
	data, err = proto.Marshal(&services.SignedTransaction{BodyBytes: data, SigMap: &services.SignatureMap{SigPair: []*services.SignaturePair{signature}}})
	return &services.Transaction{SignedTransactionBytes: data}, err
}

func idProto(id hiero.TransactionID) *services.TransactionID {
	return &services.TransactionID{
		AccountID:             accountProto(*id.AccountID),
		TransactionValidStart: &services.Timestamp{Seconds: id.ValidStart.Unix(), Nanos: int32(id.ValidStart.Nanosecond())},
	}
}

func accountProto(id hiero.AccountID) *services.AccountID {
	return &services.AccountID{ShardNum: int64(id.Shard), RealmNum: int64(id.Realm), Account: &services.AccountID_AccountNum{AccountNum: int64(id.Account)}}
}

// Equal reports whether both are the same account with the same key, or both nil.
func (p *Payer) Equal(other *Payer) bool {
	if p == nil || other == nil {
		return p == other
	}
	return p.account.String() == other.account.String() && bytes.Equal(p.public, other.public) && p.address == other.address && p.place == other.place
}

// KeyAddress is the EVM address of an ECDSA key, and zero for an Ed25519 one.
func (p *Payer) KeyAddress() common.Address { return p.address }

// hasKey takes the mirror's hex, which may have a DER prefix.
func (p *Payer) hasKey(text string) bool {
	if p.public != nil {
		return bytes.HasSuffix(common.FromHex(text), p.public)
	}
	return addressInMirror(text) == p.address
}

func addressInMirror(text string) common.Address {
	const compressedSize = 33
	key := common.FromHex(text)
	return addressOfKey(key[max(0, len(key)-compressedSize):])
}

// addressOfKey is zero for all but a compressed ECDSA key.
func addressOfKey(compressed []byte) common.Address {
	public, err := crypto.DecompressPubkey(compressed)
	if err != nil {
		return common.Address{}
	}
	return crypto.PubkeyToAddress(*public)
}
