// Deploys the counter from forge's artifact, and then makes two calls, of which the second does not wait for the first.
const { buildModule } = require("@nomicfoundation/hardhat-ignition/modules");

const { abi, bytecode } = require(process.env.ARTIFACT);

module.exports = buildModule("Counting", (m) => {
  const counter = m.contract("Counter", { contractName: "Counter", sourceName: "Counter.sol", abi, bytecode: bytecode.object, linkReferences: {} });
  m.call(counter, "add", [7], { id: "first" });
  m.call(counter, "add", [7], { id: "second" });
  return { counter };
});
