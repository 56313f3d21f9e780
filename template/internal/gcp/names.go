package gcp

import (
	"fmt"
	"strings"
)

// TableRef names a BigQuery table.
type TableRef struct{ Project, Dataset, Table string }

// String returns project:dataset.table.
func (r TableRef) String() string { return r.Project + ":" + r.Dataset + "." + r.Table }

// SplitURI takes gs://bucket/object apart. The object may be empty.
func SplitURI(gs string) (bucket, object string, err error) {
	rest, ok := strings.CutPrefix(gs, "gs://")
	bucket, object, _ = strings.Cut(rest, "/")
	if !ok || bucket == "" {
		return "", "", fmt.Errorf("%q is not a Cloud Storage location: write gs://bucket/path", gs)
	}
	return bucket, object, nil
}
