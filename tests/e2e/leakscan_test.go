package e2e

import (
	"crypto/ecdsa"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/dispatcher/dispatcher/internal/devnet"
	h "github.com/dispatcher/dispatcher/tests/internal/harness"
)

// leakScan gathers what must stay secret, and all that a dispatcher has shown.
type leakScan struct {
	t       *testing.T
	mu      sync.Mutex
	secrets map[string][]byte
	shown   map[string]string
}

// newLeakScan fails the test at its end if any secret was shown.
func newLeakScan(t *testing.T) *leakScan {
	s := &leakScan{t: t, secrets: map[string][]byte{"the caller's token": []byte(h.Token)}, shown: map[string]string{}}
	s.markKey("the sender's key", senderKey)
	s.markKey("the payer's key", devnet.Key(0))
	t.Cleanup(func() {
		for _, leak := range s.leaks() {
			t.Error(leak)
		}
	})
	return s
}

func (s *leakScan) markBytes(name string, secret []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.secrets[name] = secret
}

// mark makes up a secret.
func (s *leakScan) mark(name string) string {
	secret := "m" + hex.EncodeToString(h.NewAddress().Bytes()[:12])
	s.markBytes(name, []byte(secret))
	return secret
}

func (s *leakScan) markKey(name string, key *ecdsa.PrivateKey) {
	s.markBytes(name, crypto.FromECDSA(key))
}

// markSigned takes part of the signature, which also finds a transaction that is cut short or in an envelope.
func (s *leakScan) markSigned(tx *types.Transaction) {
	_, r, _ := tx.RawSignatureValues()
	s.markBytes("the signed bytes of "+tx.Hash().Hex(), r.Bytes())
}

func (s *leakScan) show(place, text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shown[place] += text + "\n"
	return text
}

// spellings has base64 for each of the three places at which the secret may start within longer data.
func spellings(secret []byte) []string {
	all := []string{string(secret), hex.EncodeToString(secret), fmt.Sprintf("%X", secret), strings.Trim(fmt.Sprintf("%d", secret), "[]"), new(big.Int).SetBytes(secret).String()}
	for skip := range 3 {
		whole := secret[skip : len(secret)-(len(secret)-skip)%3]
		all = append(all, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
	}
	return all
}

func (s *leakScan) leaks() (leaks []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for place, text := range s.shown {
		for name, secret := range s.secrets {
			for _, spelling := range spellings(secret) {
				if at := strings.Index(text, spelling); at >= 0 {
					leaks = append(leaks, fmt.Sprintf("%s in %s: …%s", name, place, text[max(0, at-200):at+len(spelling)]))
					break
				}
			}
		}
	}
	slices.Sort(leaks)
	return leaks
}

func TestTheLeakScanFindsEverySpelling(t *testing.T) {
	t.Parallel()
	tx := (&h.Chain{ID: 1}).Transfer(senderKey, 0, wallet, oneWei, 1)
	raw := h.Must(tx.MarshalBinary())(t)
	s := &leakScan{t: t, secrets: map[string][]byte{}, shown: map[string]string{"a log": tx.Hash().Hex()}}
	s.markSigned(tx)
	token := s.mark("a token")
	expectEqual(t, "leaks in a hash", len(s.leaks()), 0)
	texts := []string{"Bearer " + token, hexutil.Encode(raw), fmt.Sprintf("%d", raw), string(raw)}
	for offset := range 3 {
		texts = append(texts, base64.StdEncoding.EncodeToString(append(make([]byte, offset), raw...)))
	}
	for _, s.shown["a log"] = range texts {
		expectEqual(t, "leaks in "+s.shown["a log"], len(s.leaks()), 1)
	}
}
