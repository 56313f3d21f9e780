package gcp

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// ErrNoEndpoint marks a service that has no local endpoint while others do.
var ErrNoEndpoint = errors.New("no local endpoint")

// The environment variables that hold the endpoints.
const (
	pubSubVariable          = "PUBSUB_EMULATOR_HOST"
	storageVariable         = "STORAGE_EMULATOR_HOST"
	bigQueryVariable        = "BIGQUERY_EMULATOR_HOST"
	bigQueryStorageVariable = "BIGQUERY_STORAGE_EMULATOR_HOST"
)

// Endpoints are the host:port addresses of local services; "http://" in front
// is tolerated. The zero value means Google Cloud, with default credentials.
// If any is set, nothing is authenticated and Google is never called.
type Endpoints struct{ PubSub, Storage, BigQuery, BigQueryStorage string }

// EndpointsFromEnv reads the variables that `driftsink emulate` exports.
func EndpointsFromEnv() Endpoints {
	return Endpoints{
		PubSub:          os.Getenv(pubSubVariable),
		Storage:         os.Getenv(storageVariable),
		BigQuery:        os.Getenv(bigQueryVariable),
		BigQueryStorage: os.Getenv(bigQueryStorageVariable),
	}
}

// Local reports whether any endpoint is set.
func (e Endpoints) Local() bool { return e != Endpoints{} }

// hostOf returns the host:port of a local service.
func hostOf(service, endpoint, variable string) (string, error) {
	if endpoint == "" {
		return "", fmt.Errorf("%s has %w, though other services do: set %s too, or unset the other *_EMULATOR_HOST variables",
			service, ErrNoEndpoint, variable)
	}
	return strings.TrimSuffix(strings.TrimPrefix(endpoint, "http://"), "/"), nil
}
