package hedera_test

import (
	"crypto/ed25519"
	"crypto/sha512"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"

	"github.com/dispatcher/dispatcher/internal/devnet/hedera"
)

type body = services.TransactionBody

func carrying(data types.TxData) func(*body) {
	return func(b *body) { b.GetEthereumTransaction().EthereumData = sign(aliceKey, data) }
}

// Each fault is added to all those checked after it, so the answers prove the order too.
func TestPrechecksComeInOrder(t *testing.T) {
	f := start(t, hedera.Config{})
	b, key := pay(0), payerKey
	for _, step := range []struct {
		want  string
		spoil func(*body)
	}{
		{"INSUFFICIENT_PAYER_BALANCE", func(b *body) { b.GetEthereumTransaction().MaxGasAllowance = f.PayerBalance() }},
		{"INSUFFICIENT_TX_FEE", func(b *body) { b.TransactionFee = 1 }},
		{"INVALID_SIGNATURE", func(*body) { key = aliceKey }},
		{"PAYER_ACCOUNT_NOT_FOUND", func(b *body) { b.TransactionID.AccountID = account(999_999) }},
		{"INSUFFICIENT_GAS", carrying(&types.LegacyTx{To: &bob, Gas: 20_999})},
		{"INVALID_CONTRACT_ID", func(b *body) {
			b.GetEthereumTransaction().EthereumData = must(rlp.EncodeToBytes([][]byte{{}, {}, {}, {1, 2, 3}, {}, {}, {27}, {1}, {1}}))
		}},
		{"INVALID_SOLIDITY_ADDRESS", carrying(&types.LegacyTx{To: &common.Address{}, Value: big.NewInt(weibars)})},
		{"INVALID_ETHEREUM_TRANSACTION", carrying(&types.BlobTx{})},
		{"DUPLICATE_TRANSACTION", func(b *body) { b.TransactionID = f.run(pay(0), "SUCCESS").TransactionID }},
		{"INVALID_TRANSACTION_START", func(b *body) { b.TransactionID.TransactionValidStart.Seconds += 60 }},
		{"TRANSACTION_EXPIRED", func(b *body) { b.TransactionID.TransactionValidStart.Seconds -= 60 + 110 }},
		{"INVALID_TRANSACTION_DURATION", func(b *body) { b.TransactionValidDuration.Seconds = 14 }},
		{"INVALID_NODE_ACCOUNT", func(b *body) { b.NodeAccountID = account(4) }},
		{"TRANSACTION_HAS_UNKNOWN_FIELDS", func(b *body) { b.TransactionID.ProtoReflect().SetUnknown([]byte{0xf8, 0x07, 1}) }},
		{"TRANSACTION_OVERSIZE", func(b *body) { b.GetEthereumTransaction().EthereumData = make([]byte, 133_120) }},
	} {
		step.spoil(b)
		equal(t, "precheck", must(f.submit(3, seal(b, key))), step.want)
	}
	equal(t, "accepted", f.Stats().Accepted, 1)
	equal(t, "calls", f.Stats().Calls, 16)
}

func TestJumboCallData(t *testing.T) {
	f := start(t, hedera.Config{})
	tx := invocation(0, &bob, make([]byte, 131_073))
	tx.Gas = 1_000_000
	f.send(wrap(sign(aliceKey, tx)), "TRANSACTION_OVERSIZE")
	tx.Data = tx.Data[1:]
	f.run(wrap(sign(aliceKey, tx)), "SUCCESS")
}

func TestEd25519Payer(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	f := start(t, hedera.Config{PayerEd25519: key.Public().(ed25519.PublicKey)})
	f.send(pay(0), "INVALID_SIGNATURE")
	for want, skip := range map[string]int{"OK": 0, "INVALID_SIGNATURE": 1} {
		wire := sealWith(pay(0), func(encoded []byte) *services.SignaturePair {
			return &services.SignaturePair{Signature: &services.SignaturePair_Ed25519{Ed25519: ed25519.Sign(key, encoded[skip:])}}
		})
		equal(t, "precheck", must(f.submit(3, wire)), want)
	}
}

