package harness

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
)

const (
	awsKey    = "arn:aws:kms:eu-west-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab"
	awsAccess = "ASIATESTONLY00000000"
)

func (k *KMS) awsEnv() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + awsAccess, "AWS_SECRET_ACCESS_KEY=" + k.Secret, "AWS_SESSION_TOKEN=" + k.Token, "AWS_PROFILE=",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

type awsError struct {
	Type    string `json:"__type"`
	Message string `json:"message"`
}

func (k *KMS) serveAWS(w http.ResponseWriter, r *http.Request) {
	var request struct {
		KeyID, MessageType, SigningAlgorithm string
		Message                              []byte
	}
	refuse := func(kind, message string) { writeJSON(w, http.StatusBadRequest, awsError{kind, message}) }
	login, isSigning := r.Header.Get("Authorization"), r.Header.Get("X-Amz-Target") == "TrentService.Sign"
	switch fault := k.faultFor(isSigning); {
	case fault == Echoing || fault == Login || r.Header.Get("X-Amz-Security-Token") != k.Token || !strings.Contains(login, awsAccess) || !strings.Contains(login, "/eu-west-1/kms/"):
		refuse("InvalidSignatureException", fmt.Sprintf("The canonical request had x-amz-security-token:%s and the secret %s", r.Header.Get("X-Amz-Security-Token"), k.Secret))
	case json.NewDecoder(r.Body).Decode(&request) != nil || request.KeyID != awsKey:
		refuse("NotFoundException", "Invalid keyId "+request.KeyID)
	case fault == Throttled:
		refuse("ThrottlingException", "Rate exceeded")
	case fault == Disabled:
		refuse("DisabledException", awsKey+" is disabled.")
	case !isSigning:
		writeJSON(w, http.StatusOK, struct{ PublicKey []byte }{k.publicKey()})
	case request.SigningAlgorithm != "ECDSA_SHA_256":
		refuse("InvalidKeyUsageException", "The algorithm is incompatible with the key.")
	default:
		if hash := sha256.Sum256(request.Message); request.MessageType != "DIGEST" {
			request.Message = hash[:]
		}
		writeJSON(w, http.StatusOK, struct{ Signature []byte }{k.sign(request.Message)})
	}
}
