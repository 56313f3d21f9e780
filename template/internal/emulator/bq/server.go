// Package bq is a strict local BigQuery on DuckDB. It speaks the REST API and
// the Storage Write API to unmodified Google clients, keeps BigQuery's limits,
// and can be made to lag and fail. Where BigQuery's behaviour is unconfirmed it
// takes the stricter reading. It shares no naming, typing or conversion code
// with the pipeline, or it could not catch the pipeline's mistakes.
package bq

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	bigquery "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/emulator/bq/store"
)

var (
	// ErrLocked is wrapped by the error of opening a folder that is open elsewhere.
	ErrLocked = store.ErrLocked
	// ErrNoData is wrapped by OpenWarehouse's error for a folder with no tables.
	ErrNoData = store.ErrNoData
)

// Options configure a Server.
type Options struct {
	// Dir is the folder that everything persists in; "" keeps it in memory.
	Dir string
	// FaultSeed, if set, turns on seeded faults.
	FaultSeed *int64
	// Now is the clock for lags, quotas, defaults and the partition window. It
	// must be safe for concurrent use. The default is time.Now.
	Now func() time.Time
	// ReadObject opens a Cloud Storage object for a load job.
	ReadObject func(ctx context.Context, bucket, name string) (io.ReadCloser, error)
}

// Server is a running local BigQuery. It listens on nothing by itself.
type Server struct {
	// Warehouse gives Query, Schema, Tables and Close.
	*Warehouse
	now        func() time.Time
	readObject func(ctx context.Context, bucket, name string) (io.ReadCloser, error)

	faults *faults
	quotas *quotas
	stats  *recorder
	jobs   *jobTable
}

// Open starts a server on o.Dir, creating the folder if need be.
func Open(o Options) (*Server, error) {
	db, err := store.Open(o.Dir, false)
	if err != nil {
		return nil, err
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	s := &Server{
		Warehouse: &Warehouse{store: db}, now: o.Now, readObject: o.ReadObject,
		faults: &faults{}, quotas: newQuotas(), stats: newRecorder(), jobs: newJobTable(),
	}
	s.SetControl(Control{FaultSeed: o.FaultSeed})
	return s, nil
}

// CreateDataset makes a dataset unless it exists. An empty location is US.
func (s *Server) CreateDataset(project, dataset, location string) error {
	ref := &bigquery.DatasetReference{ProjectId: project, DatasetId: dataset}
	err := s.createDataset(context.Background(), &bigquery.Dataset{DatasetReference: ref, Location: location})
	var refusal *apiError
	if errors.As(err, &refusal) && refusal.code == http.StatusConflict {
		return nil
	}
	return err
}
