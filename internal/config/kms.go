package config

import (
	"errors"
	"net/url"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/dispatcher/dispatcher/internal/signer/kms"
)

type gcpTable struct {
	Key      string `toml:"key"`
	Address  string `toml:"address"`
	Endpoint string `toml:"endpoint"`
}

type awsTable struct {
	gcpTable
	Region string `toml:"region"`
}

// kms reads whichever of the two is given. It returns no key after a mistake.
func (c *checker) kms(at string, aws *awsTable, gcp *gcpTable) (*kms.Key, common.Address) {
	before, name, open, region := len(c.mistakes), "gcp_kms.", kms.GCP, ""
	table := gcp
	if aws != nil {
		name, open, region, table = "aws_kms.", kms.AWS, aws.Region, &aws.gcpTable
	}
	at += name
	key, err := open(kms.Place{Key: table.Key, Region: region, Endpoint: table.Endpoint})
	if err != nil {
		c.failf(at+"key", "%s", err)
	}
	address, err := parseAddress(table.Address)
	if err != nil {
		c.failf(at+"address", "%s: `dispatcher keys address KEY` prints it", err)
	}
	if err := checkEndpoint(table.Endpoint); err != nil {
		c.failf(at+"endpoint", "%s", err)
	}
	if len(c.mistakes) > before {
		return nil, common.Address{}
	}
	return key, address
}

func checkEndpoint(text string) error {
	switch endpoint, err := url.Parse(text); {
	case text == "":
	case err != nil || !isPrivate(endpoint):
		return errors.New(privateRule)
	case endpoint.User != nil || endpoint.RawQuery != "":
		return errors.New("must have no user and no query: credentials come from the cloud's usual places")
	}
	return nil
}

// KMSKey tells the cloud from the form of the key's name.
func KMSKey(name, region, endpoint string) (*kms.Key, error) {
	if err := checkEndpoint(endpoint); err != nil {
		return nil, errors.New("the endpoint " + err.Error())
	}
	open := kms.AWS
	if strings.Contains(name, "projects/") && !strings.Contains(name, "alias/") {
		open = kms.GCP
	}
	key, err := open(kms.Place{Key: name, Region: region, Endpoint: endpoint})
	if err != nil {
		return nil, errors.New("the key " + err.Error())
	}
	return key, nil
}
