package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "example.com/copilot-client/gen/workflow_copilot/v1"
)

const maxDrops = 30

type events = grpc.ServerStreamingClient[pb.TurnEvent]

// follow shows each event after last once, whatever happens to the connection, and returns the
// closing one. It repeats open until that has taken effect, and from then on watches the turn.
func follow(ctx context.Context, client pb.CopilotServiceClient, last *pb.TurnEvent, open func() (events, error)) (*pb.TurnEvent, error) {
	watch := func() (events, error) {
		return client.WatchTurn(ctx, &pb.WatchTurnRequest{TurnId: last.TurnId, AfterSequence: last.Sequence})
	}
	for drops := 0; ; drops++ {
		stream, err := open()
		for err == nil {
			var event *pb.TurnEvent
			if event, err = stream.Recv(); err == nil {
				show(event)
				last, open, drops = event, watch, 0
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			fmt.Println()
			return last, nil
		case reason(err) == "STALE_SEQUENCE": // Someone else was first, or an earlier try of a retry was.
			fmt.Println("[answered already: showing what followed]")
			open = watch
		case dropped(err) && drops < maxDrops:
			time.Sleep(rand.N(min(200*time.Millisecond<<drops, 4*time.Second)))
		default:
			return nil, err
		}
	}
}

func show(event *pb.TurnEvent) {
	switch event := event.Event.(type) {
	case *pb.TurnEvent_TextDelta:
		fmt.Print(event.TextDelta.Text)
	case *pb.TurnEvent_TextReset: // An editor would erase the segment.
		fmt.Println(" [taken back]")
	case *pb.TurnEvent_ToolResult:
		fmt.Printf("[%s]\n", event.ToolResult.Summary)
	}
}

// dropped reports whether the connection or the replica was lost, directly or behind a proxy.
func dropped(err error) bool {
	switch status.Code(err) {
	case codes.Unavailable:
		return true
	case codes.Canceled, codes.Internal, codes.Unknown:
		return reason(err) == ""
	}
	return false
}

// reason returns the service's ErrorReason without its prefix, or "" if err is not the service's.
func reason(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.Reason
		}
	}
	return ""
}
