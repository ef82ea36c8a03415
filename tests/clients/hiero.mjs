// Submits an Ethereum transaction to one local consensus node with Hedera's JavaScript SDK.
import assert from "node:assert/strict";
import { AccountId, AccountInfoQuery, Client, EthereumTransaction, PrivateKey, Status } from "@hiero-ledger/sdk";

const [address, node, payer, payerKey, sender, rawHex] = process.argv.slice(2);

// With no mirror network and no updates, the SDK knows no host but this node.
const client = Client.forNetwork({ [address]: node }, { scheduleNetworkUpdate: false });
client.setMirrorNetwork([]);
client.setOperator(payer, PrivateKey.fromStringECDSA(payerKey));

async function submit() {
  const response = await new EthereumTransaction().setEthereumData(Buffer.from(rawHex, "hex")).execute(client);
  return response.getReceipt(client);
}

try {
  assert.equal((await submit()).status, Status.Success);
  await assert.rejects(submit(), (error) => error.status === Status.WrongNonce);
  const info = await new AccountInfoQuery().setAccountId(AccountId.fromEvmAddress(0, 0, sender)).execute(client);
  console.log(`nonce ${info.ethereumNonce}`);
} finally {
  client.close();
}
