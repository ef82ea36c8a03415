// Sends with viem through the dispatcher: with a wallet's own key, then with eth_sendTransaction.
import assert from "node:assert/strict";
import { NonceTooLowError, createPublicClient, createWalletClient, http } from "viem";
import { privateKeyToAccount } from "viem/accounts";

const [url, token, key, sender, to, count] = process.argv.slice(2);

async function pay(account, transport) {
  const reader = createPublicClient({ transport, pollingInterval: 250 });
  const chain = { id: await reader.getChainId() };
  const wallet = createWalletClient({ account, chain, transport });
  for (let i = 0; i < Number(count); i++) {
    // An equal payment is meant again by its nonce. viem finds one by itself only for its own key.
    const nonce = account === sender ? await reader.getTransactionCount({ address: sender, blockTag: "pending" }) : undefined;
    const hash = await wallet.sendTransaction({ to, value: 1n, nonce });
    assert.equal((await reader.waitForTransactionReceipt({ hash })).status, "success");
  }
  await assert.rejects(wallet.sendTransaction({ to, value: 2n, nonce: 0, gas: 21000n }), (error) =>
    Boolean(error.walk((cause) => cause instanceof NonceTooLowError)),
  );
}

const withToken = http(url, { fetchOptions: { headers: { Authorization: `Bearer ${token}` } } });
assert.ok((await createWalletClient({ transport: withToken }).getAddresses()).includes(sender));

await Promise.all([pay(privateKeyToAccount(key), http(url)), pay(sender, withToken)]);
