// For each line that it reads, sends that many transfers of one wei at once with viem, and prints the seconds to the last receipt.
// Arguments: URL, recipient and key. The settings are those of peer.mjs, but no gas is given.
import { createInterface } from "node:readline";
import { createPublicClient, createWalletClient, http } from "viem";
import { nonceManager, privateKeyToAccount } from "viem/accounts";
import { foundry as chain } from "viem/chains";

const [url, to, key] = process.argv.slice(2);
const transport = http(url, { batch: true, timeout: 300_000 });
const reader = createPublicClient({ chain, transport, pollingInterval: 250 });
const wallet = createWalletClient({ chain, transport, account: privateKeyToAccount(key, { nonceManager }) });

async function pay() {
  const hash = await wallet.sendTransaction({ to, value: 1n });
  const receipt = await reader.waitForTransactionReceipt({ hash, checkReplacement: false, timeout: 600_000 });
  if (receipt.status !== "success") throw new Error("a transfer failed");
}

// The connection is open before anything is timed, as the dispatcher's is.
await reader.getChainId();
console.log("ready");
for await (const count of createInterface({ input: process.stdin })) {
  const start = performance.now();
  await Promise.all(Array.from({ length: Number(count) }, pay));
  console.log((performance.now() - start) / 1000);
}
