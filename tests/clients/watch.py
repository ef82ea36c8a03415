"""Watches a contract with web3.py until it has seen the number 0, and prints what it saw."""

import sys
import time

from web3 import Web3

NOTED = {
    "type": "event",
    "name": "Noted",
    "anonymous": False,
    "inputs": [{"name": "number", "type": "uint256", "indexed": False}],
}


def show(name: str, numbers: list[int]) -> None:
    print(f"{name}: {' '.join(map(str, numbers))}.")


def main(url: str, address: str) -> None:
    w3 = Web3(Web3.HTTPProvider(url))
    noted = w3.eth.contract(address=Web3.to_checksum_address(address), abi=[NOTED]).events.Noted
    events = noted.create_filter(from_block="latest")
    print("watching", flush=True)
    seen: list[int] = []
    while 0 not in seen:
        time.sleep(0.5)
        seen += [entry["args"]["number"] for entry in events.get_new_entries()]
    show("new entries", seen)
    show("all entries", [entry["args"]["number"] for entry in noted.create_filter(from_block=0).get_all_entries()])
    if not w3.eth.uninstall_filter(events.filter_id):
        sys.exit("the filter was not uninstalled")


if __name__ == "__main__":
    main(*sys.argv[1:])
