// Pays 1000 wei with the TypeScript client. Run it again, and the same id pays nothing more.
import { Dispatcher } from "dispatcher-client";

const {
  DISPATCHER_RPC = "http://127.0.0.1:8545",
  DISPATCHER_TOKEN = "dev",
  CHAIN_ID = "1337",
  FROM = "0xBcd4042DE499D14e55001CcbB24a551F3b954096",
  TO = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8",
  PAYMENT_ID = "example-typescript",
} = process.env;

const dispatcher = new Dispatcher({ urls: DISPATCHER_RPC.split(","), token: DISPATCHER_TOKEN });
const sender = dispatcher.sender(Number(CHAIN_ID), FROM);

await sender.submit({ id: PAYMENT_ID, to: TO, value: 1000n });
const outcome = await sender.outcome(PAYMENT_ID);
if (outcome.verdict === "never") throw new Error(`not paid: ${outcome.state}`);
console.log("paid by", outcome.paid_by ?? outcome.receipt?.hash);
