package harness

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

const gcpKey = "projects/payments/locations/europe-west1/keyRings/hot/cryptoKeys/sender/cryptoKeyVersions/1"

func (k *KMS) gcpEnv() []string {
	path := filepath.Join(k.t.TempDir(), "credentials.json")
	Check(k.t, os.WriteFile(path, fmt.Appendf(nil,
		`{"type": "external_account_authorized_user", "client_id": "tests", "client_secret": "tests", "refresh_token": %q, "token_url": "%s/token"}`, k.Secret, k.URL), 0o600))
	return []string{"GOOGLE_APPLICATION_CREDENTIALS=" + path, "GCE_METADATA_HOST=" + strings.TrimPrefix(k.URL, "http://"), "GOOGLE_SDK_GO_LOGGING_LEVEL=debug"}
}

func (k *KMS) serveToken(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if offered := r.FormValue("refresh_token"); offered != k.Secret || k.fault.Load() == Login {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = fmt.Fprintf(w, `{"error": "invalid_grant", "error_description": %q}`, offered)
		return
	}
	_, _ = fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, k.Token)
}

type gcpError struct {
	Error struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
		Status  string `json:"status"`
	} `json:"error"`
}

type gcpAnswer struct {
	PEM       string `json:"pem,omitempty"`
	PEMCheck  uint32 `json:"pemCrc32c,omitempty,string"`
	Signature []byte `json:"signature,omitempty"`
}

func (k *KMS) serveGCP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Digest       struct{ SHA256 []byte }
		DigestCRC32C uint32 `json:"digestCrc32c,string"`
	}
	refuse := func(code int, status, message string) {
		var refusal gcpError
		refusal.Error.Code, refusal.Error.Status, refusal.Error.Message = code, status, message
		writeJSON(w, code, refusal)
	}
	checksum := func(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }
	login, isSigning := r.Header.Get("Authorization"), strings.HasSuffix(r.URL.Path, ":asymmetricSign")
	switch fault := k.faultFor(isSigning); {
	case fault == Echoing || fault == Login || login != "Bearer "+k.Token:
		refuse(http.StatusUnauthorized, "UNAUTHENTICATED", "Request had invalid authentication credentials: "+login)
	case fault == Throttled:
		refuse(http.StatusTooManyRequests, "RESOURCE_EXHAUSTED", "Quota exceeded for HSM asymmetric cryptographic requests.")
	case fault == Disabled:
		refuse(http.StatusBadRequest, "FAILED_PRECONDITION", gcpKey+" is not enabled, current state is: DISABLED.")
	case !isSigning:
		text := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: k.publicKey()})
		writeJSON(w, http.StatusOK, gcpAnswer{PEM: string(text), PEMCheck: checksum(text)})
	case json.NewDecoder(r.Body).Decode(&request) != nil || len(request.Digest.SHA256) != 32 || request.DigestCRC32C != checksum(request.Digest.SHA256):
		refuse(http.StatusBadRequest, "INVALID_ARGUMENT", "The digest is not a SHA-256 one with its checksum.")
	default:
		writeJSON(w, http.StatusOK, gcpAnswer{Signature: k.sign(request.Digest.SHA256)})
	}
}
