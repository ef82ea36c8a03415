// Sends transfers of one wei with viem or ethers, straight to a node, and prints what that took.
// Arguments: library, URL, chain id, recipient, count, and the keys. The settings are the fastest that were found for each.
import { readFileSync } from "node:fs";

const [library, url, id, to, count, ...keys] = process.argv.slice(2);
const submitters = 100, pollingInterval = 250;

// Each returns the block number's reader, and for each key a send that returns a wait for the receipt's success.
const libraries = {
  async viem() {
    const { createPublicClient, createWalletClient, http } = await import("viem");
    const { privateKeyToAccount, nonceManager } = await import("viem/accounts");
    const { foundry } = await import("viem/chains");
    const chain = { ...foundry, id: Number(id) };
    const transport = http(url, { batch: true, timeout: 300_000 });
    const reader = createPublicClient({ chain, transport, pollingInterval });
    const sends = keys.map((key) => {
      const wallet = createWalletClient({ chain, transport, account: privateKeyToAccount(key, { nonceManager }) });
      return async () => {
        const hash = await wallet.sendTransaction({ to, value: 1n, gas: 21000n });
        return async () => (await reader.waitForTransactionReceipt({ hash, checkReplacement: false, timeout: 600_000 })).status === "success";
      };
    });
    return { sends, blockNumber: () => reader.getBlockNumber({ cacheTime: 0 }) };
  },
  async ethers() {
    const { JsonRpcProvider, NonceManager, Wallet } = await import("ethers");
    const provider = new JsonRpcProvider(url, Number(id), { staticNetwork: true, batchStallTime: 0, pollingInterval });
    provider.pollingInterval = pollingInterval;
    const sends = keys.map((key) => {
      const wallet = new NonceManager(new Wallet(key, provider));
      return async () => {
        const tx = await wallet.sendTransaction({ to, value: 1n, gasLimit: 21000n });
        return async () => (await tx.wait(1)).status === 1;
      };
    });
    return { sends, blockNumber: () => provider.send("eth_blockNumber", []) };
  },
};

const { sends, blockNumber } = await libraries[library]();
for (const first = await blockNumber(); (await blockNumber()) === first; ) await new Promise((resolve) => setTimeout(resolve, 10));
const start = performance.now(), cpuBefore = process.cpuUsage(), receipts = [];
let next = 0;
await Promise.all(Array.from({ length: submitters }, async () => {
  while (next < Number(count)) {
    const wait = await sends[next++ % sends.length]();
    receipts.push(wait());
  }
}));
if ((await Promise.all(receipts)).includes(false)) throw new Error("a transfer failed");
const cpu = process.cpuUsage(cpuBefore);
// Not maxRSS, which Linux starts at the parent's peak.
const peakKiB = readFileSync("/proc/self/status", "utf8").match(/VmHWM:\s*(\d+)/)[1];
console.log(JSON.stringify({ seconds: (performance.now() - start) / 1000, cpuSeconds: (cpu.user + cpu.system) / 1e6, peakMB: peakKiB * 1024 / 1e6 }));
process.exit(0);
