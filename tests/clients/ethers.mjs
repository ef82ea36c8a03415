// Sends with ethers through the dispatcher: with a wallet's own key, then with eth_sendTransaction.
import assert from "node:assert/strict";
import { FetchRequest, JsonRpcProvider, Wallet, isError } from "ethers";

const [url, token, key, sender, to, count] = process.argv.slice(2);

async function pay(signer, firstNonce) {
  // Equal payments with no wait between them: a reused nonce would lose one silently.
  const sent = [];
  for (let i = 0; i < Number(count); i++) {
    sent.push(await signer.sendTransaction({ to, value: 1n, nonce: firstNonce === undefined ? undefined : firstNonce + i }));
  }
  for (const transaction of sent) {
    assert.equal((await transaction.wait()).status, 1);
  }
  await assert.rejects(signer.sendTransaction({ to, value: 2n, nonce: 0, gasLimit: 21000 }), (error) =>
    isError(error, "NONCE_EXPIRED"),
  );
  signer.provider.destroy();
}

const withToken = new FetchRequest(url);
withToken.setHeader("Authorization", `Bearer ${token}`);

const remote = await new JsonRpcProvider(withToken).getSigner(sender);

// An equal payment is meant again by its nonce. ethers finds one by itself only for its own key.
await Promise.all([pay(new Wallet(key, new JsonRpcProvider(url))), pay(remote, await remote.getNonce("pending"))]);
