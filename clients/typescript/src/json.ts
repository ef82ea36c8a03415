// JSON in which no number passes through a double that would change it.
import { isInteger, LosslessNumber, parse, stringify } from "lossless-json";

const amounts = new Set([
  "value", "amount", "balance", "needed", "top_up", "fee", "gas_price", "effective_gas_price", "max_fee_per_gas", "max_priority_fee_per_gas",
]);

/** What lies under these keys has the caller's or a contract's own names, so a `value` there is not ours. */
const foreign = new Set(["metadata", "args", "typed_data"]);

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

function mapFields(record: Record<string, unknown>, change: (key: string, field: unknown) => unknown): Record<string, unknown> {
  return Object.fromEntries(Object.entries(record).map(([key, field]) => [key, change(key, field)]));
}

function parseNumber(text: string): number | bigint | LosslessNumber {
  const double = Number(text);
  if (String(double) === text && Math.abs(double) <= Number.MAX_SAFE_INTEGER) return double;
  return isInteger(text) ? BigInt(text) : new LosslessNumber(text);
}

function readAmounts(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(readAmounts);
  if (!isRecord(value)) return value;
  return mapFields(value, (key, field) => {
    if (foreign.has(key)) return field;
    return amounts.has(key) && typeof field === "string" ? BigInt(field) : readAmounts(field);
  });
}

function writeAsText(value: unknown): unknown {
  if (typeof value === "bigint") return value.toString();
  if (value instanceof Uint8Array) return `0x${Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
  if (Array.isArray(value)) return value.map(writeAsText);
  return isRecord(value) ? mapFields(value, (_, field) => writeAsText(field)) : value;
}

/** A number past 2^53 was rounded before it got here, and JSON would write NaN as null, which means "not given". */
function refuseInexact(key: string, value: unknown): unknown {
  if (typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
    throw new TypeError(`${key}: the number ${String(value)} is not exact: give a bigint`);
  }
  if (value instanceof Date && Number.isNaN(value.getTime())) throw new TypeError(`${key}: the date is invalid`);
  return value;
}

export function decode(text: string): unknown {
  // A repeated key in one operation's metadata must not make its page of events unreadable.
  return readAmounts(parse(text, null, { parseNumber, onDuplicateKey: ({ newValue }) => newValue }));
}

export function encode(body: object): string {
  const fields = mapFields({ ...body }, (key, field) => (key === "metadata" ? field : writeAsText(field)));
  return stringify(fields, refuseInexact) ?? "";
}
