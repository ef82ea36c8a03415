#!/bin/sh
# Pays 1000 wei with Foundry's cast, from a key that the dispatcher holds. Run it again, and the same id pays nothing more.
set -eu

: "${DISPATCHER_RPC:=http://127.0.0.1:8545}"
: "${DISPATCHER_TOKEN:=dev}"
: "${CHAIN_ID:=1337}"
: "${FROM:=0xBcd4042DE499D14e55001CcbB24a551F3b954096}"
: "${TO:=0x70997970C51812dc3A010C7d01b50e0d17dc79C8}"
: "${PAYMENT_ID:=example-cast}"

export ETH_RPC_URL="$DISPATCHER_RPC/$CHAIN_ID"
export ETH_RPC_HEADERS="Authorization: Bearer $DISPATCHER_TOKEN,Idempotency-Key: $PAYMENT_ID"

# `cast send --unlocked` works too, but it picks a nonce, which races the sender's other callers.
hash=$(cast rpc eth_sendTransaction "{\"from\": \"$FROM\", \"to\": \"$TO\", \"value\": \"$(cast to-hex 1000)\"}")
hash=$(echo "$hash" | tr -d '"')

# cast waits for the receipt. After a fee bump, it is that of the attempt that was mined.
case $(cast receipt "$hash" status) in
1* | true) echo "paid by $(cast receipt "$hash" transactionHash)" ;;
*) echo "not paid" >&2 && exit 1 ;;
esac
