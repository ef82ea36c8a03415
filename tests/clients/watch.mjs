// Watches a contract with ethers and viem on their defaults, until each watcher has seen the number 0. Prints what each saw.
import assert from "node:assert/strict";
import { Contract, JsonRpcProvider } from "ethers";
import { createPublicClient, http, parseAbiItem } from "viem";

const [url, address] = process.argv.slice(2);
const signature = "event Noted(uint256 number)";
const seen = {};
const { promise: allDone, resolve: finish } = withResolvers();

function withResolvers() {
  let resolve;
  const promise = new Promise((r) => (resolve = r));
  return { promise, resolve };
}

function watcher(name) {
  seen[name] = [];
  return (number) => {
    seen[name].push(number);
    if (Object.values(seen).every((numbers) => numbers.includes(0n))) finish();
  };
}

// A library polls its filter only once it has one.
const [ethersPolls, viemPolls] = [withResolvers(), withResolvers()];
const provider = new JsonRpcProvider(url);
await provider.on("debug", ({ payload }) => JSON.stringify(payload ?? "").includes("eth_getFilterChanges") && ethersPolls.resolve());
const contract = new Contract(address, [signature], provider);
await contract.on("Noted", watcher("ethers"));
await contract.on("Noted", watcher("ethers again"));

const onFetchRequest = (_, { body }) => void (body.includes("eth_getFilterChanges") && viemPolls.resolve());
for (const [name, fromBlock, transport] of [["viem", undefined, http(url, { onFetchRequest })], ["viem from block 1", 1n, http(url)]]) {
  const note = watcher(name);
  const onLogs = (logs) => logs.forEach((log) => note(log.args.number));
  createPublicClient({ transport }).watchEvent({ address, event: parseAbiItem(signature), fromBlock, onLogs, onError: assert.ifError });
}

await Promise.all([ethersPolls.promise, viemPolls.promise]);
console.log("watching");
await allDone;
for (const [name, numbers] of Object.entries(seen)) console.log(`${name}: ${numbers.join(" ")}.`);
process.exit(0);
