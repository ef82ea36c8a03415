// Sends a payment with ethers and one with viem, speeds each up by its nonce, and waits for them by their first hashes.
import assert from "node:assert/strict";
import { FetchRequest, JsonRpcProvider } from "ethers";
import { createWalletClient, http, publicActions } from "viem";

const [url, token, sender, to] = process.argv.slice(2);
const authorization = `Bearer ${token}`;
const maxFeePerGas = 50_000_000_000n;

const request = new FetchRequest(url);
request.setHeader("Authorization", authorization);
const signer = await new JsonRpcProvider(request, undefined, { pollingInterval: 250 }).getSigner(sender);
const stuck = await signer.sendTransaction({ to, value: 1n });
const faster = await signer.sendTransaction({ to, value: 1n, nonce: stuck.nonce, maxFeePerGas });

const transport = http(url, { fetchOptions: { headers: { authorization } } });
const wallet = createWalletClient({ account: sender, chain: { id: Number(stuck.chainId) }, transport, pollingInterval: 250 }).extend(publicActions);
const hash = await wallet.sendTransaction({ to, value: 2n });
const { nonce } = await wallet.getTransaction({ hash });
const bump = await wallet.sendTransaction({ to, value: 2n, nonce, maxFeePerGas });

const waiting = Promise.all([stuck.wait(), wallet.waitForTransactionReceipt({ hash })]);
console.log("bumped to", faster.hash, bump);
const [ethersReceipt, viemReceipt] = await waiting;
assert.deepEqual([ethersReceipt.hash, ethersReceipt.status], [faster.hash, 1]);
assert.deepEqual([viemReceipt.transactionHash, viemReceipt.status], [bump, "success"]);
// Destroying the provider would fail a poll that is under way.
process.exit(0);
