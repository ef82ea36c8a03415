pragma solidity ^0.8.20;

contract Counter {
    uint256 public total;

    event Added(address indexed by, uint256 amount);

    function add(uint256 amount) external {
        require(amount > 0, "nothing to add");
        total += amount;
        emit Added(msg.sender, amount);
    }
}

interface Cheats {
    function startBroadcast() external;
}

// A forge script of 20 transactions: a deployment, and 19 calls.
contract Burst {
    function run() external {
        Cheats(address(uint160(uint256(keccak256("hevm cheat code"))))).startBroadcast();
        Counter counter = new Counter();
        for (uint256 i = 1; i < 20; i++) {
            counter.add(i);
        }
    }
}

// Burst, with a deployment through the CREATE2 deployer. The salt gives each sender a counter of its own.
contract SaltedBurst {
    function run() external {
        Cheats(address(uint160(uint256(keccak256("hevm cheat code"))))).startBroadcast();
        Counter counter = new Counter{salt: bytes32(uint256(uint160(msg.sender)))}();
        for (uint256 i = 1; i < 20; i++) {
            counter.add(i);
        }
    }
}
