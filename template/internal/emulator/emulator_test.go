package emulator_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/emulator"
	"github.com/driftsink/driftsink/template/internal/emulator/bq"
	"github.com/driftsink/driftsink/template/internal/emulator/emulatortest"
	"github.com/driftsink/driftsink/template/internal/message"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func call(t *testing.T, method, url, body string, header ...string) (int, string) {
	req := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	if len(header) == 2 {
		req.Header.Set(header[0], header[1])
	}
	reply := must(http.DefaultClient.Do(req))
	defer func() { _ = reply.Body.Close() }()
	return reply.StatusCode, string(must(io.ReadAll(reply.Body)))
}

func TestServesWhatTheConfigNeeds(t *testing.T) {
	cfg := must(config.Parse([]byte(`{"pubsub_subscription": "projects/other/subscriptions/orders", "dead_letter_dataset": "vault",
		"bigquery": {"project_id": "example.com:acme", "dataset_id": "shop", "table_id": "t"}, "staging_location": "gs://one", "temp_location": "gs://two/t"}`)))
	e := emulatortest.Start(t, cfg)
	for _, dataset := range []string{"shop", "vault"} {
		_, err := must(e.Clients.BigQuery()).Datasets.Get("example.com:acme", dataset).Do()
		check(t, err)
	}
	for _, bucket := range []string{"one", "two"} {
		_, err := must(e.Clients.Storage()).Bucket(bucket).Attrs(t.Context())
		check(t, err)
	}
	subscriber := must(e.Clients.Subscriber())
	if got := must(subscriber.GetSubscription(t.Context(), &pb.GetSubscriptionRequest{Subscription: cfg.Subscription})); got.Topic != "projects/other/topics/orders" {
		t.Errorf("the topic is %s", got.Topic)
	}
	large := message.Message{Data: make([]byte, 10_000_000)}
	check(t, e.Publish(t.Context(), append(slices.Repeat([]message.Message{{Data: []byte("{}")}}, 1500), large, large)...))
	var sizes []int
	for range 3 {
		sizes = append(sizes, len(must(subscriber.Pull(t.Context(), &pb.PullRequest{Subscription: cfg.Subscription, MaxMessages: 1000})).ReceivedMessages))
	}
	if undelivered, unacknowledged := e.Backlog(); !slices.Equal(sizes, []int{1000, 500, 1}) || undelivered != 1 || unacknowledged != 1502 {
		t.Errorf("pulled %v, leaving %d undelivered of %d", sizes, undelivered, unacknowledged)
	}
}

func TestFolderPersistsAndIsHeld(t *testing.T) {
	o := emulator.Options{Dir: t.TempDir()}
	e := emulatortest.StartWith(t, o)
	data := make([]byte, 17<<20) // over one chunk, so the upload is resumable
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	w := must(e.Clients.Storage()).Bucket("driftsink-local").Object("temp/a b").NewWriter(t.Context())
	must(w.Write(data))
	check(t, w.Close())
	check(t, e.PutObject("gs://new/config.json", []byte("{}")))
	if err := e.PutObject("gs://new/../../x", nil); err == nil {
		t.Error("wrote outside the bucket")
	}
	check(t, e.WriteEnv(o.Dir))
	env := must(os.ReadFile(emulator.EnvPath(o.Dir)))
	if _, err := emulator.Start(o); !errors.Is(err, bq.ErrLocked) {
		t.Errorf("a second start gave %v", err)
	}
	if got, _ := emulator.ReadEnv(o.Dir); got != e.Endpoints() {
		t.Errorf("env holds %+v, want %+v", got, e.Endpoints())
	}
	check(t, e.Close())
	if _, ok := emulator.ReadEnv(o.Dir); ok {
		t.Error("env outlived the services")
	}

	check(t, os.WriteFile(emulator.EnvPath(o.Dir), env, 0o600)) // as a killed process leaves it
	e = emulatortest.StartWith(t, o)
	if _, ok := emulator.ReadEnv(o.Dir); ok {
		t.Error("a stale env was kept")
	}
	if got := must(e.ListObjects("gs://driftsink-local/temp/")); !slices.Equal(got, []string{"gs://driftsink-local/temp/a b"}) {
		t.Errorf("listed %q", got)
	}
	r := must(must(e.Clients.Storage()).Bucket("driftsink-local").Object("temp/a b").NewReader(t.Context()))
	if !bytes.Equal(must(io.ReadAll(r)), data) {
		t.Error("the object changed")
	}
	for _, uri := range []string{"gs://new/config.json", "gs://new/missing.json", "gs://missing/config.json"} {
		if _, err := config.Load(t.Context(), e.Clients, uri); !errors.As(err, new(*config.Error)) || strings.Contains(uri, "missing") != strings.Contains(err.Error(), "not found") {
			t.Errorf("%s: %v", uri, err)
		}
	}
}

func TestControlEndpoint(t *testing.T) {
	e := emulatortest.StartWith(t, emulator.Options{})
	env := map[string]string{}
	for _, setting := range e.Env() {
		name, value, _ := strings.Cut(setting, "=")
		env[name] = value
	}
	control, rest, storage := env["DRIFTSINK_CONTROL"], "http://"+env["BIGQUERY_EMULATOR_HOST"], "http://"+env["STORAGE_EMULATOR_HOST"]
	for _, step := range []struct {
		method, url, body string
		code              int
		want              string
	}{
		{"POST", env["DRIFTSINK_PUBLISH"], `{"messages":[{"data":"e30="}]}`, 200, "messageIds"},
		{"GET", rest + "/stats", "", 200, `"backlog":{"undelivered":1,"unacknowledged":1,"bytes":2}`},
		{"PUT", control, `{"schema_lag": "60s", "outage": true}`, 200, `"storage_outage":false`},
		{"GET", rest + "/bigquery/v2/projects/local-project/datasets/local", "", 503, ""},
		{"PUT", control, `{"outage": false, "storage_outage": true}`, 200, `"schema_lag":"1m0s"`},
		{"GET", storage + "/storage/v1/b/driftsink-local", "", 503, "outage"},
		{"PUT", control, `{"storage_outage": false, "outgae": true}`, 400, "outgae"},
		{"GET", control, "", 200, `"storage_outage":true`},
		{"PUT", control, `{"storage_outage": false}`, 200, ""},
		{"GET", storage + "/storage/v1/b/driftsink-local", "", 200, "driftsink-local"},
		{"POST", storage + "/upload/storage/v1/b/driftsink-local/o?uploadType=media&name=../x", "x", 400, ".. segment"},
	} {
		if code, body := call(t, step.method, step.url, step.body); code != step.code || !strings.Contains(body, step.want) {
			t.Errorf("%s %s %s: %d %s", step.method, step.url, step.body, code, body)
		}
	}
	var got emulator.Control
	_, body := call(t, "GET", control, "")
	if err := json.Unmarshal([]byte(body), &got); err != nil || got.SchemaLag != time.Minute {
		t.Errorf("decoded %+v, %v", got, err)
	}
	if code, _ := call(t, "GET", control, "", "Origin", "http://localhost"); code != http.StatusForbidden {
		t.Errorf("a web page got %d", code)
	}
}
