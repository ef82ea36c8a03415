// Sends equal transfers of one tinybar with ethers on its defaults, one after another, and waits for the last.
import assert from "node:assert/strict";
import { JsonRpcProvider, Wallet } from "ethers";

const [url, key, to, count] = process.argv.slice(2);
const wallet = new Wallet(key, new JsonRpcProvider(url));
let last;
for (let i = 0; i < Number(count); i++) {
  last = await wallet.sendTransaction({ to, value: 10n ** 10n });
}
assert.equal((await last.wait()).status, 1);
wallet.provider.destroy();
