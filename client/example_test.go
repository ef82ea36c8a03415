package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/big"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

// A worker pays once, however often it or the dispatcher is restarted, because the id comes from its own data.
func ExampleSender_Submit() {
	dispatcher, err := client.Connect("nats://127.0.0.1:4222", "dev", "dev")
	if err != nil {
		log.Print(err)
		return
	}
	defer dispatcher.Close()
	from, _ := client.ParseAddress("0xBcd4042DE499D14e55001CcbB24a551F3b954096")
	to, _ := client.ParseAddress("0x70997970C51812dc3A010C7d01b50e0d17dc79C8")

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	sender := dispatcher.Sender(1337, from)
	operation, err := sender.Submit(ctx, client.SubmitRequest{ID: "invoice-17", To: &to, Value: client.NewWei(big.NewInt(1000))})
	if err == nil {
		operation, err = sender.Outcome(ctx, operation.ID)
	}
	switch {
	case errors.Is(err, client.IntentMismatch):
		log.Print("invoice 17 was already ordered, with other details: ", err)
	case client.Refused(err):
		log.Print("this call stored nothing: ", err)
	case err != nil:
		log.Print("it may still be paid, so ask again under the same id: ", err)
	case operation.Verdict == client.VerdictPaid:
		fmt.Println("paid")
	default:
		fmt.Println("it will never be paid:", operation.State, operation.Detail)
	}
}

// A cancel races what was already sent, so the payment is made anew only once it is known not to have run.
func ExampleSender_Cancel() {
	dispatcher, err := client.Connect("nats://127.0.0.1:4222", "dev", "dev")
	if err != nil {
		log.Print(err)
		return
	}
	defer dispatcher.Close()
	from, _ := client.ParseAddress("0xBcd4042DE499D14e55001CcbB24a551F3b954096")
	sender := dispatcher.Sender(1337, from)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	operation, err := sender.Cancel(ctx, client.CancelRequest{ID: "invoice-17", Wait: client.WaitFinal})
	if err == nil && operation.Verdict == client.VerdictNever {
		operation, err = sender.Submit(ctx, client.SubmitRequest{ID: "invoice-17-again", RetryOf: operation.ID, To: operation.To, Value: operation.Value})
	}
	fmt.Println(operation.ID, operation.State, err)
}

// A ledger follows outcomes, and goes on from where it stopped.
func ExampleClient_Events() {
	dispatcher, err := client.Connect("nats://127.0.0.1:4222", "dev", "dev")
	if err != nil {
		log.Print(err)
		return
	}
	defer dispatcher.Close()
	log.Print(dispatcher.Events(context.Background(), "ledger", func(operation client.Operation) error {
		if operation.Final {
			fmt.Println(operation.ID, operation.State)
		}
		return nil
	}))
}

func ExampleParseAddress() {
	address, _ := client.ParseAddress("0x70997970c51812dc3a010c7d01b50e0d17dc79c8")
	fmt.Println(address)
	// Output: 0x70997970C51812dc3A010C7d01b50e0d17dc79C8
}
