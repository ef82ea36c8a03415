// Pays 1000 wei with ethers, from a key that the dispatcher holds. Run it again, and the same id pays nothing more.
import { FetchRequest, JsonRpcProvider, toQuantity } from "ethers";

const {
  DISPATCHER_RPC = "http://127.0.0.1:8545",
  DISPATCHER_TOKEN = "dev",
  CHAIN_ID = "1337",
  FROM = "0xBcd4042DE499D14e55001CcbB24a551F3b954096",
  TO = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8",
  PAYMENT_ID = "example-ethers",
} = process.env;

const endpoint = new FetchRequest(`${DISPATCHER_RPC}/${CHAIN_ID}`);
endpoint.setHeader("Authorization", `Bearer ${DISPATCHER_TOKEN}`);
const provider = new JsonRpcProvider(endpoint, undefined, { pollingInterval: 500 });

// signer.sendTransaction works too, but it leaves out the id, and a retry would then be a second payment.
const hash = await provider.send("eth_sendTransaction", [{ id: PAYMENT_ID, from: FROM, to: TO, value: toQuantity(1000) }]);

// After a fee bump, this hash leads to the receipt of the attempt that was mined.
const receipt = await provider.waitForTransaction(hash, 1, 60_000);
provider.destroy();
if (receipt.status !== 1) throw new Error("not paid: reverted");
console.log("paid by", receipt.hash);
