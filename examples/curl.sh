#!/bin/sh
# Pays 1000 wei through `dispatcher dev`, and prints the operation once it is final. Run it again, and the same id pays nothing more.
curl -sS --fail-with-body -H 'Authorization: Bearer dev' -H 'Content-Type: application/json' \
  http://127.0.0.1:8545/v1/chains/1337/senders/0xBcd4042DE499D14e55001CcbB24a551F3b954096/operations \
  -d '{"id": "invoice-17", "to": "0x70997970C51812dc3A010C7d01b50e0d17dc79C8", "value": "1000", "wait": "final"}'
