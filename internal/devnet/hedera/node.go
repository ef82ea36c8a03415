package hedera

import (
	"context"
	"net"
	"time"

	"github.com/hiero-ledger/hiero-sdk-go/v2/proto/services"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

var (
	errNodeDown      = status.Error(codes.Unavailable, "the node is down")
	errAnswerDropped = status.Error(codes.Unavailable, "the connection was lost")
)

// node is one consensus node. The network's lock guards its queue and faults.
type node struct {
	account *entity
	address *net.TCPAddr
	server  *grpc.Server
	// certificateHash is empty without TLS.
	certificateHash []byte
	throttles       *throttles

	queue []*envelope
	down  bool
	delay time.Duration
}

func (n *Network) startNode(ctx context.Context, number int64, address string) error {
	node := &node{account: n.ledger.byNumber[number], throttles: newThrottles(n.config)}
	// The SDKs ping idle connections, which gRPC's default policy punishes by closing them.
	options := []grpc.ServerOption{
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Millisecond, PermitWithoutStream: true}),
	}
	if n.config.TLS {
		certificate, hash, err := selfSigned(node.account.id())
		if err != nil {
			return err
		}
		node.certificateHash = hash
		options = append(options, grpc.Creds(credentials.NewServerTLSFromCert(certificate)))
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	node.address, node.server = reachable(listener), grpc.NewServer(options...)
	services.RegisterSmartContractServiceServer(node.server, contractService{network: n, node: node})
	services.RegisterCryptoServiceServer(node.server, cryptoService{network: n, node: node})
	n.nodes = append(n.nodes, node)
	n.running.Go(func() { _ = node.server.Serve(listener) })
	return nil
}

type contractService struct {
	services.UnimplementedSmartContractServiceServer
	network *Network
	node    *node
}

func (s contractService) CallEthereum(_ context.Context, wire *services.Transaction) (*services.TransactionResponse, error) {
	n := s.network
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stats.Calls++
	if s.node.down {
		return nil, errNodeDown
	}
	if refusal, injected := n.faults.refuse.pop(); injected {
		return &services.TransactionResponse{NodeTransactionPrecheckCode: refusal}, nil
	}
	e, answer := n.precheck(s.node, wire)
	if answer != accepted {
		return &services.TransactionResponse{NodeTransactionPrecheckCode: answer}, nil
	}
	n.stats.Accepted++
	n.stats.AcceptedByNode[s.node.account.id()]++
	n.remember(s.node, e)
	if n.faults.lose > 0 {
		n.faults.lose--
	} else {
		n.enqueue(s.node, e)
	}
	if n.faults.drop > 0 {
		n.faults.drop--
		return nil, errAnswerDropped
	}
	return &services.TransactionResponse{}, nil
}
