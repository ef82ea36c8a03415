package calldata

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/abi"
)

var errNoABI = errors.New(`holds no ABI: expected a JSON array, or a Foundry or Hardhat artifact with "abi"`)

// ErrorsIn returns the custom errors of an ABI file. Its other entries are not read, so a fault in them does no harm.
func ErrorsIn(file []byte) (signatures []Signature, err error) {
	if err := json.Unmarshal(file, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("is not JSON: %w", err)
	}
	entries := entriesIn(file, 0)
	if entries == nil {
		return nil, errNoABI
	}
	for i, entry := range entries {
		signature, err := errorIn(entry)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		if signature != nil {
			signatures = append(signatures, *signature)
		}
	}
	return signatures, nil
}

// entriesIn looks into an artifact, solc's metadata and an explorer's reply, which has the ABI in a string.
func entriesIn(value json.RawMessage, wrappers int) (entries []json.RawMessage) {
	const maxWrappers = 3
	var text string
	var wrapper struct{ ABI, Output, Result json.RawMessage }
	switch {
	case json.Unmarshal(value, &entries) == nil || wrappers == maxWrappers:
		return entries
	case json.Unmarshal(value, &text) == nil:
		return entriesIn([]byte(text), wrappers+1)
	case json.Unmarshal(value, &wrapper) == nil:
		return entriesIn([]byte(cmp.Or(string(wrapper.ABI), string(wrapper.Output), string(wrapper.Result))), wrappers+1)
	}
	return nil
}

// errorIn returns nil for an entry that is no error. An entry may be a line of source code, as ethers and viem take it.
func errorIn(entry json.RawMessage) (*Signature, error) {
	var line string
	if json.Unmarshal(entry, &line) == nil && strings.Contains(line, "(") {
		declaration, isError := strings.CutPrefix(strings.TrimSpace(line), "error ")
		if !isError {
			return nil, nil
		}
		signature, err := Parse(declaration)
		return &signature, err
	}
	var item struct {
		Type, Name string
		Inputs     json.RawMessage
	}
	if json.Unmarshal(entry, &item) != nil || (item.Type == "" && item.Inputs == nil) {
		return nil, errors.New("is no part of an ABI")
	}
	if item.Type != "error" {
		return nil, nil
	}
	var inputs []abi.ArgumentMarshaling
	if !identifier.MatchString(item.Name) || json.Unmarshal(item.Inputs, &inputs) != nil {
		return nil, errors.New("an error needs a name and a list of inputs")
	}
	parameters, err := parametersOf(inputs)
	if err != nil {
		return nil, fmt.Errorf("error %.64s: %w", item.Name, err)
	}
	return &Signature{item.Name, parameters}, nil
}

func parametersOf(inputs []abi.ArgumentMarshaling) ([]parameter, error) {
	parameters := make([]parameter, len(inputs))
	for i, input := range inputs {
		var err error
		if parameters[i], err = parameterOf(input); err != nil {
			return nil, err
		}
		if identifier.MatchString(input.Name) {
			parameters[i].name = input.Name
		}
	}
	return parameters, nil
}

func parameterOf(input abi.ArgumentMarshaling) (read parameter, err error) {
	p := parser{token.FindAllString(input.Type, -1)}
	if !p.accept("tuple") {
		read, err = singleOf(p.next())
	} else if read.parts, err = parametersOf(input.Components); err == nil {
		read, err = compose(tuple, 0, read.parts...)
	}
	if err == nil {
		read, err = p.dimensions(read)
	}
	if err == nil && p.peek() != "" {
		err = p.expected("the end of a type")
	}
	return read, err
}
