package pipeline

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/mtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime/graphx"
	pipepb "github.com/apache/beam/sdks/v2/go/pkg/beam/model/pipeline_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/sink"
)

var update = flag.Bool("update", false, "rewrite testdata/graph.golden")

// Dataflow refuses to --update a job whose steps, coders or state have other names or types.
func TestStepsAndStateAreStable(t *testing.T) {
	var got strings.Builder
	for _, method := range sink.Methods {
		edges, _, err := ForDataflow(Job{Config: config.Default(), Method: method}).Build()
		if err != nil {
			t.Fatal(err)
		}
		model, err := graphx.Marshal(edges, &graphx.Options{Environment: &pipepb.Environment{}})
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&got, "%s\n%s\n", method, strings.Join(describeSteps(t, model.GetComponents()), ""))
	}
	const golden = "testdata/graph.golden"
	if *update {
		if err := os.WriteFile(golden, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(golden); err != nil || got.String() != string(want) {
		t.Errorf("running jobs could not be updated to this graph (%v):\n%s\nwant:\n%s", err, &got, want)
	}
}

func describeSteps(t *testing.T, c *pipepb.Components) (steps []string) {
	var coder func(id string) string
	coder = func(id string) string {
		name := c.GetCoders()[id].GetSpec().GetUrn()
		var parts []string
		for _, part := range c.GetCoders()[id].GetComponentCoderIds() {
			parts = append(parts, coder(part))
		}
		if name = strings.TrimSuffix(strings.TrimPrefix(name, "beam:coder:"), ":v1"); parts != nil {
			name += "<" + strings.Join(parts, ",") + ">"
		}
		return name
	}
	for _, step := range c.GetTransforms() {
		if len(step.GetSubtransforms()) > 0 {
			continue
		}
		text := "  " + step.GetUniqueName() + "\n"
		for _, name := range slices.Sorted(maps.Keys(step.GetOutputs())) {
			text += fmt.Sprintf("    output %s %s\n", name, coder(c.GetPcollections()[step.GetOutputs()[name]].GetCoderId()))
		}
		var parDo pipepb.ParDoPayload
		if step.GetSpec().GetUrn() == graphx.URNParDo {
			if err := proto.Unmarshal(step.GetSpec().GetPayload(), &parDo); err != nil {
				t.Fatal(err)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(parDo.GetStateSpecs())) {
			if spec := parDo.GetStateSpecs()[name]; spec.GetMapSpec() != nil {
				text += fmt.Sprintf("    map %s %s to %s\n", name, coder(spec.GetMapSpec().GetKeyCoderId()), coder(spec.GetMapSpec().GetValueCoderId()))
			} else {
				text += fmt.Sprintf("    value %s %s\n", name, coder(spec.GetReadModifyWriteSpec().GetCoderId()))
			}
		}
		for name, timer := range parDo.GetTimerFamilySpecs() {
			text += fmt.Sprintf("    timer %s %s\n", name, timer.GetTimeDomain())
		}
		steps = append(steps, text)
	}
	slices.Sort(steps)
	return steps
}

// An updated job starts with the state of the release before.
func TestStoredStateKeepsItsForm(t *testing.T) {
	for text, into := range map[string]any{
		`{"head":3,"tail":5,"items":7,"bytes":900,"due":"2026-01-02T03:04:05Z","idle":true,"since":"2026-01-02T03:04:00Z","misses":2,` +
			`"load":{"files":1,"attempt":4,"started":"2026-01-02T03:00:00Z","lost":["gs://b/l"],"spent":["gs://b/s"]}}`: new(ledger),
		`{"file":{"uri":"gs://b/f","rows":2,"bytes":30,"fields":"AQI="},"lane":"push","oldest":"2026-01-02T03:04:05Z"}`: new(deliver.Staged),
	} {
		if err := json.Unmarshal([]byte(text), into); err != nil {
			t.Fatal(err)
		}
		if again, _ := json.Marshal(into); string(again) != text {
			t.Errorf("state %s\n became %s", text, again)
		}
	}
	var s site
	s.handedOn.Store(33 * shardBytes)
	if key := s.shardKey("a:b", 1); key != "1:a:b" || laneOf(key) != "a:b" || tableKey("a:b") != ":a:b" {
		t.Errorf("the keys are %q and %q", key, tableKey("a:b"))
	}
}

func TestMessageWithoutIDOrTime(t *testing.T) {
	at := mtime.FromMilliseconds(1_700_000_000_123)
	bare := func(data, attribute string) deliver.Item {
		return fromPubSub(at, &pubsubpb.PubsubMessage{Data: []byte(data), Attributes: map[string]string{"k": attribute}}).item
	}
	first := bare("ab", "c")
	if first.PublishTime.UnixMilli() != 1_700_000_000_123 || first.ID == "" || first.ID != bare("ab", "c").ID {
		t.Errorf("got id %q and time %v, want a stable id and the element's time", first.ID, first.PublishTime)
	}
	if first.ID == bare("b", "ca").ID || first.ID == bare("ab", "d").ID {
		t.Error("different messages got one id")
	}
	full := fromPubSub(at, &pubsubpb.PubsubMessage{MessageId: "42", PublishTime: timestamppb.New(time.Unix(5, 0))}).item
	if full.ID != "42" || full.PublishTime.Unix() != 5 {
		t.Errorf("got id %q and time %v, want Pub/Sub's own", full.ID, full.PublishTime)
	}
}
