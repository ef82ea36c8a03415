// Makes three equal payments at once with ethers, which gives them one nonce. Prints how many it was told were sent.
import assert from "node:assert/strict";
import { JsonRpcProvider, Wallet } from "ethers";

const [url, key, to] = process.argv.slice(2);
const wallet = new Wallet(key, new JsonRpcProvider(url));
const results = await Promise.allSettled([1, 2, 3].map(() => wallet.sendTransaction({ to, value: 10n ** 10n })));
const sent = results.flatMap(({ value }) => value ?? []);
for (const { reason } of results.filter(({ reason }) => reason)) {
  assert.match(reason.error.message, /^already known/);
  assert.ok(sent.some(({ hash }) => hash === reason.error.data.hash));
}
console.log(`sent ${sent.length}`);
wallet.provider.destroy();
