package hedera

import (
	"strings"
	"testing"

	sdkproto "github.com/hiero-ledger/hiero-sdk-go/v2/proto/sdk"
	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	hiero "github.com/hiero-ledger/hiero-sdk-go/v2/sdk"
	"google.golang.org/protobuf/proto"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Real nodes take what the SDK builds, and both kinds of signature are deterministic.
func TestPayerSignsTheBytesThatTheSDKDoes(t *testing.T) {
	// A key that begins with a zero byte must keep its length.
	for _, text := range []string{strings.Repeat("5a", 32), "00" + strings.Repeat("c3", 31)} {
		for format, key := range map[string]hiero.PrivateKey{
			FormatECDSA: must(hiero.PrivateKeyFromStringECDSA(text)), FormatEd25519: must(hiero.PrivateKeyFromStringEd25519(text)),
		} {
			for _, payer := range []*Payer{must(NewPayer("0.0.1001", text, format)), must(NewPayer("0.0.1001", key.StringDer(), FormatDER))} {
				id, node, raw := payer.newID(), hiero.AccountID{Account: 3}, []byte("a signed transaction")
				envelope := must(hiero.NewEthereumTransaction().SetEthereumData(raw).SetTransactionID(id).SetNodeAccountIDs([]hiero.AccountID{node}).
					SetMaxTransactionFee(hiero.NewHbar(10)).SetTransactionValidDuration(validDuration).Freeze())
				requireSame(t, format+" envelope", must(payer.envelope(t.Context(), id, node, raw, terms{})), must(envelope.Sign(key).ToBytes()))
				sponsored := must(hiero.NewEthereumTransaction().SetEthereumData(raw).SetTransactionID(id).SetNodeAccountIDs([]hiero.AccountID{node}).
					SetMaxGasAllowanceHbar(hiero.NewHbar(2)).SetMaxTransactionFee(hiero.NewHbar(25)).SetTransactionValidDuration(validDuration).Freeze())
				requireSame(t, format+" allowance", must(payer.envelope(t.Context(), id, node, raw, terms{maxFee: 25e8, allowance: 2e8})), must(sponsored.Sign(key).ToBytes()))

				for _, tinybar := range []int64{0, 25} {
					payment := must(hiero.NewTransferTransaction().SetTransactionID(id).SetNodeAccountIDs([]hiero.AccountID{node}).
						AddHbarTransfer(payer.account, hiero.HbarFromTinybar(-tinybar)).AddHbarTransfer(node, hiero.HbarFromTinybar(tinybar)).Freeze())
					requireSame(t, format+" payment", must(payer.payment(t.Context(), id, node, tinybar)), must(payment.Sign(key).ToBytes()))
				}
			}
		}
	}
}

func requireSame(t *testing.T, what string, ours *services.Transaction, fromSDK []byte) {
	t.Helper()
	var list sdkproto.TransactionList
	if err := proto.Unmarshal(fromSDK, &list); err != nil {
		t.Fatal(err)
	}
	if theirs := list.GetTransactionList()[0]; !proto.Equal(ours, theirs) {
		t.Errorf("%s:\n ours %x\n SDK's %x", what, ours.GetSignedTransactionBytes(), theirs.GetSignedTransactionBytes())
	}
}
