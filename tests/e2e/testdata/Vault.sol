pragma solidity ^0.8.20;

// A token with 6 decimals and custom errors, which also takes orders. Whoever deploys it has 1,000 tokens.
contract Vault {
    struct Order { address to; int24[] steps; string note; }

    string public symbol = "USDV";
    uint8 public constant decimals = 6;
    mapping(address => uint256) public balanceOf;

    event Transfer(address indexed from, address indexed to, uint256 amount);

    error ERC20InsufficientBalance(address sender, uint256 balance, uint256 needed);
    error Rejected(Order order, bytes2 code);

    constructor() {
        balanceOf[msg.sender] = 1000e6;
    }

    function rename(string calldata chosen) external {
        symbol = chosen;
    }

    function place(Order calldata order, bytes2 code) external pure {
        revert Rejected(order, code);
    }

    function say(string calldata words) external pure {
        revert(words);
    }

    function transfer(address to, uint256 amount) external returns (bool) {
        if (balanceOf[msg.sender] < amount) revert ERC20InsufficientBalance(msg.sender, balanceOf[msg.sender], amount);
        require(to != address(0xdead), "frozen");
        balanceOf[msg.sender] -= amount;
        balanceOf[to] += amount;
        emit Transfer(msg.sender, to, amount);
        return true;
    }
}
