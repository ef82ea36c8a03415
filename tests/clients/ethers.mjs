// Sends with ethers through the dispatcher: with a wallet's own key, then with eth_sendTransaction.
import assert from "node:assert/strict";
import { FetchRequest, JsonRpcProvider, Wallet, isError } from "ethers";

const [url, token, key, sender, to, count] = process.argv.slice(2);

async function pay(signer) {
  // Equal payments with no wait between them: a reused nonce would lose one silently.
  const sent = [];
  for (let i = 0; i < Number(count); i++) {
    sent.push(await signer.sendTransaction({ to, value: 1n }));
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

await Promise.all([
  pay(new Wallet(key, new JsonRpcProvider(url))),
  pay(await new JsonRpcProvider(withToken).getSigner(sender)),
]);
