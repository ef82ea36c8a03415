// Pays 5 wei with eth_sendTransaction and no id, as a program that sends again after any error that names no hash.
// viem gets a fallback over all of the URLs.
import assert from "node:assert/strict";
import { FetchRequest, JsonRpcProvider } from "ethers";
import { createWalletClient, fallback, http, publicActions } from "viem";

const [library, token, sender, to, ...urls] = process.argv.slice(2);
const authorization = `Bearer ${token}`;

function withViem() {
  const transport = fallback(urls.map((url) => http(url, { fetchOptions: { headers: { authorization } } })));
  const wallet = createWalletClient({ account: sender, transport, pollingInterval: 250 }).extend(publicActions);
  return {
    send: () => wallet.sendTransaction({ chain: null, to, value: 5n }),
    hashIn: (error) => error.walk((cause) => cause.data?.hash)?.data.hash,
    isPaid: async (hash) => (await wallet.waitForTransactionReceipt({ hash, checkReplacement: false })).status === "success",
  };
}

async function withEthers() {
  const request = new FetchRequest(urls[0]);
  request.setHeader("Authorization", authorization);
  const provider = new JsonRpcProvider(request, undefined, { pollingInterval: 250 });
  const signer = await provider.getSigner(sender);
  return {
    send: async () => (await signer.sendTransaction({ to, value: 5n })).hash,
    hashIn: (error) => error.error?.data?.hash,
    isPaid: async (hash) => (await provider.waitForTransaction(hash)).status === 1,
  };
}

const { send, hashIn, isPaid } = await { viem: withViem, ethers: withEthers }[library]();
let hash;
for (let tries = 0; !hash && tries < 5; tries++) {
  hash = await send().catch((error) => {
    console.log(error.message);
    assert.doesNotMatch(error.message, /invalid parameters|creation failed|nonce has already been used|increasing the nonce|not be paid/);
    return hashIn(error);
  });
}
assert.ok(await isPaid(hash));
console.log("paid by", hash);
