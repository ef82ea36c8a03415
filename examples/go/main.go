// Command go pays 1000 wei through the NATS API. Run it again, and the same id pays nothing more.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"math/big"
	"os"
	"strconv"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

func main() {
	if err := pay(); err != nil {
		log.Fatal(err)
	}
}

func env(name, fallback string) string { return cmp.Or(os.Getenv(name), fallback) }

func pay() error {
	chain, err := strconv.ParseUint(env("CHAIN_ID", "1337"), 10, 64)
	if err != nil {
		return fmt.Errorf("CHAIN_ID: %w", err)
	}
	from, err := client.ParseAddress(env("FROM", "0xBcd4042DE499D14e55001CcbB24a551F3b954096"))
	if err != nil {
		return fmt.Errorf("FROM: %w", err)
	}
	to, err := client.ParseAddress(env("TO", "0x70997970C51812dc3A010C7d01b50e0d17dc79C8"))
	if err != nil {
		return fmt.Errorf("TO: %w", err)
	}

	dispatcher, err := client.Connect(env("DISPATCHER_NATS", "nats://127.0.0.1:4222"), env("DISPATCHER_CALLER", "dev"), env("DISPATCHER_TOKEN", "dev"))
	if err != nil {
		return err
	}
	defer dispatcher.Close()

	// Submit repeats the request through timeouts and restarts until the context ends.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	sender, id := dispatcher.Sender(chain, from), env("PAYMENT_ID", "example-go")
	if _, err := sender.Submit(ctx, client.SubmitRequest{ID: id, To: &to, Value: client.NewWei(big.NewInt(1000))}); err != nil {
		return err
	}
	operation, err := sender.Outcome(ctx, id)
	switch {
	case err != nil:
		return fmt.Errorf("%w: run it again to go on waiting", err)
	case operation.Verdict == client.VerdictNever:
		return fmt.Errorf("not paid: %s", operation.State)
	case operation.PaidBy != nil:
		fmt.Println("paid by", operation.PaidBy)
		return nil
	}
	fmt.Println("paid by", operation.Receipt.Hash)
	return nil
}
