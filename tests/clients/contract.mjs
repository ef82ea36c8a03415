// Deploys a contract with ethers or viem, calls it, reads its logs and sees its revert reason.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { ContractFactory, JsonRpcProvider, Wallet } from "ethers";
import { createPublicClient, createWalletClient, http } from "viem";
import { privateKeyToAccount } from "viem/accounts";

const [library, url, key, artifact] = process.argv.slice(2);
const { abi, bytecode } = JSON.parse(readFileSync(artifact, "utf8"));

async function withEthers() {
  const wallet = new Wallet(key, new JsonRpcProvider(url));
  const counter = await new ContractFactory(abi, bytecode.object, wallet).deploy();
  await counter.waitForDeployment();
  await (await counter.add(7)).wait();
  assert.equal(await counter.total(), 7n);
  const logs = await counter.queryFilter(counter.filters.Added(wallet.address));
  assert.deepEqual(logs.map((log) => log.args.amount), [7n]);
  await assert.rejects(counter.add(0), { code: "CALL_EXCEPTION", reason: "nothing to add" });
  wallet.provider.destroy();
}

async function withViem() {
  const account = privateKeyToAccount(key);
  const reader = createPublicClient({ transport: http(url), pollingInterval: 250 });
  const wallet = createWalletClient({ account, chain: { id: await reader.getChainId() }, transport: http(url) });
  const deployed = await reader.waitForTransactionReceipt({ hash: await wallet.deployContract({ abi, bytecode: bytecode.object }) });
  const counter = { abi, address: deployed.contractAddress };
  const add = (amount) => wallet.writeContract({ ...counter, functionName: "add", args: [amount] });
  assert.equal((await reader.waitForTransactionReceipt({ hash: await add(7n) })).status, "success");
  assert.equal(await reader.readContract({ ...counter, functionName: "total" }), 7n);
  const logs = await reader.getContractEvents({ ...counter, eventName: "Added", args: { by: account.address }, fromBlock: deployed.blockNumber });
  assert.deepEqual(logs.map((log) => log.args.amount), [7n]);
  await assert.rejects(add(0n), (error) => error.cause.reason === "nothing to add");
}

await { ethers: withEthers, viem: withViem }[library]();