func TestEachNodeHasItsOwnThrottle(t *testing.T) {
	f := start(t, hedera.Config{Nodes: 2, Throttle: 0.001, Burst: 3})
	for nonce := range uint64(3) {
		f.send(pay(nonce), "OK")
	}
	refused := pay(3)
	f.send(refused, "BUSY")
	equal(t, "a refused id", f.receipt(refused), "RECEIPT_NOT_FOUND")
	refused.NodeAccountID = account(4)
	f.run(refused, "SUCCESS")
	equal(t, "accepted", fmt.Sprint(f.Stats().AcceptedByNode), "map[0.0.3:3 0.0.4:1]")
}

func TestTheAddressBookPinsEachCertificate(t *testing.T) {
	f := start(t, hedera.Config{Nodes: 2, TLS: true})
	book := get[struct {
		Nodes []struct {
			Account   string `json:"node_account_id"`
			Hash      string `json:"node_cert_hash"`
			Endpoints []struct {
				IP   string `json:"ip_address_v4"`
				Port int
			} `json:"service_endpoints"`
		}
	}](f, "network/nodes")
	equal(t, "nodes", len(book.Nodes), 2)
	for _, node := range book.Nodes {
		address := fmt.Sprintf("%s:%d", node.Endpoints[0].IP, node.Endpoints[0].Port)
		equal(t, "account", f.Nodes()[address], node.Account)
		dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}}}
		conn := must(dialer.DialContext(t.Context(), "tcp", address)).(*tls.Conn)
		certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: conn.ConnectionState().PeerCertificates[0].Raw})
		_ = conn.Close()
		equal(t, "hash", node.Hash, fmt.Sprintf("0x%x", sha512.Sum384(certificate)))
	}
}

func TestAccountInfoIsPaidForAndFresh(t *testing.T) {
	f := start(t, hedera.Config{})
	f.PauseMirror()
	f.run(pay(0), "SUCCESS")
	ask := func(header *services.QueryHeader, want string) *services.CryptoGetInfoResponse {
		t.Helper()
		query := &services.Query{Query: &services.Query_CryptoGetInfo{CryptoGetInfo: &services.CryptoGetInfoQuery{
			Header: header, AccountID: &services.AccountID{Account: &services.AccountID_Alias{Alias: alice[:]}},
		}}}
		answer := must(services.NewCryptoServiceClient(f.nodes[3]).GetAccountInfo(t.Context(), query)).GetCryptoGetInfo()
		equal(t, "status", answer.Header.NodeTransactionPrecheckCode.String(), want)
		equal(t, "has an answer", answer.AccountInfo != nil, want == "OK" && header.Payment != nil)
		return answer
	}
	transfer := func(tinybar int64) *body {
		b := wrap(nil)
		b.Data = &services.TransactionBody_CryptoTransfer{CryptoTransfer: &services.CryptoTransferTransactionBody{
			Transfers: &services.TransferList{AccountAmounts: []*services.AccountAmount{
				{AccountID: account(2), Amount: -tinybar}, {AccountID: account(3), Amount: tinybar},
			}},
		}}
		return b
	}
	before := f.PayerBalance()
	cost := int64(ask(&services.QueryHeader{ResponseType: services.ResponseType_COST_ANSWER}, "OK").Header.Cost)
	ask(&services.QueryHeader{}, "INSUFFICIENT_TX_FEE")
	ask(&services.QueryHeader{Payment: seal(transfer(cost-1), payerKey)}, "INSUFFICIENT_TX_FEE")
	ask(&services.QueryHeader{Payment: seal(transfer(cost), aliceKey)}, "INVALID_SIGNATURE")
	paid := &services.QueryHeader{Payment: seal(transfer(cost), payerKey)}
	equal(t, "nonce", ask(paid, "OK").AccountInfo.EthereumNonce, 1)
	ask(paid, "DUPLICATE_TRANSACTION")
	equal(t, "charged", before-f.PayerBalance(), hedera.QueryFee)
}
