package harness

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/crypto"
)

// Cloud is the name of a key service's setting.
type Cloud string

// The clouds.
const (
	AWS Cloud = "aws_kms"
	GCP Cloud = "gcp_kms"
)

// KMSFault is a way in which a key service refuses.
type KMSFault string

// The faults. An Echoing service quotes the request's credentials, and one that refuses a Login quotes what was offered for a token.
const (
	Throttled KMSFault = "throttled"
	Disabled  KMSFault = "disabled"
	Echoing   KMSFault = "echoing"
	Login     KMSFault = "login"
)

// KMS is one key at a cloud's key service, written from its API reference: moto hashes a digest again, and Google has no emulator.
// No two of its signatures are the same, and half have a high s.
type KMS struct {
	Cloud Cloud
	URL   string
	// Secret is the long-lived credential, and Token the one that travels with each request.
	Secret, Token string
	// Latency is how long a signature takes. Every ThrottleEvery-th is refused. Set both before the first call.
	Latency       time.Duration
	ThrottleEvery int64

	t                       testing.TB
	key                     atomic.Pointer[ecdsa.PrivateKey]
	fault                   atomic.Value
	calls, busy, mostAtOnce atomic.Int64
}

// NewKMS starts one. It also stands for every other host, so that a call of a metadata address or of the cloud itself fails the test.
func NewKMS(t testing.TB, cloud Cloud, key *ecdsa.PrivateKey) *KMS {
	k := &KMS{Cloud: cloud, Secret: rand.Text(), Token: rand.Text(), t: t}
	k.SetKey(key)
	k.SetFault("")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case cloud == AWS && strings.HasPrefix(r.Header.Get("X-Amz-Target"), "TrentService."):
			k.serveAWS(w, r)
		case cloud == GCP && r.URL.Path == "/token":
			k.serveToken(w, r)
		case cloud == GCP && strings.HasPrefix(r.URL.Path, "/v1/"+gcpKey):
			k.serveGCP(w, r)
		default:
			t.Errorf("the SDK asked for %s %s%s", r.Method, r.Host, r.URL.Path)
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	k.URL = server.URL
	return k
}

// KeyName is what the service calls the key.
func (k *KMS) KeyName() string {
	if k.Cloud == AWS {
		return awsKey
	}
	return gcpKey
}

// Env gives static credentials in the cloud's usual way.
func (k *KMS) Env() []string {
	env := []string{"HTTPS_PROXY=" + k.URL, "HTTP_PROXY=" + k.URL, "NO_PROXY=", "no_proxy="}
	if k.Cloud == AWS {
		return append(env, k.awsEnv()...)
	}
	return append(env, k.gcpEnv()...)
}

// Setting is the line that names the key, and that address.
func (k *KMS) Setting(key *ecdsa.PrivateKey) string {
	return string(k.Cloud) + ` = { key = "` + k.KeyName() + `", address = "` + Address(key).Hex() + `", endpoint = "` + k.URL + `" }`
}

// SetKey puts another key behind the name, on any curve.
func (k *KMS) SetKey(key *ecdsa.PrivateKey) { k.key.Store(key) }

// SetFault applies to later requests. With "" the service works again.
func (k *KMS) SetFault(fault KMSFault) { k.fault.Store(fault) }

// Calls counts the signatures asked for.
func (k *KMS) Calls() int64 { return k.calls.Load() }

// MostAtOnce is the most signatures that were being made at one time.
func (k *KMS) MostAtOnce() int64 { return k.mostAtOnce.Load() }

func (k *KMS) faultFor(isSigning bool) KMSFault {
	if isSigning {
		if call := k.calls.Add(1); k.ThrottleEvery > 0 && call%k.ThrottleEvery == 0 {
			return Throttled
		}
	}
	return k.fault.Load().(KMSFault)
}

func (k *KMS) publicKey() []byte {
	public := &k.key.Load().PublicKey
	if public.Curve != crypto.S256() {
		return Must(x509.MarshalPKIXPublicKey(public))(k.t)
	}
	curve, point := Must(asn1.Marshal(asn1.ObjectIdentifier{1, 3, 132, 0, 10}))(k.t), crypto.FromECDSAPub(public)
	return Must(asn1.Marshal(struct {
		Algorithm pkix.AlgorithmIdentifier
		Point     asn1.BitString
	}{
		pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 10045, 2, 1}, Parameters: asn1.RawValue{FullBytes: curve}},
		asn1.BitString{Bytes: point, BitLength: 8 * len(point)},
	}))(k.t)
}

// sign is ECDSA with a random nonce. go-ethereum's own repeats itself, and the standard library's is slow on this curve.
func (k *KMS) sign(digest []byte) []byte {
	busy := k.busy.Add(1)
	defer k.busy.Add(-1)
	for most := k.mostAtOnce.Load(); busy > most && !k.mostAtOnce.CompareAndSwap(most, busy); {
		most = k.mostAtOnce.Load()
	}
	time.Sleep(k.Latency)
	order, once := crypto.S256().Params().N, Must(crypto.GenerateKey())(k.t)
	scalar := func(key *ecdsa.PrivateKey) *big.Int { return new(big.Int).SetBytes(crypto.FromECDSA(key)) }
	r := new(big.Int).SetBytes(crypto.CompressPubkey(&once.PublicKey)[1:])
	s := new(big.Int).Mul(r.Mod(r, order), scalar(k.key.Load()))
	s.Add(s, new(big.Int).SetBytes(digest)).Mul(s, new(big.Int).ModInverse(scalar(once), order)).Mod(s, order)
	return Must(asn1.Marshal(struct{ R, S *big.Int }{r, s}))(k.t)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}
