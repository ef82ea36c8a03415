package kms

import (
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

var errOtherCurve = errors.New("the key is not on the curve secp256k1, so it has no address")

var secp256k1 = asn1.ObjectIdentifier{1, 3, 132, 0, 10}

// addressOf reads a SubjectPublicKeyInfo, which crypto/x509 refuses for this curve.
func addressOf(der []byte) (common.Address, error) {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Point     asn1.BitString
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil {
		return common.Address{}, errors.New("its answer is not a public key")
	}
	var curve asn1.ObjectIdentifier
	if _, err := asn1.Unmarshal(info.Algorithm.Parameters.FullBytes, &curve); err != nil || !curve.Equal(secp256k1) {
		return common.Address{}, errOtherCurve
	}
	public, err := crypto.UnmarshalPubkey(info.Point.Bytes)
	if err != nil {
		return common.Address{}, errOtherCurve
	}
	return crypto.PubkeyToAddress(*public), nil
}

// recoverable turns a DER signature into the 65 bytes that chains take.
func recoverable(der []byte, digest common.Hash, address common.Address) ([]byte, error) {
	var pair struct{ R, S *big.Int }
	if _, err := asn1.Unmarshal(der, &pair); err != nil || !crypto.ValidateSignatureValues(0, pair.R, pair.S, false) {
		return nil, errors.New("its answer is not a signature")
	}
	// s and its negation both verify, and chains take only the lower.
	if negated := new(big.Int).Sub(crypto.S256().Params().N, pair.S); negated.Cmp(pair.S) < 0 {
		pair.S = negated
	}
	signature := make([]byte, crypto.SignatureLength)
	pair.R.FillBytes(signature[:common.HashLength])
	pair.S.FillBytes(signature[common.HashLength:crypto.RecoveryIDOffset])
	for id := range byte(2) {
		signature[crypto.RecoveryIDOffset] = id
		if public, err := crypto.SigToPub(digest[:], signature); err == nil && crypto.PubkeyToAddress(*public) == address {
			return signature, nil
		}
	}
	return nil, fmt.Errorf("its signature is not one of that digest by %s, and was not used", address)
}
