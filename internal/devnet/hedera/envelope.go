package hedera

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	maxEnvelopeSize = 6_144
	maxJumboSize    = 133_120
	maxCallDataSize = 131_072
)

type transactionID struct {
	payer, validStart int64
}

// String is the mirror's form.
func (id transactionID) String() string {
	return fmt.Sprintf("%s-%d-%09d", entityID(id.payer), id.validStart/1e9, id.validStart%1e9)
}

func idOf(id *services.TransactionID) transactionID {
	start := id.GetTransactionValidStart()
	// The clamp keeps an absurd start from wrapping round into a valid one.
	seconds := min(max(start.GetSeconds(), 0), maxSeconds)
	return transactionID{numberOf(id.GetAccountID()), seconds*1e9 + int64(start.GetNanos())}
}

// numberOf is zero for an alias, and for another shard or realm.
func numberOf(account *services.AccountID) int64 {
	if account.GetShardNum() != 0 || account.GetRealmNum() != 0 {
		return 0
	}
	return account.GetAccountNum()
}

// envelope is what consensus needs of a Hedera transaction.
type envelope struct {
	id          transactionID
	payer, node *entity
	duration    time.Duration
	size        int
	maxFee      uint64
	allowance   int64
	memo        string
	hash        hash48
	// tx is nil if the payload could not be decoded.
	tx      *types.Transaction
	due     time.Time
	receipt *receipt
}

// submission is an envelope with the parts that only the precheck reads.
type submission struct {
	*envelope
	signed *services.SignedTransaction
	body   *services.TransactionBody
}

func parse(wire *services.Transaction) (submission, code) {
	s := submission{signed: &services.SignedTransaction{}, body: &services.TransactionBody{}}
	size := proto.Size(wire)
	switch {
	case size > maxJumboSize:
		return s, services.ResponseCodeEnum_TRANSACTION_OVERSIZE
	case proto.Unmarshal(wire.GetSignedTransactionBytes(), s.signed) != nil:
		return s, services.ResponseCodeEnum_INVALID_TRANSACTION
	case len(s.signed.GetBodyBytes()) == 0 || proto.Unmarshal(s.signed.GetBodyBytes(), s.body) != nil:
		return s, services.ResponseCodeEnum_INVALID_TRANSACTION_BODY
	case size-len(s.body.GetEthereumTransaction().GetEthereumData()) > maxEnvelopeSize:
		return s, services.ResponseCodeEnum_TRANSACTION_OVERSIZE
	case hasUnknownFields(wire) || hasUnknownFields(s.signed) || hasUnknownFields(s.body):
		return s, services.ResponseCodeEnum_TRANSACTION_HAS_UNKNOWN_FIELDS
	case s.body.GetTransactionID() == nil:
		return s, services.ResponseCodeEnum_INVALID_TRANSACTION_ID
	case numberOf(s.body.GetTransactionID().GetAccountID()) <= 0:
		return s, services.ResponseCodeEnum_PAYER_ACCOUNT_NOT_FOUND
	}
	s.envelope = &envelope{
		id:        idOf(s.body.GetTransactionID()),
		duration:  time.Duration(min(max(s.body.GetTransactionValidDuration().GetSeconds(), 0), maxSeconds)) * time.Second,
		size:      size,
		maxFee:    s.body.GetTransactionFee(),
		allowance: s.body.GetEthereumTransaction().GetMaxGasAllowance(),
		memo:      s.body.GetMemo(),
		hash:      sha512.Sum384(wire.GetSignedTransactionBytes()),
	}
	return s, accepted
}

func hasUnknownFields(message proto.Message) (found bool) {
	_ = protorange.Range(message.ProtoReflect(), func(path protopath.Values) error {
		if inner, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok && len(inner.GetUnknown()) > 0 {
			found = true
		}
		return nil
	})
	return found
}

func decodeEthereum(raw []byte) (*types.Transaction, code) {
	tx := new(types.Transaction)
	err := tx.UnmarshalBinary(raw)
	switch {
	// The decoder tells a recipient of the wrong length from other damage only in its words.
	case err != nil && strings.Contains(err.Error(), "for common.Address") && strings.HasSuffix(err.Error(), ".To"):
		return nil, services.ResponseCodeEnum_INVALID_CONTRACT_ID
	case err != nil || tx.Type() > types.DynamicFeeTxType:
		return nil, services.ResponseCodeEnum_INVALID_ETHEREUM_TRANSACTION
	}
	return tx, accepted
}

func (s submission) signedBy(key publicKey) bool {
	body := s.signed.GetBodyBytes()
	return slices.ContainsFunc(s.signed.GetSigMap().GetSigPair(), func(pair *services.SignaturePair) bool {
		if key.ed25519 != nil {
			return bytes.HasPrefix(key.ed25519, pair.GetPubKeyPrefix()) && ed25519.Verify(key.ed25519, body, pair.GetEd25519())
		}
		return bytes.HasPrefix(key.ecdsa, pair.GetPubKeyPrefix()) &&
			crypto.VerifySignature(key.ecdsa, crypto.Keccak256(body), pair.GetECDSASecp256K1())
	})
}
