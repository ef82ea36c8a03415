pragma solidity ^0.8.20;

// A token that behaves in one of the ways that real ones do. Whoever deploys it has 1,000 units.
contract Token {
    enum Manner { Reverts, ReturnsFalse, ReturnsNothing, LogsNothing }

    Manner private manner;
    mapping(address => uint256) public balanceOf;
    mapping(address => bool) private frozen;

    event Transfer(address indexed from, address indexed to, uint256 amount);

    constructor(Manner chosen) {
        manner = chosen;
        balanceOf[msg.sender] = 1000;
    }

    function mint(address to, uint256 amount) external {
        balanceOf[to] += amount;
    }

    function approve(address, uint256) external pure returns (bool) {
        return true;
    }

    function freeze(address to, bool state) external {
        frozen[to] = state;
    }

    function transfer(address to, uint256 amount) external returns (bool) {
        if (frozen[to] || balanceOf[msg.sender] < amount) {
            require(manner != Manner.Reverts && manner != Manner.ReturnsNothing, "refused");
            return false;
        }
        balanceOf[msg.sender] -= amount;
        balanceOf[to] += amount;
        if (manner != Manner.LogsNothing) emit Transfer(msg.sender, to, amount);
        if (manner == Manner.ReturnsNothing) assembly { stop() }
        return true;
    }
}
