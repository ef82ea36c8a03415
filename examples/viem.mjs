// Pays 1000 wei with viem, from a key that the dispatcher holds. Run it again, and the same id pays nothing more.
import { createWalletClient, http, publicActions } from "viem";

const {
  DISPATCHER_RPC = "http://127.0.0.1:8545",
  DISPATCHER_TOKEN = "dev",
  CHAIN_ID = "1337",
  FROM = "0xBcd4042DE499D14e55001CcbB24a551F3b954096",
  TO = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8",
  PAYMENT_ID = "example-viem",
} = process.env;

// The id is in a header, so this client serves one payment.
const headers = { Authorization: `Bearer ${DISPATCHER_TOKEN}`, "Idempotency-Key": PAYMENT_ID };
const wallet = createWalletClient({
  account: FROM,
  chain: { id: Number(CHAIN_ID) },
  transport: http(`${DISPATCHER_RPC}/${CHAIN_ID}`, { fetchOptions: { headers } }),
  pollingInterval: 500,
}).extend(publicActions);

const hash = await wallet.sendTransaction({ to: TO, value: 1000n });

// After a fee bump, this hash leads to the receipt of the attempt that was mined.
// viem's own search for a replacement is off, since it would return a cancel's receipt as a success.
const receipt = await wallet.waitForTransactionReceipt({ hash, checkReplacement: false, timeout: 60_000 });
if (receipt.status !== "success") throw new Error("not paid: reverted");
console.log("paid by", receipt.transactionHash);
