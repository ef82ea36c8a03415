package config

import (
	"errors"
	"fmt"
	"os"

	"github.com/dispatcher/dispatcher/internal/calldata"
)

// maxABIBytes allows for an artifact that holds its syntax tree.
const maxABIBytes = 64 << 20

// ABI is a file of a chain's abis.
type ABI struct {
	// Path is as the configuration gives it. Members may differ in it.
	Path   string `json:"-"`
	Errors []calldata.Signature
}

func (c *checker) abis(key string, paths []string) (abis []ABI) {
	for _, path := range paths {
		signatures, err := readABI(c.resolve(path))
		if err != nil {
			c.failf(key, "%q: %s", path, err)
		}
		abis = append(abis, ABI{Path: path, Errors: signatures})
	}
	return abis
}

func readABI(path string) ([]calldata.Signature, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("is not a file: name each one, as in out/Vault.sol/Vault.json")
	case info.Size() > maxABIBytes:
		return nil, fmt.Errorf("is larger than the limit of %d MiB", maxABIBytes>>20)
	}
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	return calldata.ErrorsIn(text)
}

// Errors returns what decodes the reverts of each chain, by its id.
func (c Config) Errors() map[uint64]calldata.Errors {
	byChain := map[uint64]calldata.Errors{}
	for _, chain := range c.Chains {
		var signatures []calldata.Signature
		for _, abi := range chain.ABIs {
			signatures = append(signatures, abi.Errors...)
		}
		byChain[chain.ID] = calldata.NewErrors(signatures)
	}
	return byChain
}
