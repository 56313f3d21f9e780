package bq_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	rest "google.golang.org/api/bigquery/v2"

	"github.com/driftsink/driftsink/template/internal/emulator/bq"
)

func TestFolderPersists(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's 100% a#b")
	if _, err := bq.OpenWarehouse(dir); !errors.Is(err, bq.ErrNoData) {
		t.Errorf("an empty folder gave %v", err)
	}
	w := newWorld(t, dir)
	w.create("t", "a:INTEGER")
	w.must(w.createView("v", "SELECT * FROM d.t"))
	_, err := w.load("job", []byte(`{"a":1}`), nil)
	w.must(err)
	if _, err := bq.Open(bq.Options{Dir: dir}); !errors.Is(err, bq.ErrLocked) {
		t.Errorf("a second Open gave %v", err)
	}
	w.must(w.server.Close())

	w = newWorld(t, dir)
	_, err = w.load("job", nil, nil)
	w.fails(err, "duplicate")
	w.must(w.patch("t", "a:INTEGER b:STRING:REPEATED"))
	w.create("u", "a:INTEGER")
	w.equal(w.insert("t", `{"b":["x"]}`), "")
	w.must(w.server.Close())

	warehouse, err := bq.OpenWarehouse(dir)
	w.must(err)
	got, err := jsonLines(t.Context(), warehouse, "SELECT * FROM v")
	w.must(errors.Join(err, warehouse.Close()))
	w.equal(got, `{"a":1,"b":[]}`+"\n"+`{"a":null,"b":["x"]}`)
}

func TestTableNamesDoNotMix(t *testing.T) {
	w := newWorld(t, "")
	for i, name := range []string{"e_Push", "e_push", "a-b"} {
		w.create(name, "a:INTEGER")
		w.equal(w.insert(name, fmt.Sprintf(`{"a":%d}`, i)), "")
	}
	w.equal(w.rows(`SELECT e_Push.a x, p.a y, q.a z FROM e_Push, e_push p, "A-B" q`), `{"x":0,"y":1,"z":2}`)
	w.must(w.server.CreateDataset("p", "other", ""))
	_, err := w.service.Tables.Insert("p", "other", &rest.Table{
		TableReference: &rest.TableReference{ProjectId: "p", DatasetId: "other", TableId: "a-b"}, Schema: w.fields("a:INTEGER"),
	}).Do()
	w.must(err)
	_, err = jsonLines(t.Context(), w.server, `FROM "a-b"`)
	w.fails(err, `ambiguous: write "p.d.a-b" or "p.other.a-b"`)
	w.equal(w.rows(`FROM "d.a-b"`)+w.rows(`FROM "other.a-b"`), `{"a":2}`)
}

func TestLocalQueries(t *testing.T) {
	w := newWorld(t, "")
	w.create("t", "a:INTEGER j:JSON s:STRING")
	w.equal(w.insert("t", `{"a":2,"j":"{\"k\":9007199254740993}","s":"<\n"}`), "")
	w.server.SetControl(bq.Control{Outage: true})
	client := bq.NewClient(w.url)
	defer func() { w.must(client.Close()) }()
	for _, q := range []bq.Querier{w.server, client} {
		for _, c := range []struct{ sql, want, refusal string }{
			{"SELECT * FROM t; -- all", `{"a":2,"j":{"k":9007199254740993},"s":"<\n"}`, ""},
			{"SELECT sum(a) n, 1.50 d, NULL z, list(j) l, MAP {'k': 1} m, 0.5::FLOAT f FROM t", `{"n":2,"d":1.5,"z":null,"l":[{"k":9007199254740993}],"m":{"k":1},"f":0.5}`, ""},
			{"SELECT column_type FROM (DESCRIBE t) LIMIT 1", `{"column_type":"BIGINT"}`, ""},
			{"show tables", `{"name":"t"}`, ""},
			{"FROM nope", "", `table "nope" not found: the tables are t`},
			{"DELETE FROM store.t1", "", "only a single query that reads"},
			{"SELECT 1; DROP TABLE store.t1", "", "only a single query that reads"},
			{"FROM read_text('" + filepath.Join(t.TempDir(), "f") + "')", "", "disabled"},
		} {
			got, err := jsonLines(t.Context(), q, c.sql)
			w.fails(err, c.refusal)
			w.equal(got, c.want)
		}
		columns, err := q.Query(t.Context(), "SELECT s, NULL::INT n, [a] l FROM t", func(row bq.Row) error {
			w.equal(row.Text(0)+row.Text(1)+row.Text(2), "<\nNULL[2]")
			return nil
		})
		w.must(err)
		w.equal(fmt.Sprint(columns), "[{s STRING} {n INT64} {l ARRAY<INT64>}]")
		schema, err := q.Schema(t.Context(), "t")
		w.must(err)
		w.contains(string(schema), `[{"name":"a","type":"INTEGER"},`)
	}
}

// growWide takes a table to its width in three steps, with 300 sparse rows, and reads it back.
func (w *world) growWide(width int) {
	w.create("t", wideSpec(width/2))
	w.must(w.createView("v", "SELECT * EXCEPT (c2) REPLACE (COALESCE(c0, c2) AS c0) FROM d.t"))
	for _, columns := range []int{width / 2, width - 3, width} {
		w.must(w.patch("t", wideSpec(columns)))
		rows := make([]string, 100)
		for i := range rows {
			var cells []string
			for c := i * 10 % 200; c+9 < columns; c += 200 {
				cells = append(cells, fmt.Sprintf(`"c%d":"x","c%d":1,"c%d":"y","c%d":true,"c%d":["z"]`, c, c+1, c+2, c+3, c+9))
			}
			rows[i] = "{" + strings.Join(cells, ",") + "}"
		}
		w.equal(w.insert("t", rows...), "")
	}
	for name, want := range map[string]int{"t": width, "v": width - 1} {
		lines := strings.Split(w.rows("SELECT * FROM "+name), "\n")
		w.equal(fmt.Sprint(len(lines), strings.Count(lines[0], ":")), fmt.Sprint(300, want))
		w.contains(lines[0], `{"c0":"x","c1":1,`)
	}
}

func TestWideTable(t *testing.T) { newWorld(t, t.TempDir()).growWide(3000) }
