// Pays 1000 wei through the NATS API. Run it again, and the same id pays nothing more.
import { connect, headers } from "@nats-io/transport-node";

const {
  DISPATCHER_NATS = "nats://127.0.0.1:4222",
  DISPATCHER_CALLER = "dev",
  DISPATCHER_TOKEN = "dev",
  CHAIN_ID = "1337",
  FROM = "0xBcd4042DE499D14e55001CcbB24a551F3b954096",
  TO = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8",
  PAYMENT_ID = "example-nats",
} = process.env;

const nats = await connect({ servers: DISPATCHER_NATS.split(","), user: DISPATCHER_CALLER, pass: DISPATCHER_TOKEN });
const authorization = headers();
authorization.set("Authorization", `Bearer ${DISPATCHER_TOKEN}`);

// The timeout outlasts the dispatcher's wait of 30 seconds. After a timeout or `unavailable`, send the same id again.
const reply = await nats.request(
  `dispatcher.v1.${CHAIN_ID}.${FROM}.submit`,
  JSON.stringify({ id: PAYMENT_ID, to: TO, value: "1000", wait: "final" }),
  { headers: authorization, timeout: 45_000 },
);
await nats.close();

const { error, final, state, receipt } = reply.json();
if (error) throw new Error(`${error.code}: ${error.message}`);
if (!final) throw new Error(`still ${state}: run it again to go on waiting`);
if (state !== "succeeded") throw new Error(`not paid: ${state}`);
console.log("paid by", receipt.hash);
