package replay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"cloud.google.com/go/storage"

	"github.com/driftsink/driftsink/template/internal/config"
	"github.com/driftsink/driftsink/template/internal/deliver"
	"github.com/driftsink/driftsink/template/internal/gcp"
	"github.com/driftsink/driftsink/template/internal/message"
	"github.com/driftsink/driftsink/template/internal/route"
)

// maxPayload is well over the largest message or row.
const maxPayload = 64 << 20

// unusableError is a dead letter that cannot be tried. The others still are.
type unusableError struct{ cause, detail string }

func (e *unusableError) Error() string { return e.detail }

func unusable(cause, format string, args ...any) error {
	return &unusableError{cause, fmt.Sprintf(format, args...)}
}

// take adds to the batch those rows of a dead letter that neither the ledger nor this run has.
func (r *run) take(ctx context.Context, l *letter) error {
	switch {
	case r.before.has(l.ID, l.index):
		r.result.Before++
		return nil
	case r.taken.has(l.ID, l.index):
		r.result.Duplicates++
		return nil
	}
	j, err := r.jobOf(ctx, l)
	if fault, ok := errors.AsType[*message.Fault](err); ok {
		r.taken.add(l.ID, l.index)
		r.result.Dead.add(string(fault.Reason), l.ID, fault.Detail)
		return nil
	}
	if e, ok := errors.AsType[*unusableError](err); ok {
		r.result.Unusable.add(e.cause, l.ID, e.detail)
		return nil
	}
	if err != nil {
		return err
	}
	p := part{origin: l.origin, rows: []int32{int32(l.index)}}
	if l.index == whole {
		if p.rows = r.untried(l.ID, j.objects); len(p.rows) == 0 && j.objects > 0 {
			return nil
		}
	}
	r.taken.add(l.ID, l.index)
	if r.options.DryRun {
		r.result.Rows[l.table] += int64(len(p.rows))
	}
	r.batch.add(j, p)
	return r.limiter.Wait(ctx)
}

// untried returns the rows of a message that are left to send. If there is none, it counts why.
func (r *run) untried(id string, objects int) (rows []int32) {
	before := 0
	for i := range int64(objects) {
		if r.before.has(id, i) {
			before++
		} else if !r.taken.has(id, i) {
			rows = append(rows, int32(i))
		}
	}
	if objects > 0 && before == objects {
		r.result.Before++
	} else if objects > 0 && len(rows) == 0 {
		r.result.Duplicates++
	}
	return rows
}

// jobOf returns the batch's job for a dead letter's message, or a new one. A
// payload that no config can mend is a *message.Fault.
func (r *run) jobOf(ctx context.Context, l *letter) (j *job, err error) {
	if j = r.batch.byID[l.ID]; j == nil || l.ofRow {
		if j, err = r.newJob(ctx, l); err != nil {
			return nil, err
		}
	}
	if l.ofRow && (j.objects != 1 || l.index < 0) || !l.ofRow && l.index >= int64(j.objects) || l.index < whole || l.index > math.MaxInt32 {
		return nil, unusable("bad index", "its payload has %d objects, and its messageIndex is %d", j.objects, l.index)
	}
	return j, nil
}

func (r *run) newJob(ctx context.Context, l *letter) (j *job, err error) {
	j = &job{item: deliver.Item{Message: l.Message}}
	if l.uri != "" {
		if j.item.Data, err = r.fetch(ctx, l.uri); err != nil {
			return nil, err
		}
	}
	body, fault := message.Decode(j.item.Data)
	if fault != nil {
		return nil, fault
	}
	if j.objects = body.Count; l.ofRow {
		j.item.Kind = deliver.KindRow
		j.item.Route, err = r.routeOf(ctx, l, body)
	}
	return j, err
}

// fetch checks the payload against the hash that ends its name, so that no other object gets into a table.
func (r *run) fetch(ctx context.Context, uri string) (data []byte, err error) {
	bucket, name, err := gcp.SplitURI(uri)
	if err != nil || name == "" {
		return nil, unusable("payload missing", "its payloadUri %q names no object", uri)
	}
	client, err := r.clients.Storage()
	if err != nil {
		return nil, err
	}
	err = persist(ctx, "read a payload", func(ctx context.Context) error {
		object, err := client.Bucket(bucket).Object(name).NewReader(ctx)
		if errors.Is(err, storage.ErrObjectNotExist) || errors.Is(err, storage.ErrBucketNotExist) {
			data = nil
			return nil
		} else if err != nil {
			return err
		}
		data, err = io.ReadAll(io.LimitReader(object, maxPayload))
		return errors.Join(err, object.Close())
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the payload %s: %w", uri, err)
	case data == nil:
		return nil, unusable("payload missing", "%s does not exist", uri)
	case !strings.HasSuffix(name, fmt.Sprintf("-%.8x", sha256.Sum256(data))):
		return nil, unusable("payload changed", "%s is not what the job stored", uri)
	}
	return data, nil
}

// plainRouter reads the routing value of an object that is redacted already.
func plainRouter(cfg *config.Config) *deliver.Router {
	plain := &config.Config{}
	if cfg.Routing != nil {
		plain.Routing = &config.Routing{Field: cfg.Routing.Field, Attribute: cfg.Routing.Attribute}
	}
	return deliver.NewRouter(plain, nil)
}

// routeOf finds the routing value of a row's table. The row was redacted by
// that table's rules, so it may go to no other.
func (r *run) routeOf(ctx context.Context, l *letter, body message.Body) (string, error) {
	tableID, routing := r.config.BigQuery.TableID, r.config.Routing
	if l.table == tableID {
		return "", nil
	}
	var values []string
	if routing != nil {
		for _, object := range body.Objects() {
			value, _ := r.router.Route(&l.Message, object)
			values = append(values, value)
		}
		values = append(append(values, strings.TrimPrefix(l.table, tableID+"_")), routing.Allow...)
		for value := range routing.Overrides {
			values = append(values, value)
		}
	}
	i := slices.IndexFunc(values, func(value string) bool { return route.TableName(tableID, value) == l.table })
	admitted := ""
	switch {
	case i < 0:
	case r.worker == nil && (len(routing.Allow) == 0 || slices.Contains(routing.Allow, values[i])):
		admitted = values[i]
	case r.worker != nil:
		err := persist(ctx, "read a table's schema", func(ctx context.Context) (err error) {
			admitted, err = r.worker.Catalog.Admit(ctx, values[i])
			return err
		})
		if err != nil {
			return "", err
		}
	}
	if admitted == "" {
		return "", unusable("no route", "it is a row of table %s, which the config does not route to", l.table)
	}
	return admitted, nil
}
