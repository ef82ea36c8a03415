require("@nomicfoundation/hardhat-ignition");

const { DISPATCHER_RPC, DISPATCHER_TOKEN, PRIVATE_KEY, BUMP_AFTER_MS, MAX_FEE_PER_GAS } = process.env;

// The project has no sources, so Hardhat downloads no compiler.
module.exports = {
  networks: {
    dispatcher: {
      url: DISPATCHER_RPC,
      ...(PRIVATE_KEY ? { accounts: [PRIVATE_KEY] } : { httpHeaders: { Authorization: `Bearer ${DISPATCHER_TOKEN}` } }),
      ignition: { maxFeePerGas: MAX_FEE_PER_GAS && BigInt(MAX_FEE_PER_GAS) },
    },
  },
  ignition: { timeBeforeBumpingFees: BUMP_AFTER_MS ? Number(BUMP_AFTER_MS) : 180_000, blockPollingInterval: 100 },
};
