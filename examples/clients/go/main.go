// Command copilot-client runs one turn on a workflow file, and offers its proposal.
//
//	go generate && go run . FILE MESSAGE
package main

//go:generate buf generate
//go:generate cp ../../../src/workflow_copilot/client/service_config.json gen/

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	pb "example.com/copilot-client/gen/workflow_copilot/v1"
)

// serviceConfig makes gRPC retry the calls that are safe to repeat.
//
//go:embed gen/service_config.json
var serviceConfig string

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: copilot-client FILE MESSAGE")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatalf("%v %s", err, reason(err))
	}
}

func run(ctx context.Context, path, message string) error {
	yaml, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient(
		cmp.Or(os.Getenv("WORKFLOW_COPILOT_SERVER"), "127.0.0.1:50051"),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // For loopback or a sidecar.
		grpc.WithDefaultServiceConfig(serviceConfig),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
	)
	if err != nil {
		return err
	}
	defer conn.Close()
	client := pb.NewCopilotServiceClient(conn)
	ctx = metadata.AppendToOutgoingContext(ctx, "x-api-key", os.Getenv("WORKFLOW_COPILOT_API_KEY"))

	completed, err := converse(ctx, client, message, string(yaml))
	if err != nil || completed.Proposal == nil {
		return err
	}
	fmt.Print(completed.Proposal.UnifiedDiff)
	if ask("Accept? [y/N]") != "y" {
		return nil
	}
	return accept(ctx, client, completed.Proposal)
}

// converse sends the message, and answers errors and pauses until the turn is over.
func converse(ctx context.Context, client pb.CopilotServiceClient, message, yaml string) (*pb.TurnCompleted, error) {
	// With a request id, sending again after a drop cannot start a second turn.
	request := &pb.SendMessageRequest{Message: message, WorkflowYaml: &yaml, RequestId: rand.Text()}
	begin := func() (events, error) { return client.SendMessage(ctx, request) }
	var last *pb.TurnEvent
	for {
		var err error
		if last, err = follow(ctx, client, last, begin); err != nil {
			return nil, err
		}
		switch event := last.GetEvent().(type) {
		case *pb.TurnEvent_Completed:
			return event.Completed, nil
		case *pb.TurnEvent_Error:
			if !event.Error.Retryable || ask(event.Error.Message+". Retry? [y/N]") != "y" {
				return nil, errors.New(event.Error.Message)
			}
			retry := &pb.RetryTurnRequest{TurnId: last.TurnId, ExpectedSequence: last.Sequence}
			begin = func() (events, error) { return client.RetryTurn(ctx, retry) }
		case *pb.TurnEvent_UserActionRequired:
			answer := &pb.ResumeTurnRequest{TurnId: last.TurnId, ExpectedSequence: last.Sequence, RequestId: rand.Text()}
			answer.Action = pb.UserAction_USER_ACTION_INTERVENE
			answer.Message = ask(event.UserActionRequired.LastError + "\nGuidance, or nothing to stop:")
			if answer.Message == "" {
				answer.Action = pb.UserAction_USER_ACTION_STOP
			}
			begin = func() (events, error) { return client.ResumeTurn(ctx, answer) }
		default:
			return nil, errors.New("the turn was stopped")
		}
	}
}

func accept(ctx context.Context, client pb.CopilotServiceClient, proposal *pb.Proposal) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	accepted, err := client.AcceptProposal(ctx, &pb.AcceptProposalRequest{ProposalId: proposal.ProposalId})
	if why := reason(err); why == "STALE_VERSION" || why == "STALE_CASES" {
		fmt.Println("The workflow has changed meanwhile: merging.")
		accepted, err = client.AcceptProposal(ctx, &pb.AcceptProposalRequest{ProposalId: proposal.ProposalId, Merge: true})
	}
	if err != nil {
		return err
	}
	fmt.Printf("Stored as version %d of %s.\n", accepted.Workflow.Version, accepted.Workflow.WorkflowId)
	return nil
}

var keyboard = bufio.NewScanner(os.Stdin)

func ask(question string) string {
	fmt.Print(question, " ")
	keyboard.Scan()
	return strings.TrimSpace(keyboard.Text())
}
