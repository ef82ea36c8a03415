package calldata

import (
	"encoding/json"
	"fmt"

	"github.com/ethereum/go-ethereum/accounts/abi"
)

// ArgsOf reads the words of a command line: a bool, an array or a tuple as JSON, and any other value as it stands.
// It goes by the type, so that a string which looks like JSON stays a string.
func (s Signature) ArgsOf(words []string) ([]json.RawMessage, error) {
	args := make([]json.RawMessage, len(words))
	for i, word := range words {
		args[i] = marshal(word)
		if i < len(s.parameters) && (s.parameters[i].shape != single || s.parameters[i].value.T == abi.BoolTy) && json.Valid([]byte(word)) {
			args[i] = json.RawMessage(word)
		}
	}
	if _, err := s.Encode(args); err != nil {
		return nil, fmt.Errorf("call.%w", err)
	}
	return args, nil
}
