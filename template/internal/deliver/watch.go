package deliver

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/storage"
	"google.golang.org/api/iterator"

	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/retry"
)

const (
	// shareEvery is how often workers tell each other of stalls, and the age of one that is worth telling.
	shareEvery = 10 * time.Second
	// markerLife ends the marker of a worker that has gone.
	markerLife = 4 * shareEvery
)

var errOtherWorker = errors.New("see that worker's log for the cause")

// Watch keeps the Worker up to date until ctx ends. Call it once.
func (w *Worker) Watch(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { w.Catalog.Watch(ctx) })
	if w.stager == nil {
		return
	}
	m := w.newMarkers()
	for retry.Sleep(ctx, shareEvery) == nil {
		m.exchange(ctx, w.Breaker.lasting(shareEvery))
	}
	m.withdraw(context.WithoutCancel(ctx))
}

// markers shares stalls between workers, as empty objects in temp_location.
// With FILE_LOADS a Reader calls no service, so only this stops it when
// Cloud Storage, or the one worker that loads a table, is in trouble.
type markers struct {
	worker *Worker
	id     string
	// own and others are the tables with a marker, as of the last exchange.
	own, others []string
}

func (w *Worker) newMarkers() *markers { return &markers{worker: w, id: rand.Text()} }

func (m *markers) exchange(ctx context.Context, stalled []string) {
	breaker, main := m.worker.Breaker, m.worker.Config.BigQuery.TableID
	var others []string
	err := retry.Do(ctx, 3, func(ctx context.Context) (err error) {
		if err = m.write(ctx, stalled); err == nil {
			others, err = m.read(ctx)
		}
		return err
	})
	if err != nil {
		if ctx.Err() == nil {
			breaker.fail(main, stepShare, err, true, 0)
		}
		return
	}
	breaker.pass(main, stepShare)
	for _, table := range others {
		breaker.fail(table, stepOther, errOtherWorker, true, 0)
	}
	for _, table := range m.others {
		if !slices.Contains(others, table) {
			breaker.pass(table, stepOther)
		}
	}
	m.others = others
}

// withdraw removes this worker's markers, which otherwise expire.
func (m *markers) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_ = m.write(ctx, nil)
}

// folder is for the jobs that write to one table_id.
func (m *markers) folder() (*storage.BucketHandle, string, error) {
	cfg := m.worker.Config
	bucket, temp, err := gcp.SplitURI(cfg.TempLocation)
	if err != nil {
		return nil, "", err
	}
	client, err := m.worker.clients.Storage()
	if err != nil {
		return nil, "", err
	}
	return client.Bucket(bucket), path.Join(temp, "driftsink-stalls", digest(cfg.Table(cfg.BigQuery.TableID).String())) + "/", nil
}

func (m *markers) write(ctx context.Context, stalled []string) error {
	bucket, folder, err := m.folder()
	if err != nil {
		return err
	}
	marker := func(table string) *storage.ObjectHandle { return bucket.Object(folder + m.id + "-" + digest(table)) }
	for _, table := range m.own {
		if slices.Contains(stalled, table) {
			continue
		}
		if err := marker(table).Delete(ctx); err != nil && retry.Classify(err) != retry.NotFound {
			return fmt.Errorf("remove a marker from %s: %w", m.worker.Config.TempLocation, err)
		}
	}
	m.own = stalled
	for _, table := range stalled {
		object := marker(table).NewWriter(ctx)
		object.ChunkSize, object.Metadata = 0, map[string]string{"table": table, "worker": m.id}
		if err := object.Close(); err != nil {
			return fmt.Errorf("write a marker to %s: %w", m.worker.Config.TempLocation, err)
		}
	}
	return nil
}

func (m *markers) read(ctx context.Context) (tables []string, err error) {
	bucket, folder, err := m.folder()
	if err != nil {
		return nil, err
	}
	for objects := bucket.Objects(ctx, &storage.Query{Prefix: folder}); ; {
		marker, err := objects.Next()
		if errors.Is(err, iterator.Done) {
			return tables, nil
		} else if err != nil {
			return nil, fmt.Errorf("list %s: %w", m.worker.Config.TempLocation, err)
		}
		if marker.Metadata["worker"] != m.id && time.Since(marker.Updated) < markerLife {
			tables = append(tables, marker.Metadata["table"])
		}
	}
}

// digest keeps an object's name short, whatever the table's is.
func digest(name string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(name))) }
