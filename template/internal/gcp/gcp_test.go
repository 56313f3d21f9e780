package gcp_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"cloud.google.com/go/storage"
	"github.com/googleapis/gax-go/v2"

	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/version"
)

func newClients(t *testing.T, e gcp.Endpoints) *gcp.Clients {
	// A look-up of credentials would stop at this missing file, and fail.
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", filepath.Join(t.TempDir(), "absent.json"))
	t.Setenv("STORAGE_EMULATOR_HOST", "")
	clients := gcp.New(e)
	t.Cleanup(func() {
		if err := clients.Close(); err != nil {
			t.Error(err)
		}
	})
	return clients
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func TestSplitURI(t *testing.T) {
	for uri, want := range map[string]string{
		"gs://b/a/c.json": "b|a/c.json", "gs://b/": "b|", "gs://b": "b|", "gs:///a": "error", "b/a": "error", "": "error",
	} {
		bucket, object, err := gcp.SplitURI(uri)
		got := bucket + "|" + object
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("SplitURI(%q) = %s, want %s", uri, got, want)
		}
	}
}

func TestEndpointsFromEnv(t *testing.T) {
	t.Setenv("PUBSUB_EMULATOR_HOST", "a")
	t.Setenv("STORAGE_EMULATOR_HOST", "b")
	t.Setenv("BIGQUERY_EMULATOR_HOST", "c")
	t.Setenv("BIGQUERY_STORAGE_EMULATOR_HOST", "d")
	if got := gcp.EndpointsFromEnv(); got != (gcp.Endpoints{PubSub: "a", Storage: "b", BigQuery: "c", BigQueryStorage: "d"}) {
		t.Errorf("got %+v", got)
	}
}

func TestServiceWithoutEndpoint(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	onlyPubSub, onlyStorage := newClients(t, gcp.Endpoints{PubSub: server.URL}), newClients(t, gcp.Endpoints{Storage: server.URL})
	for want, err := range map[string]error{
		"BIGQUERY_EMULATOR_HOST":         errOf(onlyPubSub.BigQuery()),
		"BigQuery has":                   errOf(onlyPubSub.BigQueryClient("p")),
		"STORAGE_EMULATOR_HOST":          errOf(onlyPubSub.Storage()),
		"BIGQUERY_STORAGE_EMULATOR_HOST": errOf(onlyPubSub.NewWriter(t.Context(), "p")),
		"keep the key in a file":         errOf(onlyPubSub.Secret(t.Context(), "projects/p/secrets/s/versions/1")),
		"PUBSUB_EMULATOR_HOST":           errOf(onlyStorage.Subscriber()),
	} {
		if !errors.Is(err, gcp.ErrNoEndpoint) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrNoEndpoint with %q", err, want)
		}
	}
}

func TestRESTCallsReachTheEndpoint(t *testing.T) {
	paths := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() != version.UserAgent() || r.Header.Get("Authorization") != "" {
			t.Errorf("%s has user agent %q and authorization %q", r.URL.Path, r.UserAgent(), r.Header.Get("Authorization"))
		}
		paths <- r.Method + " " + r.URL.Path
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, "{}")
	}))
	defer server.Close()
	clients := newClients(t, gcp.Endpoints{BigQuery: server.URL + "/", Storage: server.Listener.Addr().String()})
	must(must(clients.BigQuery()).Tables.Get("p", "d", "t").Do())
	must(must(clients.BigQueryClient("p")).Dataset("d").Metadata(t.Context()))
	object := must(clients.Storage()).Bucket("b").Object("o")
	must(io.ReadAll(must(object.NewReader(t.Context()))))
	if err := object.NewWriter(t.Context()).Close(); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"GET /bigquery/v2/projects/p/datasets/d/tables/t", "GET /bigquery/v2/projects/p/datasets/d",
		"GET /storage/v1/b/b/o/o", "POST /upload/storage/v1/b/b/o",
	} {
		if got := <-paths; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestStorageGivesUp(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()
	object := must(newClients(t, gcp.Endpoints{Storage: server.URL}).Storage()).Bucket("b").Object("o")
	_, err := object.Retryer(storage.WithBackoff(gax.Backoff{Initial: 1, Max: 1})).NewReader(t.Context())
	if err == nil || calls.Load() != 4 {
		t.Errorf("got %v after %d calls, want an error after 4", err, calls.Load())
	}
}

func TestSubscriberTakesLargeMessages(t *testing.T) {
	server := pstest.NewServerWithAddress("127.0.0.1:0")
	defer func() { _ = server.Close() }()
	const topic, subscription = "projects/p/topics/t", "projects/p/subscriptions/s"
	must(server.GServer.CreateTopic(t.Context(), &pubsubpb.Topic{Name: topic}))
	subscriber := must(newClients(t, gcp.Endpoints{PubSub: server.Addr}).Subscriber())
	must(subscriber.CreateSubscription(t.Context(), &pubsubpb.Subscription{Name: subscription, Topic: topic}))
	server.Publish(topic, make([]byte, 10_000_000), nil)
	reply := must(subscriber.Pull(t.Context(), &pubsubpb.PullRequest{Subscription: subscription, MaxMessages: 1}))
	if got := reply.GetReceivedMessages(); len(got) != 1 || len(got[0].GetMessage().GetData()) != 10_000_000 {
		t.Errorf("got %d messages, want one of 10 MB", len(got))
	}
}
