// Signs with ethers and viem through the dispatcher, compares with what they make of the same key, and has a token take the permits.
import assert from "node:assert/strict";
import { Contract, FetchRequest, JsonRpcProvider, Signature, Wallet } from "ethers";
import { createWalletClient, http } from "viem";
import { privateKeyToAccount } from "viem/accounts";

const [url, token, key, relayerKey, coin, spender] = process.argv.slice(2);

const withToken = new FetchRequest(url);
withToken.setHeader("Authorization", `Bearer ${token}`);
const provider = new JsonRpcProvider(withToken, undefined, { cacheTimeout: -1, pollingInterval: 50 });
const local = new Wallet(key);
const chainId = Number((await provider.getNetwork()).chainId);

const withEthers = (signer) => ({
  personal: (message) => signer.signMessage(message),
  typed: ({ domain, types, message }) => signer.signTypedData(domain, types, message),
});
const withViem = (account) => {
  const wallet = createWalletClient({ account, transport: http(url, { fetchOptions: { headers: { Authorization: `Bearer ${token}` } } }) });
  return {
    personal: (message) => wallet.signMessage({ message: typeof message === "string" ? message : { raw: message } }),
    typed: (data) => wallet.signTypedData(data),
  };
};

const fields = (text) => text.split(",").map((field) => ({ type: field.split(" ")[0], name: field.split(" ")[1] }));
const leg = (size) => ({ size, tags: ["", "<é😀>\u2028"] });
const order = {
  domain: { name: "Exchange", chainId, salt: `0x${"05".repeat(32)}` },
  primaryType: "Order",
  types: {
    Order: fields("Leg[2][] legs,Leg[] none,Leg best,uint256 price,bytes[] blobs,bytes4 kind,bool open,address[1] takers"),
    Leg: fields("int64 size,string[] tags"),
  },
  message: {
    legs: [[leg(-(2n ** 63n)), leg(7)]],
    none: [],
    best: leg(-1),
    price: 2n ** 256n - 1n,
    blobs: ["0x", "0x0001"],
    kind: "0x0a0b0c0d",
    open: false,
    takers: [spender],
  },
};
const permit = (value, nonce) => ({
  domain: { name: "Coin", version: "1", chainId, verifyingContract: coin },
  primaryType: "Permit",
  types: { Permit: fields("address owner,address spender,uint256 value,uint256 nonce,uint256 deadline") },
  message: { owner: local.address, spender, value, nonce, deadline: 2n ** 64n },
});
const contract = new Contract(
  coin,
  ["function permit(address,address,uint256,uint256,uint8,bytes32,bytes32)", "function allowance(address,address) view returns (uint256)"],
  new Wallet(relayerKey, provider),
);

const libraries = [
  [withEthers(await provider.getSigner(local.address)), withEthers(local), permit(10n, 0)],
  [withViem(local.address), withViem(privateKeyToAccount(key)), permit(20n, 1)],
];
for (const [remote, own, granted] of libraries) {
  for (const message of ["", "Sign in, é😀\n", "0x1234", new Uint8Array([0, 255])]) {
    assert.equal(await remote.personal(message), await own.personal(message));
  }
  assert.equal(await remote.typed(order), await own.typed(order));
  await assert.rejects(remote.typed(permit(1000n, 9)), /budgets: /);

  const { v, r, s } = Signature.from(await remote.typed(granted));
  const { owner, value, deadline } = granted.message;
  await (await contract.permit(owner, spender, value, deadline, v, r, s)).wait();
  assert.equal(await contract.allowance(owner, spender), value);
}
provider.destroy();
